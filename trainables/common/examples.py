"""The form that every lifelong task is brought into."""

from typing import Any

# pydantic, which rebuilds a stage's arguments, refuses typing's own before Python 3.12.
from typing_extensions import TypedDict


class Example(TypedDict):
    """The paper's triple (X, Q, Y)."""

    context: str
    question: str
    answers: list[str]
    """A training row has one. A validation or test row has every reference."""
    meta: dict[str, Any]
    """What the metric needs besides: `columns` for lfEM, `dialogue` for dsEM."""


def lowered(text: str) -> str:
    """In lower case and with single spaces, as decaNLP has its tasks."""
    return " ".join(text.lower().split())
