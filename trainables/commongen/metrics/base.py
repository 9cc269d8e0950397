"""What the `evaluate` modules have in common.

Modules import this as `base`: `evaluate.load` takes the first metric class it finds in a file.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import datasets
import evaluate


class TextMetric(evaluate.Metric):
    """Takes predictions, and for each a list of strings as its `references`."""

    single_reference = False
    """Whether `references` has one string for each prediction instead."""

    def __init__(self, **options: Any) -> None:
        # On disk, processes that score at the same time would compete for a cache file.
        super().__init__(**{**options, "keep_in_memory": True})

    def _info(self) -> Any:
        text = datasets.Value("string")
        references = text if self.single_reference else datasets.List(text)
        return evaluate.MetricInfo(
            description=self.__doc__,
            citation="",
            features=datasets.Features(predictions=text, references=references),
        )


def tokenised(
    predictions: Sequence[str], references: Sequence[Sequence[str]]
) -> tuple[list[str], list[list[str]]]:
    """Split as the official evaluation does: by spaCy, with case and punctuation kept."""

    def split(text: str) -> str:
        return " ".join(token.text for token in _tokenizer()(text) if not token.is_space)

    return [split(p) for p in predictions], [[split(r) for r in group] for group in references]


def coco_format(
    predictions: Sequence[str], references: Sequence[Sequence[str]]
) -> tuple[dict[int, list[str]], dict[int, list[str]]]:
    """Tokenised references and predictions, as pycocoevalcap's scorers take them."""
    hypotheses, groups = tokenised(predictions, references)
    return dict(enumerate(groups)), {index: [text] for index, text in enumerate(hypotheses)}


@cache
def _tokenizer() -> Any:
    import spacy

    return spacy.blank("en").tokenizer
