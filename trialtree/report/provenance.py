"""The table that records where a report's numbers come from and how to reproduce it."""

import shlex
from collections.abc import Sequence

from trialtree.report.document import Table, cells
from trialtree.store.sweep_reader import StoredSweep


def provenance(sweep: StoredSweep, command: Sequence[str]) -> Table:
    """Return a table of the commands, commit, libraries and data hashes behind a report.

    The values are those that the trials recorded. Where trials differ, every value is listed.
    """
    found: dict[str, dict[str, None]] = {"commit": {}}
    for record in sweep.records.values():
        facts = dict(record.provenance)
        facts.setdefault("commit", "unknown")
        if facts.pop("uncommitted_edits", "") == "true":
            facts["commit"] += " with uncommitted edits"
        for name, value in facts.items():
            found.setdefault(name, {})[value] = None
    joined = {name: ", ".join(values) for name, values in found.items()}
    libraries = [
        f"{name.removeprefix('library.')} {version}"
        for name, version in joined.items()
        if name.startswith("library.")
    ]
    rows = [
        ("this report", shlex.join(["trialtree", "report", *command])),
        ("sweep arguments", shlex.join(sweep.record.command)),
        ("commit", joined["commit"]),
        ("libraries", "; ".join(libraries)),
        *((name, value) for name, value in sorted(joined.items()) if name.startswith("data.")),
    ]
    shown = [cells(row) for row in rows if row[1]]
    return Table("provenance", "Provenance", ["item", "value"], shown, 1)
