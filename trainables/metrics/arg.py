"""A-RG: the mean of ROUGE-1, ROUGE-2 and summary-level ROUGE-L F1, after ROUGE-1.5.5."""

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
"""Hits, units in the prediction, and units in the reference."""

_TOKENIZER = DefaultTokenizer(use_stemmer=True)


class AverageRouge(local.TextMetric):
    """Mean of ROUGE-1, ROUGE-2 and ROUGE-L F1, pooled over references."""

    cites = "Lin (2004), ROUGE: A Package for Automatic Evaluation of Summaries"

    def _compute(self, predictions: list[str], references: list[list[str]]) -> dict[str, float]:
        rows = [rouge(*pair) for pair in zip(predictions, references, strict=True)]
        means = {key: 100 * fmean(row[key] for row in rows) for key in rows[0]}
        return {"score": fmean(means.values()), **means}


def rouge(prediction: str, references: list[str]) -> dict[str, float]:
    """One row's F1 scores. Counts are summed over the references; the best one doesn't win."""
    predicted, targets = sentences(prediction), [sentences(text) for text in references]

    def pooled(count: Callable[[Sentences, Sentences], Counts]) -> float:
        counts = [count(predicted, target) for target in targets]
        hits, offered, wanted = map(sum, zip(*counts, strict=True))
        return 2 * hits / (offered + wanted) if hits else 0.0

    return {
        "rouge_1": pooled(partial(ngram_counts, n=1)),
        "rouge_2": pooled(partial(ngram_counts, n=2)),
        "rouge_l": pooled(union_lcs_counts),
    }


def sentences(text: str) -> Sentences:
    """Stemmed words, cut at every full stop as the papers' scorer does, even within "3.5"."""
    return [[stem for word in part.split() for stem in _stems(word)] for part in text.split(".")]


def ngram_counts(prediction: Sentences, reference: Sentences, n: int) -> Counts:
    offered, wanted = _ngrams(prediction, n), _ngrams(reference, n)
    return (offered & wanted).total(), offered.total(), wanted.total()


def union_lcs_counts(prediction: Sentences, reference: Sentences) -> Counts:
    """Lin (2004), section 3.2. A predicted word is a hit no more often than it occurs."""
    matched: Counter[str] = Counter()
    for target in reference:
        places = {place for sentence in prediction for place in lcs_ind(target, sentence)}
        matched.update(target[place] for place in places)
    offered = Counter(chain.from_iterable(prediction))
    return (matched & offered).total(), offered.total(), sum(map(len, reference))


def _ngrams(text: Sentences, n: int) -> Counter[tuple[str, ...]]:
    words = list(chain.from_iterable(text))
    return Counter(tuple(words[start : start + n]) for start in range(len(words) - n + 1))


@lru_cache(maxsize=1 << 16)
def _stems(word: str) -> tuple[str, ...]:
    return tuple(_TOKENIZER.tokenize(word))
