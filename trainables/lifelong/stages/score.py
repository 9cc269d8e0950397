"""Scoring is apart from predicting, so that a changed metric decodes nothing again."""

from trainables.common.examples import Example
from trialtree import Blob, Function, stage


@stage
def score(metric: Function | str, predictions: Blob[str], rows: Blob[list[Example]]) -> float:
    from trainables.metrics.lifelong import compute

    return compute(metric, predictions.load().split("\n")[:-1], rows.load())["score"]
