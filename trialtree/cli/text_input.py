"""Reading a text file with one item per line, whichever editor saved it."""

import codecs
import re
from pathlib import Path

from trialtree.core.errors import InputError


def read_lines(path: Path) -> list[str]:
    """Return the lines of a UTF-8 or UTF-16 file, without their line endings.

    Blank lines are kept, because a blank line is an empty prediction.
    """
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}.") from error
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text. Save it as UTF-8.") from error
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    # str.splitlines would also break at characters that a model may write within a line.
    lines = re.split(r"\r\n|\n", text) if "\n" in text else text.split("\r")
    return lines if lines[-1] else lines[:-1]
