"""Where a report's numbers come from, and how to make it again."""

import shlex
from collections.abc import Sequence

from trialtree.report.document import Table, cells
from trialtree.store.sweep_reader import StoredSweep


def provenance(sweep: StoredSweep, command: Sequence[str]) -> Table:
    """As the trials recorded it, so trials of several commits show each of them."""
    found: dict[str, dict[str, None]] = {"commit": {}}
    for record in sweep.records.values():
        facts = dict(record.provenance)
        edits = " with uncommitted edits" * (facts.pop("uncommitted_edits", "") == "true")
        facts["commit"] = facts.get("commit", "unknown") + edits
        for name, value in facts.items():
            found.setdefault(name, {})[value] = None
    told = {name: ", ".join(values) for name, values in found.items()}
    libraries = [f"{n[8:]} {v}" for n, v in told.items() if n.startswith("library.")]
    rows = [
        ("this report", shlex.join(["trialtree", "report", *command])),
        ("sweep arguments", shlex.join(sweep.record.command)),
        ("commit", told["commit"]),
        ("libraries", "; ".join(libraries)),
        *((name, value) for name, value in sorted(told.items()) if name.startswith("data.")),
    ]
    shown = [cells(row) for row in rows if row[1]]
    return Table("provenance", "Provenance", ["item", "value"], shown, 1)
