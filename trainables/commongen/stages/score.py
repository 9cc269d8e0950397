"""The scoring stage.

It computes one metric at a time, so that after a missing tool is installed, a rerun computes only
the metric that needs it.
"""

from trainables.commongen.concepts import ConceptSet
from trainables.commongen.metrics.official import compute
from trialtree import Blob, stage


@stage
def score(
    metric: str, tool: str, predictions: Blob[list[str]], sets: Blob[list[ConceptSet]]
) -> dict[str, float]:
    """Score one prediction per row. `metric` and `tool` are an entry of `Toolkit.ready`."""
    return compute(metric, tool, predictions.load(), sets.load())
