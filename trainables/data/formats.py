"""Text, CSV and JSON files as people save them, with errors that name the file and the place."""

import codecs
import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from trainables.data.files import open_bytes
from trialtree import InputError

T = TypeVar("T")


def text(path: Path) -> str:
    """The file's text, without a byte-order mark and with every line ending in `\\n`."""
    with open_bytes(path) as stream:
        data = stream.read()
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        decoded = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8. Save the file as UTF-8.") from None
    return decoded.replace("\r\n", "\n").replace("\r", "\n")


def csv_rows(path: Path, columns: Sequence[str]) -> Iterator[list[str]]:
    """The named columns of each row that isn't blank. Every cell stays text."""
    content = text(path)
    first = content.lstrip().partition("\n")[0]
    mark = max(",;\t", key=first.count)
    reader = csv.reader(io.StringIO(content), delimiter=mark, skipinitialspace=True, strict=True)
    rows = (row for row in reader if any(cell.strip() for cell in row))
    try:
        header = [name.strip().lower() for name in next(rows, [])]
        if any(header.count(name) != 1 for name in columns):
            raise InputError(
                f"{path}: the header must name the columns {', '.join(columns)} once each, "
                f"but is {first[:80]!r}."
            )
        for row in rows:
            if len(row) != len(header):
                raise csv.Error(f"{len(row)} fields, where the header has {len(header)}")
            cells = [row[header.index(name)] for name in columns]
            for name, cell in zip(columns, cells, strict=True):
                if not cell.strip():
                    raise csv.Error(f"{name} is empty")
            yield cells
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}.") from None


def json_lines(path: Path, shape: type[T]) -> Iterator[tuple[str, T]]:
    """Each line that isn't blank, checked against `shape`, with its place for error messages."""
    adapter = TypeAdapter(shape)
    # Not splitlines(), which also cuts at separators that a JSON string may hold.
    for number, line in enumerate(text(path).split("\n"), 1):
        if line.strip():
            place = f"{path}, line {number}"
            yield place, _checked(adapter, _decoded(line, path, number), place)


def json_list(path: Path, shape: type[T]) -> Iterator[T]:
    """The items of a JSON list, checked against `shape`. Lines of `#` comments may precede it."""
    content = text(path)
    banner = re.match(r"(?:\s*#.*)*", content)
    start = banner.end() if banner else 0
    items = _decoded(content[start:], path, content.count("\n", 0, start) + 1)
    if not isinstance(items, list):
        raise InputError(f"{path}: expected a JSON list.")
    adapter = TypeAdapter(shape)
    for number, item in enumerate(items, 1):
        yield _checked(adapter, item, f"{path}, item {number}")


def _decoded(content: str, path: Path, first_line: int) -> Any:
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"{path}, line {line}: not valid JSON ({error.msg}).") from None


def _checked(adapter: TypeAdapter[T], value: Any, place: str) -> T:
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        fault = error.errors()[0]
        field = f", field {'.'.join(map(str, fault['loc']))}" if fault["loc"] else ""
        # Pydantic's wording for this one names a class of ours.
        cause = "expected a JSON object" if fault["type"] == "model_type" else fault["msg"]
        raise InputError(f"{place}{field}: {cause}.") from None
