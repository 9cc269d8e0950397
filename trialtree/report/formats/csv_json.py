"""A report for programs and spreadsheets, with numbers at full precision."""

import csv
import io
import re
from typing import Any

from trialtree.report.document import Report, Table, Value

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"-\d+(\.\d+)?(e[-+]?\d+)?")


def as_csv(report: Report) -> str:
    """The first table starts in the first line. All else follows, after empty rows."""
    rows: list[list[Value]] = []
    for table in (block for block in report.blocks if isinstance(block, Table)):
        header, body = table.flat()
        about: list[list[Value]] = [[note] for note in table.notes]
        if rows:
            rows += [[], [table.title], [*header], *body, *about]
        else:
            rows += [[*header], *body, [], [table.title], *about]
    rows.append([])
    rows += [[block] for block in report.blocks if isinstance(block, str)]
    width, text = max(map(len, rows)), io.StringIO()
    csv.writer(text).writerows([*map(_inert, row), *[""] * (width - len(row))] for row in rows)
    return text.getvalue()


def as_json(report: Report) -> dict[str, Any]:
    tables = [
        {"kind": b.kind, "title": b.title, "columns": header, "rows": rows, "notes": b.notes}
        for b in report.blocks
        if isinstance(b, Table)
        for header, rows in [b.flat()]
    ]
    return {"tables": tables, "text": [b for b in report.blocks if isinstance(b, str)]}


def _inert(value: Value) -> Value:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return f"'{value}"
    return value
