"""Readers for text, CSV and JSON files, whose errors name the file and the line or item."""

import codecs
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from trainables.data import delimited
from trainables.data.files import open_bytes
from trialtree import InputError

T = TypeVar("T")


_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def text(path: Path) -> str:
    """Return the decoded text of a file, which may be gzipped."""
    with open_bytes(path) as stream:
        return decoded(stream.read(), path)


def decoded(data: bytes, path: Path, fallback: str | None = None, advice: str = "") -> str:
    """Decode `data`, drop any byte-order mark, and convert all line endings to `\\n`.

    `fallback` is the encoding to use for data that has no byte-order mark and is not UTF-8. An
    encoding is never guessed, because almost any bytes are valid in each Windows encoding.
    `advice` is appended to the error message.
    """
    marked = [name for mark, name in _BYTE_ORDER_MARKS.items() if data.startswith(mark)]
    if marked:
        encodings = [marked[0]]
    elif fallback:
        encodings = ["utf-8", fallback]
    else:
        encodings = ["utf-8"]
    for encoding in encodings:
        try:
            content = data.decode(encoding)
        except UnicodeDecodeError as error:
            before = error.object[: error.start].decode(error.encoding, "replace")
            cause = f"not {encoding.removesuffix('-sig').upper()} text"
        else:
            if "\0" not in content:
                return content.replace("\r\n", "\n").replace("\r", "\n")
            before, cause = content.partition("\0")[0], "a NUL character, as in UTF-16 or binary"
    line = len(re.split(r"\r\n?|\n", before))
    raise InputError(f"{path}, line {line}: {cause}. Save the file as UTF-8{advice}.")


def csv_rows(path: Path, columns: Sequence[str]) -> Iterator[list[str]]:
    """Yield the given columns of each non-blank row. An empty cell among them is an error."""
    for line, cells in delimited.rows(path, text(path), columns, remarks=[]):
        for name, cell in zip(columns, cells, strict=True):
            if not cell.strip():
                raise InputError(f"{path}, line {line}: {name} is empty.")
        yield cells


def json_value(path: Path) -> Any:
    """Parse a file that contains one JSON value."""
    return _parsed(text(path), path, 1)


def shaped(value: Any, shape: type[T], place: str) -> T:
    """Validate `value` as the type `shape` and return the result. Errors start with `place`."""
    return _checked(TypeAdapter(shape), value, place)


def json_lines(path: Path, shape: type[T]) -> Iterator[tuple[str, T]]:
    """Yield the location and value of each non-blank line, validated as the type `shape`."""
    adapter = TypeAdapter(shape)
    # Avoid splitlines(), which also splits at separators that a JSON string may contain.
    for number, line in enumerate(text(path).split("\n"), 1):
        if line.strip():
            place = f"{path}, line {number}"
            yield place, _checked(adapter, _parsed(line, path, number), place)


def json_list(path: Path, shape: type[T]) -> Iterator[T]:
    """Yield the items of a JSON list, validated as `shape`. `#` comment lines may precede it."""
    content = text(path)
    banner = re.match(r"(?:\s*#.*)*", content)
    start = banner.end() if banner else 0
    items = _parsed(content[start:], path, content.count("\n", 0, start) + 1)
    if not isinstance(items, list):
        raise InputError(f"{path}: expected a JSON list.")
    adapter = TypeAdapter(shape)
    for number, item in enumerate(items, 1):
        yield _checked(adapter, item, f"{path}, item {number}")


def _parsed(content: str, path: Path, first_line: int) -> Any:
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"{path}, line {line}: not valid JSON ({error.msg}).") from None


def _checked(adapter: TypeAdapter[T], value: Any, place: str) -> T:
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        first_error = error.errors()[0]
        location = first_error["loc"]
        field = f", field {'.'.join(map(str, location))}" if location else ""
        cause = first_error["msg"]
        if first_error["type"] == "model_type":
            # Pydantic's message for this error names one of our private classes.
            cause = "expected a JSON object"
        raise InputError(f"{place}{field}: {cause}.") from None
