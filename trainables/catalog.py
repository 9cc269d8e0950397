"""The shipped tasks, as the `data`, `score` and `sheet` commands see them."""

from collections.abc import Sequence
from typing import Any, Literal

from trainables.commongen import commands
from trainables.commongen.ratings import export_sheet
from trainables.data import tasks
from trialtree import InputError, Setup

__all__ = ["NAMES", "describe", "export_sheet", "score"]

SCORED = (*tasks.NAMES, "commongen")
NAMES = (*SCORED, "corenlp")


def describe(names: Sequence[str], setup: Setup) -> dict[str, Any]:
    """Fetch what is missing, and say what there is."""
    for name in names:
        _check(name, NAMES)
    tasks.check([name for name in names if name in tasks.NAMES], setup, allow_partial=True)
    others = {"commongen": commands.describe, "corenlp": commands.fetch_corenlp}
    return {n: others[n](setup) if n in others else tasks.describe(n, setup) for n in names}


def score(
    name: str, predictions: list[str], split: Literal["valid", "test"], setup: Setup
) -> dict[str, float | None]:
    _check(name, SCORED)
    if name == "commongen":
        return commands.score(predictions, split, setup)
    return dict(tasks.score(name, predictions, split, setup))


def _check(name: str, known: Sequence[str]) -> None:
    if name not in known:
        raise InputError(f"unknown task '{name}'. Choose from: {', '.join(known)}.")
