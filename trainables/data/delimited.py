"""A reader for CSV and TSV files as spreadsheets and scripts write them. Every cell stays text."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import filterfalse
from pathlib import Path

from trainables.data import tables
from trainables.data.declaration import Column
from trialtree import InputError

DELIMITERS = ",;\t|"

_QUOTED = re.compile(r'"[^"]*(?:""[^"]*)*"')
_SEPARATOR_LINE = re.compile(f"sep=([{DELIMITERS}])\n")
"""Excel's way to state a file's delimiter, on its first line."""

_Row = tuple[int, list[str]]
"""A row's first line number and its cells."""


def rows(
    path: Path, text: str, columns: Sequence[Column], remarks: list[str]
) -> Iterator[tables.Row]:
    """Yield each row's location and its cells in the given columns.

    Blank rows, repeated headers and lines above the header are skipped. Their counts, and the
    count of rows that span several lines, are appended to `remarks`.
    """
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    lines, header, place = io.StringIO(text).readlines(), None, str(path)
    if least := tables.highest_number(columns):
        start, delimiter = _without_header(path, lines, least)
    else:
        start, delimiter, header = _find_header(path, lines, columns, remarks)
        place = f"{path}, line {start}"
    multiline = 0

    def located() -> Iterator[tuple[str, list[str]]]:
        nonlocal multiline
        for number, row in _split(path, lines, start, delimiter, len(header or ())):
            multiline += any("\n" in cell for cell in row)
            yield f"line {number}", row

    yield from tables.select(located(), header, place, columns, remarks)
    if multiline:
        remarks.append(f"rows whose quoted text spans lines: {multiline:,}")


def _find_header(
    path: Path, lines: list[str], columns: Sequence[Column], remarks: list[str]
) -> tuple[int, str, list[str]]:
    """Return the number, delimiter and cells of the first line that names all columns."""
    above: list[str] = []
    for number, line in enumerate(lines[: tables.MAX_HEADER_LINE], 1):
        for delimiter in DELIMITERS:
            header = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            if tables.names_to_read(columns, header):
                if above:
                    remarks.append(f"lines skipped above the header: {len(above)}")
                return number, delimiter, header
        if line.strip():
            above.append(line.strip())
    raise tables.no_header(path, columns, above)


def _without_header(path: Path, lines: list[str], least: int) -> tuple[int, str]:
    """Return the lines to skip and the delimiter, for a file with at least `least` columns.

    The delimiter is a tab if that splits the first row. Otherwise it is the only one that gives
    all rows the same number of fields.
    """
    stated = _SEPARATOR_LINE.match("".join(lines[:1]))
    start, is_tsv = int(bool(stated)), ".tsv" in "".join(path.suffixes[-2:]).lower()
    fitting, failure = [], None
    for delimiter in stated[1] if stated else "\t" if is_tsv else "\t,;|":
        body = (row for _, row in _split(path, lines, start, delimiter, 0))
        try:
            if len(next(filterfalse(tables.is_blank, body), ())) < least:
                continue
            if delimiter == "\t":
                return start, delimiter
            deque(body, maxlen=0)
            fitting.append(delimiter)
        except InputError as error:
            failure = failure or error
    if len(fitting) == 1:
        return start, fitting[0]
    if fitting:
        raise InputError(
            f"{path}: the columns could be separated by {' or '.join(map(repr, fitting))}. Say "
            f"which in a first line, such as `sep={fitting[-1]}`."
        )
    first_row = next(filter(str.strip, lines[start:]), "").strip()
    raise failure or InputError(
        f"{path}: its first row, {first_row[:120]!r}, has no column {least}. With column "
        "numbers, a file must have no title, and "
        f"{'tabs' if is_tsv else 'tabs, commas, semicolons or bars'} between its columns."
    )


def _split(path: Path, lines: list[str], start: int, delimiter: str, width: int) -> Iterator[_Row]:
    """Yield the rows after line `start`, which must be blank or have `width` fields.

    If `width` is 0, the first row sets it.
    """
    model, body, first = "the header" if width else "the first row", lines[start:], start + 1
    # Scripts write TSV without quoting, and a stray quote in one must not swallow later rows.
    widths = {line.count("\t") + 1 for line in body if delimiter == "\t" and line.strip()}
    is_plain = widths == {width} if width else len(widths) == 1
    quotechar = None if is_plain else '"'
    reader = csv.reader(
        body, delimiter=delimiter, quotechar=quotechar, skipinitialspace=not is_plain, strict=True
    )
    try:
        for row in reader:
            if not tables.is_blank(row) and len(row) != (width := width or len(row)):
                raise InputError(
                    f"{path}, line {first}: {len(row)} fields, where {model} has {width}. "
                    f"Put double quotes around text that contains {delimiter!r} or a line break."
                )
            yield first, list(map(_unquoted, row)) if is_plain else row
            first = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {first}: {error}. Quoted text must end in a quote just before the "
            'next field, and a quote inside it must be doubled, as "".'
        ) from None


def _unquoted(cell: str) -> str:
    return cell.strip()[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell.strip()) else cell
