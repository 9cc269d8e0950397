"""CSV and TSV as spreadsheets and scripts write them. Every cell stays text."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from trialtree import InputError

DELIMITERS = ",;\t|"
HEADER_WITHIN = 30
"""Lines, as a title may stand above the header."""

_QUOTED = re.compile(r'"[^"]*(?:""[^"]*)*"')


def rows(
    path: Path, text: str, columns: Sequence[str], remarks: list[str]
) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line and its named cells. `remarks` is told of all that is passed over."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    lines = io.StringIO(text)
    start, mark, header = _header(path, lines, columns, remarks)
    places = [position(name, header, f"{path}, line {start}") or 0 for name in columns]
    blank = repeated = wrapped = 0
    names = [key(name) for name in columns]
    for first, last, row in _cells(path, lines, start, mark, len(header)):
        if not any(cell.strip() for cell in row):
            blank += 1
            continue
        if len(row) != len(header):
            raise InputError(
                f"{path}, line {first}: {len(row)} fields, where the header has {len(header)}. "
                f"Text that holds {mark!r} or a line break needs double quotes around it."
            )
        cells = [row[place] for place in places]
        if all(key(cell) == name for cell, name in zip(cells, names, strict=True)):
            repeated += 1
            continue
        wrapped += last > first
        yield first, cells
    counts = {
        "blank rows skipped": blank,
        "repeated headers skipped": repeated,
        "rows whose quoted text spans lines": wrapped,
    }
    remarks.extend(f"{what}: {count:,}" for what, count in counts.items() if count)


def position(name: str, header: Sequence[str], place: str) -> int | None:
    """Where a column is: under its exact name, or else under one that is spelt like it."""
    found = [index for index, other in enumerate(header) if other == name]
    found = found or [index for index, other in enumerate(header) if key(other) == key(name)]
    if len(found) > 1:
        raise InputError(f"{place}: {len(found)} columns are named {name!r}. Rename all but one.")
    return found[0] if found else None


def key(name: str) -> str:
    """A column's name without what people vary: case, spaces, `_`, `-` and a byte-order mark."""
    return re.sub(r"[\s_\ufeff-]", "", name.casefold())


def _header(
    path: Path, lines: io.StringIO, columns: Sequence[str], remarks: list[str]
) -> tuple[int, str, list[str]]:
    """Read up to the first line that names all the columns: its number, delimiter and cells."""
    wanted = {key(name) for name in columns}
    above: list[str] = []
    for number, line in enumerate(islice(lines, HEADER_WITHIN), 1):
        for mark in DELIMITERS:
            header = next(csv.reader([line], delimiter=mark, skipinitialspace=True))
            if wanted <= set(map(key, header)):
                if above:
                    remarks.append(f"lines skipped above the header: {len(above)}")
                return number, mark, header
        if line.strip():
            above.append(line.strip())
    likeliest = max(above, key=lambda line: sum(name in key(line) for name in wanted), default="")
    raise InputError(
        f"{path}: a header must name the columns {', '.join(columns)}, but none of the first "
        f"{HEADER_WITHIN} lines does. The closest is {likeliest[:120]!r}."
    )


def _cells(
    path: Path, lines: io.StringIO, start: int, mark: str, width: int
) -> Iterator[tuple[int, int, list[str]]]:
    """The rows after the header, each with its first and its last line."""
    body = lines.tell()
    # Scripts write TSV without quoting, and a stray quote in one must not swallow later rows.
    plain = mark == "\t" and all(line.count(mark) == width - 1 for line in lines if line.strip())
    lines.seek(body)
    if plain:
        for number, line in enumerate(lines, start + 1):
            yield number, number, [_unquoted(cell) for cell in line.rstrip("\n").split(mark)]
        return
    reader = csv.reader(lines, delimiter=mark, skipinitialspace=True, strict=True)
    first = start + 1
    try:
        for row in reader:
            yield first, start + reader.line_num, row
            first = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {first}: {error}. Quoted text must end in a quote just before the "
            'next field, and a quote within it is written twice, as "".'
        ) from None


def _unquoted(cell: str) -> str:
    return cell.strip()[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell.strip()) else cell
