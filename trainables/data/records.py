"""Reading named columns from a user's file, whose format is detected from its content."""

import gzip
import hashlib
import io
import json
import re
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from trainables.data import delimited, formats, squad
from trialtree import InputError

MAX_BYTES = 128 << 20
"""The size limit for an uncompressed file, and for all stored files of a Hub split together."""
MAX_ROWS = 500_000
"""The maximum number of rows in a split."""

_UNSUPPORTED_FORMATS = {
    b"PK\x03\x04": "an Excel workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"ARROW1": "an Arrow file",
    b"\xff\xff\xff\xff": "an Arrow file",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"version https://git-lfs": "a Git LFS pointer",
}
_JSON = re.compile(r'(?:\[\s*)?\{\s*["\'}]|\[\s*\]')
_SPACE = re.compile(r"[\s\ufeff]*")


class Record(NamedTuple):
    """One row of a user's file, before its values are converted to text."""

    place: str
    """The row's location in the file, such as `line 7`."""
    values: list[Any]
    """The value of each requested column, as the format stores it. JSON numbers are text."""
    question: str | None = None
    """The question, in SQuAD-style files only. `values` is then the context and the answers."""


class Absent(NamedTuple):
    """A placeholder for the value of a missing column, with the error message to report."""

    message: str


class _Object(dict[str, Any]):
    """A JSON object that also lists its keys as they were written, including duplicates."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.written = [key for key, _ in pairs]


def read(
    path: Path, columns: Sequence[str], encoding: str | None, remarks: list[str]
) -> tuple[str, Iterator[Record]]:
    """Return the SHA-256 of the uncompressed file, and an iterator over its rows.

    Counts of skipped lines are appended to `remarks` as the iterator is consumed.
    """
    data = _content(path)
    digest = hashlib.sha256(data).hexdigest()
    if data.startswith(b"PAR1"):
        return digest, _parquet(path, data, columns)
    text = formats.decoded(
        data, path, encoding, ", or set the task's encoding, such as `encoding: cp1252`"
    ).rstrip("\x1a")
    start = _skip_space(text, 0)
    if start == len(text):
        raise InputError(f"{path} is empty.")
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    if _JSON.match(text, start) or {".json", ".jsonl", ".ndjson"} & suffixes:
        return digest, _json(path, text, columns, remarks)
    rows = delimited.rows(path, text, columns, remarks)
    return digest, (Record(f"line {line}", list(cells)) for line, cells in rows)


def check_size(what: object, size: int = 0, rows: int = 0) -> None:
    """Raise `InputError`, naming `what`, if the size in bytes or the row count is too large."""
    if size > MAX_BYTES or rows > MAX_ROWS:
        raise InputError(
            f"{what} is too large: the limit is {MAX_BYTES >> 20} MiB, uncompressed, and "
            f"{MAX_ROWS:,} rows. Use a smaller sample of it."
        )


def _content(path: Path) -> bytes:
    """Return a file's uncompressed bytes. Refuse oversized files and unsupported formats."""
    try:
        check_size(path, path.stat().st_size)
        data = path.read_bytes()
        if data.startswith(b"\x1f\x8b"):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
            check_size(path, len(data))
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {error}.") from None
    for start, kind in _UNSUPPORTED_FORMATS.items():
        if data.startswith(start):
            raise InputError(f"{path} is {kind}. Use CSV, TSV, JSON or Parquet, gzipped or not.")
    return data


def _json(path: Path, text: str, columns: Sequence[str], remarks: list[str]) -> Iterator[Record]:
    """Yield the rows of a JSON Lines file, a JSON list of objects, or a SQuAD-style file."""
    for line, value in _values(path, text, remarks):
        if _is_squad(value):
            for number, row in enumerate(squad.questions(value, path), 1):
                yield Record(f"question {number}", [row.context, row.answers], row.question)
        elif isinstance(value, list):
            for number, item in enumerate(value, 1):
                yield _record(path, f"item {number}", item, columns)
        else:
            yield _record(path, f"line {line}", value, columns)


def _values(path: Path, text: str, remarks: list[str]) -> Iterator[tuple[int, Any]]:
    """Yield the first line number and the value of each top-level JSON value in `text`."""
    decoder = json.JSONDecoder(
        object_pairs_hook=_Object,
        parse_int=str,
        parse_float=str,
        parse_constant=lambda word: None if word == "NaN" else word,
    )
    line, end, blank = 1, 0, 0
    while (start := _skip_space(text, end)) < len(text):
        breaks = text.count("\n", end, start)
        line += breaks
        # After a value, the first line break only ends that value's line.
        blank += max(0, breaks - 1) if end else breaks
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            lines = f"line {line}" if error.lineno == line else f"lines {line} to {error.lineno}"
            raise InputError(f"{path}, {lines}: not valid JSON ({error.msg}).") from None
        except RecursionError:
            raise InputError(f"{path}, line {line}: the JSON is nested too deeply.") from None
        yield line, value
        line += text.count("\n", start, end)
    if blank:
        remarks.append(f"blank rows skipped: {blank:,}")


def _skip_space(text: str, start: int) -> int:
    space = _SPACE.match(text, start)
    return space.end() if space else start


def _is_squad(value: Any) -> bool:
    articles = value.get("data") if isinstance(value, dict) else None
    return isinstance(articles, list) and any(
        isinstance(article, dict) and "paragraphs" in article for article in articles
    )


def _parquet(path: Path, data: bytes, columns: Sequence[str]) -> Iterator[Record]:
    import pyarrow
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(io.BytesIO(data))
        check_size(path, rows=table.metadata.num_rows)
        names, size, number = table.schema_arrow.names, 0, 0
        fields = [_field(name, names, str(path)) for name in columns]
        if absent := [field for field in fields if isinstance(field, Absent)]:
            raise InputError(absent[0].message)
        wanted = list(dict.fromkeys(field[0] for field in fields))
        for batch in table.iter_batches(batch_size=256, columns=wanted):
            size += batch.nbytes
            check_size(path, size)
            for row in batch.to_pylist():
                number += 1
                yield _record(path, f"row {number}", row, columns)
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{path}: not a readable Parquet file ({error}).") from None


def _record(path: Path, place: str, row: Any, columns: Sequence[str]) -> Record:
    return Record(place, [_value(row, column, f"{path}, {place}") for column in columns])


def _value(row: Any, column: str, where: str) -> Any:
    """Return a row's value for `column`, which may be a dotted path such as `answers.text`."""
    if not isinstance(row, dict):
        raise InputError(f"{where}: expected an object with the key {column!r}.")
    field = _field(column, row.written if isinstance(row, _Object) else list(row), where)
    if isinstance(field, Absent):
        return field
    name, rest = field
    if rest and row[name] is not None:
        return _value(row[name], rest, where)
    return row[name]


def _field(column: str, names: Sequence[str], where: str) -> tuple[str, str] | Absent:
    """Return the name that `column` matches, and the rest of a dotted path like `answers.text`."""
    outer, _, inner = column.partition(".")
    for name, rest in ((column, ""), (outer, inner)):
        if (found := delimited.position(name, names, where)) is not None:
            return names[found], rest
    return Absent(f"{where}: no column {column!r}. There are: {', '.join(names[:20])}.")
