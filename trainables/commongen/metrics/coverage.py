"""Concept coverage."""

from functools import cache
from statistics import fmean
from typing import Any

import spacy

from trainables.metrics import local


class Coverage(local.TextMetric):
    """The percentage of the concepts, given as `references`, among a prediction's lemmas."""

    def _compute(self, predictions: list[str], references: list[list[str]]) -> dict[str, float]:
        lemmas = {
            document.text: {token.lemma_ for token in document}
            for document in _pipeline().pipe(dict.fromkeys(predictions))
        }
        shares = [
            len(lemmas[prediction] & set(concepts)) / len(set(concepts))
            for prediction, concepts in zip(predictions, references, strict=True)
        ]
        return {"coverage": 100 * fmean(shares)}


@cache
def _pipeline() -> Any:
    return spacy.load("en_core_web_sm", exclude=["ner"])
