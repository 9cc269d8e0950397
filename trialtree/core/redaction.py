"""Redaction that keeps credentials out of logs, parameters, reports and the store."""

import os
import re
from pathlib import Path
from typing import Any

from trialtree.core import credentials
from trialtree.core.errors import InputError

_PASSWORD = r"(://[^:/@\s]*):[^\s]*@"
_OPTION = r"[?&](?:password|passwd|pwd|token)="
MAX_FILE_BYTES = 1_000_000
"""A larger file is data or weights, and is not searched."""
_KEY_FILE = re.compile(
    r"\.?(netrc|pgpass|(\w+[_.-])?(secrets?|credentials|token|api_?keys?)(\.\w+)?)", re.IGNORECASE
)


def is_credential(name: str, value: str) -> bool:
    """Return whether a variable or a setting is a credential, or has one in its value."""
    return credentials.is_named_credential(name, value) or any(credentials.find(value))


def holds_credential(path: str) -> bool:
    """Return whether `path` is a small text file with a credential in it."""
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > MAX_FILE_BYTES:
            return False
        data = Path(path).read_bytes()
    except OSError:
        return False
    text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8", "replace")
    if "\0" in text:
        return False
    name = os.path.basename(path)
    if _KEY_FILE.fullmatch(name) and not name.endswith(".py"):
        # The file's name says what the values in it are.
        words = re.findall(r"[^\s'\",:=\ufeff]+", text)
        if name.endswith("netrc") or any(map(credentials.looks_like_token, words)):
            return True
    return any(credentials.find(text))


def without_password(text: str) -> str:
    """Return `text` with the credentials in its URIs replaced by `***`.

    This covers a password, a token in place of the user name, and either in a query parameter.
    """
    text = re.sub(_PASSWORD, r"\1:***@", text)
    text = re.sub(r"(https?://)[^:/@\s]+@", r"\1***@", text)
    return re.sub(rf"({_OPTION})[^&\s]*", r"\1***", text)


def refuse_credentials(value: Any, where: str, key: str = "") -> None:
    """Raise `InputError` if any setting in `value` looks like a credential, by name or content.

    A sweep file is stored and logged in full, so it must hold no secrets. The message starts with
    `where`, and `key` is the dotted key of `value` itself.
    """
    if isinstance(value, dict):
        for name, item in value.items():
            refuse_credentials(item, where, f"{key}.{name}".removeprefix("."))
    elif isinstance(value, list | tuple):
        for item in value:
            refuse_credentials(item, where, key)
    elif isinstance(value, str) and is_credential(key, value):
        raise InputError(
            f"{where}: {key} looks like a credential, and settings are stored and logged. Read "
            "it from an environment variable instead."
        )
