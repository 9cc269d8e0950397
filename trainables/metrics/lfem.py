"""lfEM: the percentage of WikiSQL queries with the gold logical form. No query is executed."""

import json
from statistics import fmean

import evaluate
from datasets import Features, List, Value

from trainables.metrics import local, sql


class LogicalFormMatch(local.LocalMetric):
    """Exact match of logical forms, with each column name replaced by the closest header."""

    def _info(self) -> evaluate.MetricInfo:
        text = Value("string")
        return evaluate.MetricInfo(
            description="Exact match of logical forms, with columns snapped to headers.",
            citation="Zhong, Xiong and Socher (2017), Seq2SQL",
            inputs_description="`forms` holds each gold form as JSON, or `null` to parse it.",
            features=Features(
                {"predictions": text, "references": text, "columns": List(text), "forms": text}
            ),
        )

    def _compute(
        self,
        predictions: list[str],
        references: list[str],
        columns: list[list[str]],
        forms: list[str],
    ) -> dict[str, float]:
        rows = zip(predictions, references, columns, forms, strict=True)
        return {"score": 100 * fmean(_matches(*row) for row in rows)}


def _matches(prediction: str, reference: str, columns: list[str], form: str) -> bool:
    given = json.loads(form)
    gold = sql.form(**given) if given else sql.parse(reference, columns)
    if gold is None:
        raise ValueError(f"The reference {reference!r} is not a query on the columns {columns}.")
    # Unquoted text can be ambiguous: "max speed" may be a column, or the maximum of "speed". So
    # a prediction that equals the reference word for word always counts as correct.
    if prediction.lower().split() == reference.lower().split():
        return True
    return sql.parse(prediction, columns) == gold
