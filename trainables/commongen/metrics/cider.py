"""CIDEr, computed by the COCO scorer."""

from pycocoevalcap.cider import cider as coco

from trainables.commongen.metrics import tokens
from trainables.metrics import local


class Cider(local.TextMetric):
    """CIDEr-D, from 0 to 100.

    Its n-gram weights come from the references, so scores on different subsets are not comparable.
    """

    def _compute(self, predictions: list[str], references: list[list[str]]) -> dict[str, float]:
        score, _ = coco.Cider().compute_score(*tokens.coco_format(predictions, references))
        return {"cider": 10 * float(score)}
