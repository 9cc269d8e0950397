"""The form that every lifelong task is brought into."""

from typing import Any, TypedDict


class Example(TypedDict):
    """The paper's triple (X, Q, Y)."""

    context: str
    question: str
    answers: list[str]
    """A training row has one. A validation or test row has every reference."""
    meta: dict[str, Any]
    """What the metric needs besides: `columns` for lfEM, `dialogue` for dsEM."""
