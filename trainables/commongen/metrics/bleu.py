"""BLEU-3 and BLEU-4, computed by the COCO scorer."""

from pycocoevalcap.bleu import bleu as coco

from trainables.commongen.metrics import tokens
from trainables.metrics import local


class Bleu(local.TextMetric):
    """Case-sensitive corpus BLEU, with the closest reference's length in the brevity penalty."""

    def _compute(self, predictions: list[str], references: list[list[str]]) -> dict[str, float]:
        scores, _ = coco.Bleu(4).compute_score(*tokens.coco_format(predictions, references), 0)
        return {"bleu_3": 100 * scores[2], "bleu_4": 100 * scores[3]}
