"""The tasks, as the `data`, `score`, `sheet` and `doctor` commands see them.

`declared` holds the tasks of a sweep file, each checked as an `OwnTask`.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from trainables.checkup import checkup
from trainables.commongen import commands
from trainables.commongen.ratings import export_sheet
from trainables.data import own, tasks
from trainables.data.declaration import OwnTask
from trialtree import InputError, Setup

__all__ = ["NAMES", "OwnTask", "checkup", "describe", "export_sheet", "score"]

SCORED = (*tasks.NAMES, "commongen")
NAMES = (*SCORED, "corenlp")


def describe(
    names: Sequence[str], setup: Setup, declared: Mapping[str, OwnTask]
) -> dict[str, Any]:
    """Fetch what is missing, and say what there is."""
    for name in names:
        _check(name, NAMES, declared)
    tasks.check([name for name in names if name in tasks.NAMES], setup, allow_partial=True)

    def about(name: str) -> dict[str, Any]:
        if name in declared:
            return own.describe(name, declared[name], setup)
        others = {"commongen": commands.describe, "corenlp": commands.fetch_corenlp}
        return others[name](setup) if name in others else tasks.describe(name, setup)

    return {name: about(name) for name in names}


def score(
    name: str,
    predictions: list[str],
    split: Literal["valid", "test"],
    setup: Setup,
    declared: Mapping[str, OwnTask],
) -> dict[str, float | None]:
    _check(name, SCORED, declared)
    if name in declared:
        return dict(own.score(name, declared[name], predictions, split, setup))
    if name == "commongen":
        return commands.score(predictions, split, setup)
    return dict(tasks.score(name, predictions, split, setup))


def _check(name: str, shipped: Sequence[str], declared: Mapping[str, OwnTask]) -> None:
    if name in shipped and name in declared:
        raise InputError(f"config.tasks.{name}: a shipped task has this name. Choose another.")
    if name not in shipped and name not in declared:
        advice = "" if declared else " For a task of your own, add --sweep FILE."
        known = ", ".join([*shipped, *declared])
        raise InputError(f"unknown task '{name}'. Choose from: {known}.{advice}")
