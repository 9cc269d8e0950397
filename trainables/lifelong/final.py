"""What a lifelong trial keeps of its model. Nothing here imports torch."""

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
    """Those that each task was scored on. They give its question and its longest answer."""
    top_k: int


def shared_question(rows: list[Example]) -> str | None:
    """None where the rows ask different ones, as in SQuAD."""
    first, *others = dict.fromkeys(row["question"] for row in rows)
    return None if others else first
