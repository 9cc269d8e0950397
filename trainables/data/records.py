"""The named columns of a user's file, as text. Its content tells its format, not its name."""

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

MOST_BYTES = 128 << 20
"""Of a file, uncompressed, and of the files of a Hub data set's split, as they are stored."""
MOST_ROWS = 500_000
"""Of a split."""

_FOREIGN = {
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
    place: str
    """Within the file, such as `line 7`."""
    values: list[Any]
    """One for each column, as the format holds it. JSON's numbers are text."""
    question: str | None = None
    """Only in SQuAD-style files, whose values are the context and the answers."""


class Absent(NamedTuple):
    """Stands for the value of a key that a row lacks."""

    message: str


class _Object(dict[str, Any]):
    """A JSON object that remembers its keys as they were written, repeats included."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.written = [key for key, _ in pairs]


def read(
    path: Path, columns: Sequence[str], encoding: str | None, remarks: list[str]
) -> tuple[str, Iterator[Record]]:
    """The sha256 of the uncompressed file, and its rows. `remarks` is told what is passed over."""
    data = _content(path)
    digest = hashlib.sha256(data).hexdigest()
    if data.startswith(b"PAR1"):
        return digest, _parquet(path, data, columns)
    text = formats.decoded(
        data, path, encoding, ", or give the task its encoding, such as `encoding: cp1252`"
    ).rstrip("\x1a")
    start = _skip(text, 0)
    if start == len(text):
        raise InputError(f"{path} is empty.")
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    if _JSON.match(text, start) or {".json", ".jsonl", ".ndjson"} & suffixes:
        return digest, _json(path, text, columns, remarks)
    rows = delimited.rows(path, text, columns, remarks)
    return digest, (Record(f"line {line}", list(cells)) for line, cells in rows)


def check_size(what: object, size: int = 0, rows: int = 0) -> None:
    if size > MOST_BYTES or rows > MOST_ROWS:
        raise InputError(
            f"{what} is too large: the limit is {MOST_BYTES >> 20} MiB, uncompressed, and "
            f"{MOST_ROWS:,} rows. Give a sample of it."
        )


def _content(path: Path) -> bytes:
    try:
        check_size(path, path.stat().st_size)
        data = path.read_bytes()
        if data.startswith(b"\x1f\x8b"):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MOST_BYTES + 1)
            check_size(path, len(data))
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {error}.") from None
    for start, kind in _FOREIGN.items():
        if data.startswith(start):
            raise InputError(f"{path} is {kind}. Give CSV, TSV, JSON or Parquet, gzipped or not.")
    return data


def _json(path: Path, text: str, columns: Sequence[str], remarks: list[str]) -> Iterator[Record]:
    """JSON Lines, a list of objects, or a SQuAD-style file."""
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
    """One JSON value after another, each with its first line."""
    decoder = json.JSONDecoder(
        object_pairs_hook=_Object,
        parse_int=str,
        parse_float=str,
        parse_constant=lambda word: None if word == "NaN" else word,
    )
    line, end, blank = 1, 0, 0
    while (start := _skip(text, end)) < len(text):
        breaks = text.count("\n", end, start)
        line, blank = line + breaks, blank + max(0, breaks - bool(end))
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


def _skip(text: str, start: int) -> int:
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
    if not isinstance(row, dict):
        raise InputError(f"{where}: expected an object with the key {column!r}.")
    field = _field(column, row.written if isinstance(row, _Object) else list(row), where)
    if isinstance(field, Absent):
        return field
    name, rest = field
    return _value(row[name], rest, where) if rest and row[name] is not None else row[name]


def _field(column: str, names: Sequence[str], where: str) -> tuple[str, str] | Absent:
    """The name that `column` stands for, and what is left of it if it is like `answers.text`."""
    outer, _, inner = column.partition(".")
    for name, rest in ((column, ""), (outer, inner)):
        if (found := delimited.position(name, names, where)) is not None:
            return names[found], rest
    return Absent(f"{where}: no column {column!r}. There are: {', '.join(names[:20])}.")
