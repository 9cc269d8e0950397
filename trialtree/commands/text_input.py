"""Reading a text file with one item per line, whichever editor saved it."""

import re
from pathlib import Path

from trialtree.core.text import decode_text
from trialtree.errors import InputError


def read_lines(path: Path) -> list[str]:
    """Return the lines of a text file, without their line endings.

    Blank lines are kept, because a blank line is an empty prediction.
    """
    try:
        text = decode_text(path.read_bytes(), path)
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}.") from error
    # str.splitlines would also break at characters that a model may write within a line.
    lines = re.split(r"\r\n|\n", text) if "\n" in text else text.split("\r")
    return lines if lines[-1] else lines[:-1]
