"""Decides whether a sweep's first trials have failed so alike that the rest would fail too."""

import re
from collections.abc import Mapping

from trialtree.core.trial import Trial
from trialtree.store.records import TrialRecord

REPEATED_FAILURE = "a repeated failure"
"""The value of `stopped_by` for a sweep that stopped for this reason."""
MIN_TRIALS = 3
MAX_TRIALS = 10
"""The number of failures that stops a sweep even if all are of one variant or point."""

_DEPENDS_ON_SETTINGS = re.compile(
    r"FloatingPoint|Overflow|Timeout|MemoryError|out of memory|diverg|finite|\b(nan|inf)s?\b", re.I
)
_MISTAKE = re.compile(
    r"\b(Name|UnboundLocal|Attribute|Import|ModuleNotFound|Syntax|Type|Key|FileNotFound"
    r"|Permission|EOF)Error\b"
)


def fail_alike(
    trials: Mapping[str, Trial], records: Mapping[str, TrialRecord], *, is_search: bool
) -> bool:
    """Return whether the first trials, and all others that have ended, failed for one cause.

    `trials` is in the order of their start. The first ones reach up to a second variant, because
    one broken variant says little about the others. Divergence never counts, and in a search only
    errors count that a value of a hyperparameter is unlikely to cause.
    """
    if len(records) < MIN_TRIALS or not all(record.error for record in records.values()):
        return False
    first: list[Trial] = []
    variety = len({trial.axes["variant"] for trial in trials.values()}) > 1
    for trial in trials.values():
        first.append(trial)
        kinds = {t.axes["variant"] if variety else _without_seed(t) for t in first}
        if len(first) >= (MIN_TRIALS if len(kinds) > 1 else MAX_TRIALS):
            break
    else:
        return False
    if any(trial.id not in records for trial in first):
        return False
    cause, *others = {record.cause for record in records.values()}
    if others or _DEPENDS_ON_SETTINGS.search(cause):
        return False
    return not is_search or bool(_MISTAKE.search(cause))


def _without_seed(trial: Trial) -> str:
    return repr([value for axis, value in trial.axes.items() if axis != "seed"])
