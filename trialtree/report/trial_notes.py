"""Collects the notes that trials write for the reader, one per line of `caveats.txt`."""

import re
from collections import defaultdict
from collections.abc import Iterable
from textwrap import shorten

from trialtree.core.trial import trial_name
from trialtree.errors import DamageError
from trialtree.report.numbers import count, listed
from trialtree.store.records import TrialRecord
from trialtree.store.store import Store

ARTIFACT = "caveats.txt"
MAX_NOTES = 10
MAX_LENGTH = 1000
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f]")


def trial_notes(store: Store, records: Iterable[TrialRecord]) -> list[str]:
    """Return each distinct note once, after the finished trials that wrote it, unless all did."""
    trials: dict[str, list[str]] = defaultdict(list)
    finished = [record for record in records if record.status == "finished"]
    for record in finished:
        if blob := record.artifacts.get(ARTIFACT):
            for line in _lines(store, blob):
                trials[line].append(trial_name(record.axes))
    notes = [
        line if len(names) == len(finished) > 1 else f"{listed(names)}: {line}"
        for line, names in trials.items()
    ]
    if len(notes) > MAX_NOTES:
        rest = count(len(notes) - MAX_NOTES, "more note")
        notes[MAX_NOTES:] = [f"See {ARTIFACT} in the trials' MLflow runs for {rest}."]
    return notes


def _lines(store: Store, blob: str) -> list[str]:
    """Return the distinct lines of a blob, shortened and without control characters."""
    try:
        text = store.blob(blob).read().decode(errors="replace")
    except DamageError:
        return [f"Its {ARTIFACT} is damaged. Run the sweep again to restore it."]
    lines = (shorten(_CONTROL.sub("\ufffd", line), MAX_LENGTH) for line in text.splitlines())
    return list(dict.fromkeys(filter(None, lines)))
