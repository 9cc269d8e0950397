"""EM, nEM and nF1, SQuAD's metrics for short answers. Each row scores its best reference."""

import re
import string
from collections import Counter
from statistics import fmean

from trainables.metrics import local

_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")


class _BestReference(local.TextMetric):
    """A metric that averages, over the rows, the best `match` with any of a row's references."""

    cites = "Rajpurkar et al. (2016), SQuAD"

    def _compute(self, predictions: list[str], references: list[list[str]]) -> dict[str, float]:
        rows = zip(predictions, references, strict=True)
        best = (max(self.match(given, answer) for answer in answers) for given, answers in rows)
        return {"score": 100 * fmean(best)}

    def match(self, prediction: str, reference: str) -> float:
        """Return the score of one prediction against one reference, from 0 to 1."""
        raise NotImplementedError


class ExactMatch(_BestReference):
    """The percentage of predictions that equal a reference, character for character."""

    def match(self, prediction: str, reference: str) -> float:
        """Return whether the two texts are identical."""
        return prediction == reference


class NormalisedMatch(_BestReference):
    """Exact match that ignores case, punctuation, articles and extra spaces."""

    def match(self, prediction: str, reference: str) -> float:
        """Return whether the two texts have the same normalised words in the same order."""
        return words(prediction) == words(reference)


class NormalisedF1(_BestReference):
    """The F1 score of the bags of words, ignoring case, punctuation and articles."""

    def match(self, prediction: str, reference: str) -> float:
        """Return the F1 score of the normalised words, or 0 if the texts share none."""
        predicted, expected = Counter(words(prediction)), Counter(words(reference))
        hits = (predicted & expected).total()
        return 2 * hits / (predicted.total() + expected.total()) if hits else 0.0


def words(text: str) -> list[str]:
    """Split `text` into lower-case words, without ASCII punctuation or English articles."""
    return _ARTICLE.sub(" ", text.lower().translate(_PUNCTUATION)).split()
