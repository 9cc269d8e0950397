"""The metrics of the lifelong tasks, on a scale of 0 to 100."""

import json

from trainables.data.examples import Example


def compute(metric: str, predictions: list[str], rows: list[Example]) -> dict[str, float]:
    """The task's score under `score`. A-RG adds `rouge_1`, `rouge_2` and `rouge_l`."""
    if len(predictions) != len(rows) or not rows:
        raise ValueError(f"Cannot score {len(predictions)} predictions on {len(rows)} rows.")
    # The modules are imported here because importing evaluate takes seconds.
    if metric == "a_rg":
        from trainables.metrics.arg import AverageRouge

        return AverageRouge().compute(
            predictions=predictions, references=[row["answers"] for row in rows]
        )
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
    raise ValueError(f"Unknown metric {metric!r}. Choose from: a_rg, lfem, dsem.")
