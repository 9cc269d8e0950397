"""Reading a user's file of one item a line, as editors save it."""

import codecs
import re
from pathlib import Path

from trialtree.core.errors import InputError


def read_lines(path: Path) -> list[str]:
    """Every line, blank ones too: a blank line is an empty prediction."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}.") from error
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text. Save it as UTF-8.") from error
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    # str.splitlines would also break at characters that a model may write within a line.
    lines = re.split(r"\r\n|\n", text) if "\n" in text else text.split("\r")
    return lines if lines[-1] else lines[:-1]
