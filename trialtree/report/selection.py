"""Picks one table out of a report, or builds one that no report has."""

from collections.abc import Sequence

from trialtree.core.trial import label
from trialtree.errors import InputError, suggest
from trialtree.report.document import Cell, Report, Table
from trialtree.store import trial_rows
from trialtree.store.sweep_reader import StoredSweep

PLAIN = ("trials", "curves")
"""The tables that hold the stored values themselves, without any statistics."""


def plain_table(sweep: StoredSweep, name: str, only: Sequence[str]) -> Table:
    """Return the table of `PLAIN` with this name."""
    if name == "curves":
        found = trial_rows.of_curves(sweep, only)
    else:
        found = trial_rows.of_trials(list(trial_rows.summaries(sweep, only)))
    rows = [
        [Cell("" if value is None else label(value), values={"": value}) for value in row]
        for row in found.rows
    ]
    return Table("curves" if name == "curves" else "trials", name.title(), found.columns, rows, 0)


def one_table(report: Report, name: str) -> Table:
    """Return the first table of the kind `name`, or else the first with that title.

    A title may be given without the part that follows its colon.
    """
    tables = [block for block in report.blocks if isinstance(block, Table)]
    found: dict[str, Table] = {}
    for key, table in [*((t.kind, t) for t in tables), *((t.title, t) for t in tables)]:
        found.setdefault(key, table)
    for key, table in found.items():
        if key == name or key.startswith(f"{name}: "):
            return table
    raise InputError(
        f"--table: the report has no table '{name}'. {suggest(name, [*found, *PLAIN])}"
    )
