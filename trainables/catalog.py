"""The catalogue of tasks that the `data`, `score`, `sheet` and `doctor` commands use.

In the functions below, `declared` holds a sweep file's own tasks, each validated as an `OwnTask`.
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
"""The shipped tasks that the `score` command accepts."""
NAMES = (*SCORED, "corenlp")
"""The shipped names that the `data` command accepts. `corenlp` is a download that SPICE needs."""


def describe(
    names: Sequence[str], setup: Setup, declared: Mapping[str, OwnTask]
) -> dict[str, Any]:
    """Return a description of each named task, first downloading missing data if needed."""
    for name in names:
        _check(name, NAMES, declared)
    tasks.check([name for name in names if name in tasks.NAMES], setup, allow_partial=True)

    def describe_one(name: str) -> dict[str, Any]:
        if name in declared:
            return own.describe(name, declared[name], setup)
        if name == "commongen":
            return commands.describe(setup)
        if name == "corenlp":
            return commands.fetch_corenlp(setup)
        return tasks.describe(name, setup)

    return {name: describe_one(name) for name in names}


def score(
    name: str,
    predictions: list[str],
    split: Literal["valid", "test"],
    setup: Setup,
    declared: Mapping[str, OwnTask],
) -> dict[str, float | None]:
    """Score one prediction for each row of a shipped or declared task's split."""
    _check(name, SCORED, declared)
    if name in declared:
        return dict(own.score(name, declared[name], predictions, split, setup))
    if name == "commongen":
        return commands.score(predictions, split, setup)
    return dict(tasks.score(name, predictions, split, setup))


def _check(name: str, shipped: Sequence[str], declared: Mapping[str, OwnTask]) -> None:
    """Raise `InputError` if `name` is unknown, or is both a shipped and a declared task."""
    if name in shipped and name in declared:
        raise InputError(f"config.tasks.{name}: a shipped task has this name. Choose another.")
    if name not in shipped and name not in declared:
        advice = "" if declared else " For a task of your own, add --sweep FILE."
        known = ", ".join([*shipped, *declared])
        raise InputError(f"unknown task '{name}'. Choose from: {known}.{advice}")
