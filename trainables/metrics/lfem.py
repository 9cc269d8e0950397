"""lfEM: the share of WikiSQL queries whose logical form is the gold one. Nothing is executed."""

import json
from statistics import fmean

import evaluate
from datasets import Features, List, Value

from trainables.metrics import local, sql


class LogicalFormMatch(local.LocalMetric):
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
    # Unquoted text can spell two forms, as "max speed" does beside "speed". A prediction that
    # is the reference word for word has done all that it can.
    if prediction.lower().split() == reference.lower().split():
        return True
    return sql.parse(prediction, columns) == gold
