"""A-RG: the mean of ROUGE-1, ROUGE-2 and summary-level ROUGE-L F1, modelled on ROUGE-1.5.5."""

from collections import Counter
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import chain
from statistics import fmean

from rouge_score.rouge_scorer import lcs_ind
from rouge_score.tokenizers import DefaultTokenizer

from trainables.metrics import local

Sentences = list[list[str]]
Counts = tuple[int, int, int]
"""The numbers of matching units, of units in the prediction, and of units in the reference."""

_TOKENIZER = DefaultTokenizer(use_stemmer=True)


class AverageRouge(local.TextMetric):
    """The mean of ROUGE-1, ROUGE-2 and ROUGE-L F1, pooled over references."""

    cites = "Lin (2004), ROUGE: A Package for Automatic Evaluation of Summaries"

    def _compute(self, predictions: list[str], references: list[list[str]]) -> dict[str, float]:
        rows = [rouge(*pair) for pair in zip(predictions, references, strict=True)]
        means = {key: 100 * fmean(row[key] for row in rows) for key in rows[0]}
        return {"score": fmean(means.values()), **means}


def rouge(prediction: str, references: list[str]) -> dict[str, float]:
    """Return the ROUGE-1, ROUGE-2 and ROUGE-L F1 scores of one prediction.

    Counts are summed over all references, instead of taking the best reference.
    """
    predicted, targets = sentences(prediction), [sentences(text) for text in references]

    def pooled(count: Callable[[Sentences, Sentences], Counts]) -> float:
        counts = [count(predicted, target) for target in targets]
        hits, in_prediction, in_reference = map(sum, zip(*counts, strict=True))
        return 2 * hits / (in_prediction + in_reference) if hits else 0.0

    return {
        "rouge_1": pooled(partial(ngram_counts, n=1)),
        "rouge_2": pooled(partial(ngram_counts, n=2)),
        "rouge_l": pooled(union_lcs_counts),
    }


def sentences(text: str) -> Sentences:
    """Split `text` into sentences of stemmed words.

    Like the papers' scorer, this splits at every full stop, even the one in "3.5".
    """
    return [[stem for word in part.split() for stem in _stems(word)] for part in text.split(".")]


def ngram_counts(prediction: Sentences, reference: Sentences, n: int) -> Counts:
    """Count the matching n-grams, and the n-grams in the prediction and in the reference."""
    predicted, expected = _ngrams(prediction, n), _ngrams(reference, n)
    return (predicted & expected).total(), predicted.total(), expected.total()


def union_lcs_counts(prediction: Sentences, reference: Sentences) -> Counts:
    """Return the counts for summary-level ROUGE-L, as in Lin (2004), section 3.2.

    A predicted word matches at most as many times as it occurs in the prediction.
    """
    matched: Counter[str] = Counter()
    for target in reference:
        positions = {position for sentence in prediction for position in lcs_ind(target, sentence)}
        matched.update(target[position] for position in positions)
    predicted = Counter(chain.from_iterable(prediction))
    return (matched & predicted).total(), predicted.total(), sum(map(len, reference))


def _ngrams(text: Sentences, n: int) -> Counter[tuple[str, ...]]:
    words = list(chain.from_iterable(text))
    return Counter(tuple(words[start : start + n]) for start in range(len(words) - n + 1))


@lru_cache(maxsize=1 << 16)
def _stems(word: str) -> tuple[str, ...]:
    return tuple(_TOKENIZER.tokenize(word))
