"""Redaction that keeps credentials out of logs, parameters, reports and the store."""

import os
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

from trialtree.core import credentials, stand_ins
from trialtree.errors import InputError

_PASSWORD = r"(://[^:/@\s]*):[^\s]*@"
_OPTION = r"[?&](?:password|passwd|pwd|token)="
MAX_FILE_BYTES = 1_000_000
"""A larger file is data or weights, and is not searched."""
_STUDIED = ("_PASSWORD", "_SECRET_KEY", "_PRIVATE_KEY")
"""The names of credentials that research on safety and watermarks also uses for its settings."""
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
    return bool(in_key_file(path, text)) or any(credentials.find(text))


def is_key_file(path: str) -> bool:
    """Return whether a file's name says that the values in it are credentials."""
    return bool(_KEY_FILE.fullmatch(os.path.basename(path))) and not path.endswith(".py")


def in_key_file(path: str, text: str) -> list[str]:
    """Return the words of a text that are credentials because of its file's name."""
    words = re.findall(r"[^\s'\",:=\ufeff]+", text) if is_key_file(path) else []
    return words if path.endswith("netrc") else list(filter(credentials.looks_like_token, words))


def known_credentials() -> dict[str, str]:
    """Return this process's credentials by variable, longest first.

    Those that could be ordinary words are left out, because they would be replaced in any text.
    """
    # Reading through `os.environ` would make every variable an input of a running stage.
    return _credentials_among(tuple(vars(os.environ)["_data"].items()))


@lru_cache(maxsize=4)
def _credentials_among(environment: tuple[tuple[bytes, bytes], ...]) -> dict[str, str]:
    variables = ((os.fsdecode(name), os.fsdecode(value)) for name, value in environment)
    found = [
        (name, value)
        for name, value in variables
        if (credentials.looks_like_token(value) or (len(value) >= 16 and value.isascii()))
        and (
            name.startswith(stand_ins.PREFIX)
            or credentials.is_named_credential(name, value)
            or value in credentials.find(value)
        )
    ]
    return dict(sorted(found, key=lambda pair: (-len(pair[1]), pair[0])))


def masked(text: str) -> str:
    """Return `text` with an asterisk for each character of a credential."""
    for value in [*known_credentials().values(), *dict.fromkeys(credentials.find(text))]:
        text = text.replace(value, "*" * len(value))
    return text


def masked_bytes(data: bytes) -> bytes:
    """Return output in any encoding with its credentials masked. Its length stays the same."""
    found = dict.fromkeys(credentials.find(credentials.worth_searching(data)))
    known = map(os.fsencode, known_credentials().values())
    for value in [*known, *(value.encode("latin-1") for value in found)]:
        data = data.replace(value, b"*" * len(value))
    return data


def concealed_argument(argument: str) -> str:
    """Return an argument of this command with stand-ins for its sweep file's credentials."""
    for variable, value in sorted(stand_ins.held().items(), key=lambda pair: -len(pair[1])):
        argument = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", stand_ins.of(variable), argument)
    return argument


def without_password(text: str) -> str:
    """Return `text` with the credentials in its URIs replaced by `***`.

    This covers a password, a token in place of the user name, and either in a query parameter.
    """
    text = re.sub(_PASSWORD, r"\1:***@", text)
    text = re.sub(r"(https?://)[^:/@\s]+@", r"\1***@", text)
    return re.sub(rf"({_OPTION})[^&\s]*", r"\1***", text)


def refuse_credentials(value: Any, where: str, key: str = "") -> None:
    """Raise `InputError` if any setting in `value` looks like a credential, by name or content.

    The message starts with `where`, and `key` is the dotted key of `value` itself.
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


def refuse_doubtful(data: dict[str, Any], where: str) -> None:
    """Raise `InputError` if a stand-in in a sweep file's data may hide a part of the experiment.

    Changing a credential reruns nothing, which would be wrong for a password that a model learns.
    """
    doubtful = stand_ins.PATTERN.findall(repr([data.get("grid"), data.get("search")]))
    settings = stand_ins.PATTERN.findall(repr([data.get("config"), data.get("variants")]))
    doubtful += [
        name
        for name, value in stand_ins.held().items()
        if name in settings and name.endswith(_STUDIED) and not credentials.looks_like_token(value)
    ]
    if doubtful:
        place = doubtful[0].removeprefix(stand_ins.PREFIX).lower()
        raise InputError(
            f"{where}: it is unclear whether {place} is a credential or a part of the experiment. "
            "Put a credential under the step's `env`, and give a setting another name."
        )
