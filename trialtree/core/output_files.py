"""Writes a command's output to paths that the user gives, without replacing a file of theirs.

The hash of each file that is written is remembered, so an unedited earlier output can be replaced.
"""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from trialtree.errors import InputError


def write(files: Mapping[Path, bytes], force: bool, advice: str) -> None:
    """Write the files, or raise `InputError` with `advice` if any would replace the user's own."""
    try:
        for path, data in files.items():
            old = path.read_bytes() if path.is_file() and not force else b""
            if old not in (b"", data) and not os.path.exists(_receipt(old)):
                raise InputError(
                    f"{path} exists, and trialtree did not write it or it has been edited since. "
                    + advice
                )
        for path, data in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
            receipt = _receipt(data)
            with suppress(OSError):  # The cache may be read-only.
                receipt.parent.mkdir(parents=True, exist_ok=True)
                receipt.touch()
    except OSError as error:
        raise InputError(f"can't write {error.filename or path}: {error.strerror}.") from error


def _receipt(data: bytes) -> Path:
    # Git may change line endings, which is no edit.
    digest = hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(cache, "trialtree", "written", digest)
