"""Finding columns in a table, by the names in its header or by their numbers."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from trainables.data.declaration import Column
from trialtree import InputError

MAX_HEADER_LINE = 30
"""The last line on which the header may be. A title may come before it."""

DEFAULT_COLUMNS = ("input", "target")
"""The columns of a task that names none."""
RATINGS = ("label", "ktotag")
"""The keys with which TRL and LLaMA-Factory say whether a reply is a good one."""
ALPACA_COLUMNS = ("instruction", "output", "input", "system", "history", *RATINGS)
"""The columns of an Alpaca record, of which the first two are required."""

Row = tuple[str, dict[str, str]]
"""A row's location, such as `line 7`, and its cell in each column that is read."""


def key(name: str) -> str:
    """Normalise a column name: fold its case and drop spaces, `_`, `-` and byte-order marks."""
    return re.sub(r"[\s_\ufeff-]", "", name.casefold())


def position(name: str, header: Sequence[str], place: str) -> int | None:
    """Return the index of the column `name` in `header`, or `None` if there is no such column.

    An exact match is preferred to one that is equal under `key`. Several matches are an error.
    """
    found = [index for index, other in enumerate(header) if other == name]
    found = found or [index for index, other in enumerate(header) if key(other) == key(name)]
    if len(found) > 1:
        raise InputError(f"{place}: {len(found)} columns are named {name!r}. Rename all but one.")
    return found[0] if found else None


def highest_number(columns: Sequence[Column]) -> int:
    """Return the highest column number, or 0 if the columns are given by name."""
    return max((column for column in columns if isinstance(column, int)), default=0)


def is_blank(row: Sequence[str]) -> bool:
    """Return whether a row has nothing but white space."""
    return not any(cell.strip() for cell in row)


def names_to_read(columns: Sequence[Column], header: Sequence[str]) -> list[str]:
    """Return the columns to read under `header`, or none if it is not the task's header.

    For a task that names no columns, the header may also be that of Alpaca records.
    """
    keys, names = set(map(key, header)), [str(column) for column in columns]
    if keys.issuperset(map(key, names)):
        return names
    if tuple(columns) == DEFAULT_COLUMNS and keys.issuperset(ALPACA_COLUMNS[:2]):
        return [name for name in ALPACA_COLUMNS if name in keys]
    return []


def no_header(path: Path, columns: Sequence[Column], lines: Sequence[str]) -> InputError:
    """Return the error for a table in which none of the leading `lines` is the header."""
    names = [str(column) for column in columns]
    closest = max(lines, key=lambda line: sum(key(n) in key(line) for n in names), default="")
    return InputError(
        f"{path}: a header must name the columns {', '.join(names)}, but none of the first "
        f"{MAX_HEADER_LINE} lines does. The closest is {closest[:120]!r}. Set `input` and "
        "`target` to the columns' names, or to their numbers if there is no header. Give "
        "parallel text files as `{source: FILE, target: FILE}`."
    )


def positions(
    header: Sequence[str] | None, place: str, columns: Sequence[Column]
) -> dict[str, int]:
    """Return the index of each column to read. Without a header, the columns are numbers."""
    if header is None:
        return {str(column): int(column) - 1 for column in columns}
    return {name: position(name, header, place) or 0 for name in names_to_read(columns, header)}


def select(
    body: Iterable[tuple[str, list[str]]],
    header: Sequence[str] | None,
    header_place: str,
    columns: Sequence[Column],
    remarks: list[str],
) -> Iterator[Row]:
    """Yield the wanted cells of each row, and count blank rows and repeated headers in `remarks`.

    Without a header, a remark shows the first row, so that a header read as data is noticed.
    """
    indices = positions(header, header_place, columns)
    keys = [key(name) for name in indices]
    blank = repeated = kept = 0
    for place, row in body:
        if is_blank(row):
            blank += 1
            continue
        cells = {name: row[index] for name, index in indices.items()}
        if header and all(key(a) == b for a, b in zip(cells.values(), keys, strict=True)):
            repeated += 1
            continue
        if not (header or kept):
            shown = ", ".join(repr(cell[:40]) for cell in row[:6])
            remarks.append(f"there is no header, so {place} is an example: {shown}")
        kept += 1
        yield place, cells
    counts = {"blank rows skipped": blank, "repeated headers skipped": repeated}
    remarks.extend(f"{what}: {count:,}" for what, count in counts.items() if count)
