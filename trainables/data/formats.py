"""Text, CSV and JSON files as people save them, with errors that name the file and the place."""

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


_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def text(path: Path) -> str:
    with open_bytes(path) as stream:
        return decoded(stream.read(), path)


def decoded(data: bytes, path: Path, fallback: str | None = None, advice: str = "") -> str:
    """The text, without a byte-order mark and with every line ending in `\\n`.

    `fallback` is the encoding of data that has no such mark and isn't UTF-8. None is guessed:
    nearly any bytes are valid in each of Windows' encodings.
    """
    marked = [name for mark, name in _MARKS.items() if data.startswith(mark)]
    for encoding in marked[:1] or filter(None, ["utf-8", fallback]):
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
    """The named columns of each row that isn't blank. None of them may be empty."""
    for line, cells in delimited.rows(path, text(path), columns, remarks=[]):
        for name, cell in zip(columns, cells, strict=True):
            if not cell.strip():
                raise InputError(f"{path}, line {line}: {name} is empty.")
        yield cells


def json_value(path: Path) -> Any:
    return _parsed(text(path), path, 1)


def shaped(value: Any, shape: type[T], place: str) -> T:
    return _checked(TypeAdapter(shape), value, place)


def json_lines(path: Path, shape: type[T]) -> Iterator[tuple[str, T]]:
    """Each line that isn't blank, checked against `shape`, with its place for error messages."""
    adapter = TypeAdapter(shape)
    # Not splitlines(), which also cuts at separators that a JSON string may hold.
    for number, line in enumerate(text(path).split("\n"), 1):
        if line.strip():
            place = f"{path}, line {number}"
            yield place, _checked(adapter, _parsed(line, path, number), place)


def json_list(path: Path, shape: type[T]) -> Iterator[T]:
    """The items of a JSON list, checked against `shape`. Lines of `#` comments may precede it."""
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
        fault = error.errors()[0]
        field = f", field {'.'.join(map(str, fault['loc']))}" if fault["loc"] else ""
        # Pydantic's wording for this one names a class of ours.
        cause = "expected a JSON object" if fault["type"] == "model_type" else fault["msg"]
        raise InputError(f"{place}{field}: {cause}.") from None
