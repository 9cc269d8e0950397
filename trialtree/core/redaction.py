"""Redaction that keeps credentials out of logs, parameters, reports and the store."""

import re
from typing import Any

from trialtree.core.errors import InputError

_PASSWORD = r"(://[^:/@\s]*):[^\s]*@"
_OPTION = r"[?&](?:password|passwd|pwd|token)="
_SECRET_VALUE = re.compile(
    rf"{_PASSWORD}|{_OPTION}|\bhf_[A-Za-z0-9]{{30,}}|\bA[KS]IA[0-9A-Z]{{16}}\b"
)
_SECRET_NAME = re.compile(
    r"(^|[_.-])(password|passwd|secret|(api|access|secret)_?key|(access|auth|api|hf)_?token)$",
    re.IGNORECASE,
)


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
    elif (
        value
        and isinstance(value, str)
        and (_SECRET_NAME.search(key) or _SECRET_VALUE.search(value))
    ):
        raise InputError(
            f"{where}: {key} looks like a credential, and settings are stored and logged. Read "
            "it from an environment variable instead."
        )
