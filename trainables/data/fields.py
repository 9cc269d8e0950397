"""Picking a task's input and target out of one row of a file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from trainables.data import conversations, tables
from trainables.data.declaration import Column
from trialtree import InputError


class Record(NamedTuple):
    """One row of a user's file, before its values are converted to text."""

    place: str
    """The row's location in the file, such as `line 7`."""
    values: list[Any]
    """The inputs and then the target, as the format stores them. JSON numbers are text."""
    names: tuple[str, ...] = ()
    """The names of the values, if the format and not the task has chosen them."""
    question: str = ""
    """The row's own question or instruction."""
    has_history: bool = False
    """Whether the input is a conversation of several turns."""
    ratings: Mapping[str, Any] = {}
    """The values that may rate a conversation's reply, by their key."""


class Absent(NamedTuple):
    """A placeholder for the value of a missing column, with the error message to report."""

    message: str


class Object(dict[str, Any]):
    """A JSON object that also lists its keys as they were written, including duplicates."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.written = [key for key, _ in pairs]


def of_cells(path: Path, place: str, cells: dict[str, str], columns: Sequence[Column]) -> Record:
    """Return the record of a table's row, whose cells are keyed by the columns that were read."""
    if str(columns[-1]) not in cells:
        return of_row(path, place, cells, columns)
    return Record(place, [cells[str(column)] for column in columns])


def of_row(path: Path, place: str, row: Any, columns: Sequence[Column]) -> Record:
    """Return the record of a JSON value or of a Parquet row."""
    where = f"{path}, {place}"
    if isinstance(row, dict) and (parts := _conversation_keys(columns, _keys(row), where)):
        exchange = conversations.read({part: row[name] for part, name in parts.items()}, where)
        values = [exchange.context, exchange.answer]
        details = (exchange.question, exchange.has_history, exchange.ratings)
        return Record(place, values, exchange.names, *details)
    return Record(place, [_value(row, column, where) for column in columns])


def needed(columns: Sequence[Column], names: Sequence[str], where: str) -> list[str]:
    """Return those of a file's column `names` that `of_row` uses. A missing one is an error."""
    if parts := _conversation_keys(columns, names, where):
        return list(parts.values())
    found = []
    for column in columns:
        field = _field(column, names, where)
        if isinstance(field, Absent):
            raise InputError(field.message)
        found.append(field[0])
    return list(dict.fromkeys(found))


def _conversation_keys(
    columns: Sequence[Column], names: Sequence[str], where: str
) -> dict[str, str]:
    """Map each part of a chat or Alpaca record to its key in `names`.

    The result is empty for any other record, and if the task's own columns apply.
    """
    if tuple(columns) != tables.DEFAULT_COLUMNS or "target" in names:
        return {}
    keys = set(map(tables.key, names))
    if "target" in keys:
        return {}
    return {
        part: names[tables.position(part, names, where) or 0] for part in conversations.parts(keys)
    }


def _keys(row: dict[str, Any]) -> list[str]:
    return row.written if isinstance(row, Object) else list(row)


def _value(row: Any, column: Column, where: str) -> Any:
    """Return a row's value for `column`, which may be a dotted path such as `answers.text`."""
    if isinstance(column, int) and isinstance(row, list):
        return row[column - 1] if column <= len(row) else Absent(f"{where}: no column {column}.")
    if not isinstance(row, dict):
        wanted = "a list" if isinstance(column, int) else f"an object with the key {column!r}"
        raise InputError(f"{where}: expected {wanted}.")
    field = _field(column, _keys(row), where)
    if isinstance(field, Absent):
        return field
    name, rest = field
    if rest and row[name] is not None:
        return _value(row[name], rest, where)
    return row[name]


def _field(column: Column, names: Sequence[str], where: str) -> tuple[str, str] | Absent:
    """Return the name that `column` matches, and the rest of a dotted path like `answers.text`."""
    if isinstance(column, int):
        raise InputError(
            f"{where}: the columns have names, so `input` and `target` can't be numbers. "
            f"There are: {', '.join(map(repr, names[:20]))}."
        )
    outer, _, inner = column.partition(".")
    for name, rest in ((column, ""), (outer, inner)):
        if (found := tables.position(name, names, where)) is not None:
            return names[found], rest
    return Absent(f"{where}: no column {column!r}. There are: {', '.join(names[:20])}.")
