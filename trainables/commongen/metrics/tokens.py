"""Tokenisation as in CommonGen's official evaluation."""

from collections.abc import Sequence
from functools import cache
from typing import Any


def tokenised(
    predictions: Sequence[str], references: Sequence[Sequence[str]]
) -> tuple[list[str], list[list[str]]]:
    """Tokenise predictions and references with spaCy, keeping case and punctuation."""

    def split(text: str) -> str:
        return " ".join(token.text for token in _english().tokenizer(text) if not token.is_space)

    return [split(p) for p in predictions], [[split(r) for r in group] for group in references]


def coco_format(
    predictions: Sequence[str], references: Sequence[Sequence[str]]
) -> tuple[dict[int, list[str]], dict[int, list[str]]]:
    """Return the tokenised references and predictions in the format of pycocoevalcap's scorers."""
    hypotheses, groups = tokenised(predictions, references)
    return dict(enumerate(groups)), {index: [text] for index, text in enumerate(hypotheses)}


@cache
def _english() -> Any:
    import spacy

    return spacy.blank("en")
