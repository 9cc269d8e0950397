"""A reader for CSV and TSV files as spreadsheets and scripts write them. Every cell stays text."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from trialtree import InputError

DELIMITERS = ",;\t|"
MAX_HEADER_LINE = 30
"""The last line on which the header may be. A title may come before it."""

_QUOTED = re.compile(r'"[^"]*(?:""[^"]*)*"')


def rows(
    path: Path, text: str, columns: Sequence[str], remarks: list[str]
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's first line number and its cells in the given columns.

    Blank rows, repeated headers and lines above the header are skipped. Their counts, and the
    count of rows that span several lines, are appended to `remarks`.
    """
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    lines = io.StringIO(text)
    start, delimiter, header = _find_header(path, lines, columns, remarks)
    positions = [position(name, header, f"{path}, line {start}") or 0 for name in columns]
    blank = repeated = multiline = 0
    names = [key(name) for name in columns]
    for first, last, row in _body_rows(path, lines, start, delimiter, len(header)):
        if not any(cell.strip() for cell in row):
            blank += 1
            continue
        if len(row) != len(header):
            raise InputError(
                f"{path}, line {first}: {len(row)} fields, where the header has {len(header)}. "
                f"Put double quotes around text that contains {delimiter!r} or a line break."
            )
        cells = [row[index] for index in positions]
        if all(key(cell) == name for cell, name in zip(cells, names, strict=True)):
            repeated += 1
            continue
        multiline += last > first
        yield first, cells
    counts = {
        "blank rows skipped": blank,
        "repeated headers skipped": repeated,
        "rows whose quoted text spans lines": multiline,
    }
    remarks.extend(f"{what}: {count:,}" for what, count in counts.items() if count)


def position(name: str, header: Sequence[str], place: str) -> int | None:
    """Return the index of the column `name` in `header`, or `None` if there is no such column.

    An exact match is preferred to one that is equal under `key`. Several matches are an error.
    """
    found = [index for index, other in enumerate(header) if other == name]
    found = found or [index for index, other in enumerate(header) if key(other) == key(name)]
    if len(found) > 1:
        raise InputError(f"{place}: {len(found)} columns are named {name!r}. Rename all but one.")
    return found[0] if found else None


def key(name: str) -> str:
    """Normalise a column name: fold its case and drop spaces, `_`, `-` and byte-order marks."""
    return re.sub(r"[\s_\ufeff-]", "", name.casefold())


def _find_header(
    path: Path, lines: io.StringIO, columns: Sequence[str], remarks: list[str]
) -> tuple[int, str, list[str]]:
    """Read up to the first line that names all columns. Return its number, delimiter and cells."""
    wanted = {key(name) for name in columns}
    above: list[str] = []
    for number, line in enumerate(islice(lines, MAX_HEADER_LINE), 1):
        for delimiter in DELIMITERS:
            header = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            if wanted <= set(map(key, header)):
                if above:
                    remarks.append(f"lines skipped above the header: {len(above)}")
                return number, delimiter, header
        if line.strip():
            above.append(line.strip())
    closest = max(above, key=lambda line: sum(name in key(line) for name in wanted), default="")
    raise InputError(
        f"{path}: a header must name the columns {', '.join(columns)}, but none of the first "
        f"{MAX_HEADER_LINE} lines does. The closest is {closest[:120]!r}."
    )


def _body_rows(
    path: Path, lines: io.StringIO, start: int, delimiter: str, width: int
) -> Iterator[tuple[int, int, list[str]]]:
    """Yield the first line number, last line number and cells of each row after the header."""
    body = lines.tell()
    # Scripts write TSV without quoting, and a stray quote in one must not swallow later rows.
    plain_tsv = delimiter == "\t" and all(
        line.count(delimiter) == width - 1 for line in lines if line.strip()
    )
    lines.seek(body)
    if plain_tsv:
        for number, line in enumerate(lines, start + 1):
            cells = line.rstrip("\n").split(delimiter)
            yield number, number, [_unquoted(cell) for cell in cells]
        return
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    first = start + 1
    try:
        for row in reader:
            yield first, start + reader.line_num, row
            first = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {first}: {error}. Quoted text must end in a quote just before the "
            'next field, and a quote inside it must be doubled, as "".'
        ) from None


def _unquoted(cell: str) -> str:
    return cell.strip()[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell.strip()) else cell
