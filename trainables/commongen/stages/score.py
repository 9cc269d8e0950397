"""One metric at a time, so that one that can run only later is all that a later run computes."""

from trainables.commongen.concepts import ConceptSet
from trainables.commongen.metrics.official import compute
from trialtree import Blob, stage


@stage
def score(
    metric: str, tool: str, predictions: Blob[list[str]], sets: Blob[list[ConceptSet]]
) -> dict[str, float]:
    """Score one prediction per row. `metric` and `tool` are an entry of `Toolkit.ready`."""
    return compute(metric, tool, predictions.load(), sets.load())
