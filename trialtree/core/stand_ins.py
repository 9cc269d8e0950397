"""Replaces a sweep file's credentials with stand-ins, and gives the real ones to its steps.

`<credential.NAME>` stands for the environment variable `NAME`. Reading a sweep file sets that
variable, which workers inherit. Keys, records and logs see only the stand-in, so they hold no
credential and do not depend on one.
"""

import os
import re
from collections.abc import Callable
from typing import Any

from trialtree.core import credentials

PREFIX = "TRIALTREE_CREDENTIAL_"
PATTERN = re.compile(r"<credential\.(\w+)>")


def of(variable: str) -> str:
    """Return the stand-in for a variable's value."""
    return f"<credential.{variable}>"


def conceal(data: Any, place: str = "", name: str = "") -> Any:
    """Return a sweep file's data with stand-ins, and set their variables in this process.

    A variable is named after the credential's `place` in the data. `name` is its key or option.
    """
    if isinstance(data, dict):
        return {key: conceal(item, f"{place}_{key}", str(key)) for key, item in data.items()}
    if isinstance(data, list):
        # In a command, a word is the value of the option before it.
        options = [w if str(w).startswith("--") and "=" not in str(w) else name for w in data]
        return [
            conceal(item, f"{place}_{number}", str(option))
            for number, (item, option) in enumerate(zip(data, [name, *options], strict=False), 1)
        ]
    if not isinstance(data, str):
        return data
    is_whole = credentials.is_named_credential(name, data)
    for number, value in enumerate([data] if is_whole else dict.fromkeys(credentials.find(data))):
        spelled = re.sub(r"[^A-Z\d]+", "_", place.upper()).strip("_")
        variable = PREFIX + spelled + (f"_{number + 1}" if number else "")
        os.environ[variable] = value
        data = data.replace(value, of(variable))
    return data


def reveal(data: Any) -> Any:
    """Return JSON data with credentials for its stand-ins, where their variables are set."""
    return _each_text(data, lambda t: PATTERN.sub(lambda m: os.environ.get(m[1], m[0]), t))


def refusal(data: Any) -> str | None:
    """Return a message if any stand-in in `data` has no value here."""
    missing = [name for name in PATTERN.findall(repr(data)) if name not in os.environ]
    if not missing:
        return None
    return (
        "credentials are never stored, so this run lacks those of its sweep file. Run that file "
        f"itself, or export {' and '.join(dict.fromkeys(missing))}."
    )


def held() -> dict[str, str]:
    """Return the variables that hold the credentials of sweep files."""
    return {name: value for name, value in os.environ.items() if name.startswith(PREFIX)}


def _each_text(data: Any, change: Callable[[str], str]) -> Any:
    if isinstance(data, dict):
        return {key: _each_text(item, change) for key, item in data.items()}
    if isinstance(data, list):
        return [_each_text(item, change) for item in data]
    return change(data) if isinstance(data, str) else data
