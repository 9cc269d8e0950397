"""Writes a report as CSV or JSON, with numbers at full precision."""

import csv
import io
import re
from typing import Any

from trialtree.report.document import Report, Table, Value

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"-\d+(\.\d+)?(e[-+]?\d+)?")


def as_csv(report: Report) -> str:
    """Return the report as CSV, with the header of the first table on the first line.

    The other tables and the paragraphs follow, separated by empty rows.
    """
    rows: list[list[Value]] = []
    for table in (block for block in report.blocks if isinstance(block, Table)):
        header, body = table.flat()
        notes: list[list[Value]] = [[note] for note in table.notes]
        if rows:
            rows += [[], [table.title], [*header], *body, *notes]
        else:
            rows += [[*header], *body, [], [table.title], *notes]
    rows.append([])
    rows += [[block] for block in report.blocks if isinstance(block, str)]
    return _text(rows)


def table_as_csv(table: Table) -> str:
    """Return a table's header and rows as CSV, without its title and notes."""
    header, body = table.flat()
    return _text([[*header], *body])


def _text(rows: list[list[Value]]) -> str:
    width, text = max(map(len, rows)), io.StringIO()
    csv.writer(text).writerows(
        [*map(_escape_formula, row), *[""] * (width - len(row))] for row in rows
    )
    return text.getvalue()


def as_json(report: Report) -> dict[str, Any]:
    """Return the report's tables and paragraphs as JSON-compatible data, without pictures."""
    tables = [_json_table(block) for block in report.blocks if isinstance(block, Table)]
    return {"tables": tables, "text": [b for b in report.blocks if isinstance(b, str)]}


def _json_table(table: Table) -> dict[str, Any]:
    header, rows = table.flat()
    return {
        "kind": table.kind,
        "title": table.title,
        "columns": header,
        "rows": rows,
        "notes": table.notes,
    }


def _escape_formula(value: Value) -> Value:
    """Prefix text with an apostrophe if a spreadsheet would evaluate it as a formula."""
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return f"'{value}"
    return value
