"""Merging, setting and looking up values in the nested mappings of a sweep file."""

from collections.abc import Sequence
from typing import Any

from trialtree.errors import InputError


def merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of `base` with `changes`. Mappings are merged, and other values replaced."""
    merged = {k: merge(v, {}) if isinstance(v, dict) else v for k, v in base.items()}
    for key, value in changes.items():
        if isinstance(value, dict):
            old = merged.get(key)
            value = merge(old if isinstance(old, dict) else {}, value)
        merged[key] = value
    return merged


def assign(data: dict[str, Any], keys: Sequence[str], value: Any) -> None:
    """Set `data[keys[0]][keys[1]]...` to `value`, creating any missing mappings.

    If a mapping on the way has the remaining keys as one dotted key, that one is set.
    """
    for depth, key in enumerate(keys[:-1]):
        if (dotted := ".".join(keys[depth:])) in data:
            data[dotted] = value
            return
        if data.get(key) is None:
            data[key] = {}
        data = data[key]
        if not isinstance(data, dict):
            raise InputError(f"can't set {'.'.join(keys)}: {key} is {data!r}, not a mapping.")
    data[keys[-1]] = value


def lookup(data: Any, keys: Sequence[str], default: Any) -> Any:
    """Return the value that `assign` would replace, or `default` if there is none."""
    for depth, key in enumerate(keys):
        if isinstance(data, dict) and (dotted := ".".join(keys[depth:])) in data:
            return data[dotted]
        if not isinstance(data, dict) or key not in data:
            return default
        data = data[key]
    return data
