"""ROUGE-2 and ROUGE-L, with `rouge_score` in place of the official Perl script."""

from functools import cache
from statistics import fmean
from types import SimpleNamespace

from rouge_score.rouge_scorer import RougeScorer
from rouge_score.tokenizers import DefaultTokenizer

from trainables.metrics import local


class Rouge(local.TextMetric):
    """Stemmed F1 of each prediction against its single reference, averaged over lines."""

    single_reference = True

    def _compute(self, predictions: list[str], references: list[str]) -> dict[str, float]:
        # Stemming takes most of the time, and a prediction recurs for each of its references.
        tokenizer = SimpleNamespace(tokenize=cache(DefaultTokenizer(use_stemmer=True).tokenize))
        scorer = RougeScorer(["rouge2", "rougeL"], tokenizer=tokenizer)
        lines = [scorer.score(r, p) for r, p in zip(references, predictions, strict=True)]
        return {
            "rouge_2": 100 * fmean(line["rouge2"].fmeasure for line in lines),
            "rouge_l": 100 * fmean(line["rougeL"].fmeasure for line in lines),
        }
