"""The scoring stage. It is separate from prediction, so changing a metric repeats no decoding."""

from trainables.common.examples import Example
from trialtree import Blob, Function, stage


@stage
def score(metric: Function | str, predictions: Blob[str], rows: Blob[list[Example]]) -> float:
    """Return the score of the predictions, one per line, against the references of `rows`."""
    from trainables.metrics.lifelong import compute

    return compute(metric, predictions.load().split("\n")[:-1], rows.load())["score"]
