"""Conversion of the bytes of a user's file to text."""

import codecs
import re

from trialtree.errors import InputError

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",  # It starts with UTF-16's mark, so it comes first.
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


def decode_text(data: bytes, source: object, encoding: str = "utf-8") -> str:
    """Return the text of a file's bytes, without its byte-order mark. Line endings are kept.

    UTF-8 and text with a byte-order mark are always read as such, and other text as `encoding`.
    Nothing is guessed. An `InputError` names `source` and the first line that can't be read.

    >>> decode_text("£5".encode("utf-16"), "prices.txt")
    '£5'
    """
    is_utf_8 = b"\0" not in data and data.decode(errors="ignore").encode() == data
    marked = (name for mark, name in _MARKS.items() if data.startswith(mark))
    name = next(marked, "utf-8" if is_utf_8 else encoding)
    try:
        text = data.decode(name)
    except UnicodeDecodeError as error:
        text = data[: error.start].decode(name, "replace") + "\0"
    if "\0" in text:
        line = len(re.split(r"\r\n?|\n", text.partition("\0")[0]))
        raise InputError(f"{source}, line {line}: not {name.upper()} text. Save it as UTF-8.")
    return text.removeprefix("\ufeff")
