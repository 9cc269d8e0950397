"""EM, nEM and nF1: SQuAD's scores for short answers. Each row counts its best reference."""

import re
import string
from collections import Counter
from statistics import fmean

from trainables.metrics import local

_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")


class _BestReference(local.TextMetric):
    cites = "Rajpurkar et al. (2016), SQuAD"

    def _compute(self, predictions: list[str], references: list[list[str]]) -> dict[str, float]:
        rows = zip(predictions, references, strict=True)
        best = (max(self.match(given, answer) for answer in answers) for given, answers in rows)
        return {"score": 100 * fmean(best)}

    def match(self, prediction: str, reference: str) -> float:
        raise NotImplementedError


class ExactMatch(_BestReference):
    """The share of predictions that equal a reference, character for character."""

    def match(self, prediction: str, reference: str) -> float:
        return prediction == reference


class NormalisedMatch(_BestReference):
    """Exact match, but for case, punctuation, articles and spaces."""

    def match(self, prediction: str, reference: str) -> float:
        return words(prediction) == words(reference)


class NormalisedF1(_BestReference):
    """The F1 of the bags of words, without case, punctuation and articles."""

    def match(self, prediction: str, reference: str) -> float:
        offered, wanted = Counter(words(prediction)), Counter(words(reference))
        hits = (offered & wanted).total()
        return 2 * hits / (offered.total() + wanted.total()) if hits else 0.0


def words(text: str) -> list[str]:
    """In lower case, without ASCII punctuation and English articles."""
    return _ARTICLE.sub(" ", text.lower().translate(_PUNCTUATION)).split()
