"""The metrics of the lifelong tasks, on a scale of 0 to 100."""

import json

from trainables.common.examples import Example
from trainables.common.finite import is_finite
from trialtree import Function, InputError


def compute(
    metric: Function | str, predictions: list[str], rows: list[Example]
) -> dict[str, float]:
    """Score the predictions against `rows`, and return the result under the key `score`.

    `metric` is a shipped metric's name or the user's function. A-RG also returns `rouge_1`,
    `rouge_2` and `rouge_l`.
    """
    if len(predictions) != len(rows) or not rows:
        raise ValueError(f"Cannot score {len(predictions)} predictions on {len(rows)} rows.")
    # A prediction is one line with single spaces, so a reference must be too in order to match.
    predictions = [" ".join(text.split()) for text in predictions]
    references = [[" ".join(text.split()) for text in row["answers"]] for row in rows]
    if isinstance(metric, Function):
        return {"score": _custom_score(metric, predictions, references)}
    # The modules are imported here because importing evaluate takes seconds.
    if metric == "a_rg":
        from trainables.metrics.arg import AverageRouge

        return AverageRouge().compute(predictions=predictions, references=references)
    if metric in ("em", "nem", "nf1"):
        from trainables.metrics.answers import ExactMatch, NormalisedF1, NormalisedMatch

        module = {"em": ExactMatch, "nem": NormalisedMatch, "nf1": NormalisedF1}[metric]
        return module().compute(predictions=predictions, references=references)
    if metric == "lfem":
        from trainables.metrics.lfem import LogicalFormMatch

        return LogicalFormMatch().compute(
            predictions=predictions,
            references=[row["answers"][0] for row in rows],
            columns=[row["meta"]["columns"] for row in rows],
            forms=[json.dumps(row["meta"].get("form")) for row in rows],
        )
    if metric == "dsem":
        from trainables.metrics.dsem import DialogueStateMatch

        return DialogueStateMatch().compute(
            predictions=predictions,
            references=[row["answers"][0] for row in rows],
            dialogues=[str(row["meta"]["dialogue"]) for row in rows],
        )
    raise ValueError(f"Unknown metric {metric!r}. Choose from: a_rg, em, nem, nf1, lfem, dsem.")


def _custom_score(metric: Function, predictions: list[str], references: list[list[str]]) -> float:
    """Call the user's metric function, and check that it returns one finite number."""
    score = metric(predictions, references)
    if not is_finite(score):
        raise InputError(f"The metric {metric} must return one finite number, not {score!r:.80}.")
    return float(score)
