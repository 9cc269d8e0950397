"""Collects the notes that trials write for the reader, one per line of `caveats.txt`."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from trialtree.core.errors import DamageError
from trialtree.core.trial import labelled
from trialtree.report.numbers import count
from trialtree.store.records import TrialRecord
from trialtree.store.store import Store

ARTIFACT = "caveats.txt"
MAX_NOTES = 10
MAX_NAMES = 3


def trial_notes(store: Store, records: Iterable[TrialRecord]) -> list[str]:
    """Return each distinct note once, prefixed with the finished trials that wrote it."""
    trials: dict[str, list[str]] = defaultdict(list)
    for record in records:
        if record.status == "finished" and (blob := record.artifacts.get(ARTIFACT)):
            name = " ".join(labelled(axis, value) for axis, value in record.axes.items())
            with suppress(DamageError):
                lines = store.blob(blob).read().decode(errors="replace").splitlines()
                for line in dict.fromkeys(filter(str.strip, lines)):
                    trials[line].append(name)
    notes = [f"{_listed(names)}: {line}" for line, names in trials.items()]
    if len(notes) > MAX_NOTES:
        rest = count(len(notes) - MAX_NOTES, "more note")
        notes[MAX_NOTES:] = [f"See {ARTIFACT} in the trials' MLflow runs for {rest}."]
    return notes


def _listed(names: list[str]) -> str:
    shown = ", ".join(names[:MAX_NAMES])
    return f"{shown} and {len(names) - MAX_NAMES} more" if len(names) > MAX_NAMES else shown
