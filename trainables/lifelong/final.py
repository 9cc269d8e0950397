"""The stored description of a lifelong trial's final model. This module does not import torch."""

from dataclasses import dataclass

from trainables.common.examples import Example
from trainables.lifelong.network import Modules, Network, Route
from trialtree import Blob

HANDLER = "trainables.lifelong.handler"


@dataclass(frozen=True)
class Final:
    """The model after the last task."""

    network: Network
    modules: Modules
    routes: dict[str, Route]
    rows: dict[str, Blob[list[Example]]]
    """The rows that each task was scored on. They determine its question and its answer length."""
    top_k: int


def shared_question(rows: list[Example]) -> str | None:
    """Return the question that all rows ask, or None if the questions differ, as in SQuAD."""
    first, *others = dict.fromkeys(row["question"] for row in rows)
    return None if others else first
