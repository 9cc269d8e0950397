"""The common format of the examples of all lifelong tasks."""

from typing import Any

# pydantic rebuilds a stage's arguments, and it rejects `typing.TypedDict` before Python 3.12.
from typing_extensions import TypedDict


class Example(TypedDict):
    """One example of a task: the triple (X, Q, Y) of the DMEA paper."""

    context: str
    question: str
    answers: list[str]
    """The reference answers. A training row has one, and a validation or test row has them all."""
    meta: dict[str, Any]
    """Extra data that the metric needs: `columns` for lfEM, and `dialogue` for dsEM."""


def lowered(text: str) -> str:
    """Return `text` in lower case and with single spaces, as in decaNLP's tasks."""
    return " ".join(text.lower().split())
