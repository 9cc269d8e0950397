"""Finds the first difference between a stored value and one that was computed again."""

import json
import math
from contextlib import suppress
from typing import Any

from trialtree.values import streams, tables, weights
from trialtree.values.blob import Blob
from trialtree.values.bulk import Rows
from trialtree.values.folder import Folder
from trialtree.values.library_types import Form


def difference(old: Any, new: Any, tolerance: float, where: str) -> str | None:
    """Describe the first difference between two values, or return None if there is none.

    Numbers may differ by `tolerance`, relative to their size or to 1 if they are smaller.
    """
    if isinstance(old, Blob) and isinstance(new, Blob):
        if old == new:
            return None
        if any(blob.name.endswith((".bin", ".raw")) for blob in (old, new)):
            return f"{where} has other bytes than those that are stored"
        old, new = old.load(), new.load()
    if isinstance(old, Folder) and isinstance(new, Folder):
        return _folder_difference(old, new, tolerance, where)
    if type(old) is type(new) and (form := tables.form_of(old)):
        return _table_difference(form, old, new, tolerance, where)
    if isinstance(old, Rows) and isinstance(new, Rows):
        return _rows_difference(old, new, tolerance, where)
    if hasattr(old, "shape") and hasattr(new, "shape") and hasattr(old, "tolist"):
        if old.dtype != new.dtype:
            return f"{where} has the dtype {new.dtype}, but {old.dtype} is stored"
        if tuple(old.shape) != tuple(new.shape):
            return f"{where} has the shape {tuple(new.shape)}, but {tuple(old.shape)} is stored"
        differs = (old != new) & ((old == old) | (new == new))
        if tolerance and "float" in str(old.dtype):
            differs &= ~(abs(old - new) <= tolerance * abs(old).clip(1))
        count = int(differs.sum())
        return f"{where} differs in {count:,} of its values" if count else None
    if type(old) is type(new) and hasattr(old, "__dict__") and not isinstance(old, dict):
        old, new = vars(old), vars(new)
    if isinstance(old, dict) and isinstance(new, dict) and list(old) == list(new):
        parts = [(old[key], new[key], f"{where}.{key}") for key in old]
    elif isinstance(old, list | tuple) and isinstance(new, list | tuple) and len(old) == len(new):
        parts = [(a, b, f"{where}[{i}]") for i, (a, b) in enumerate(zip(old, new, strict=True))]
    else:
        same = not (tables.form_of(old) or tables.form_of(new)) and old == new
        if isinstance(old, float) and isinstance(new, float):
            close = math.isclose(old, new, rel_tol=tolerance, abs_tol=tolerance)
            same = close or (math.isnan(old) and math.isnan(new))
        return None if same else f"{where} is {new!r:.80}, but {old!r:.80} is stored"
    return next(filter(None, (difference(a, b, tolerance, at) for a, b, at in parts)), None)


def _folder_difference(old: Folder, new: Folder, tolerance: float, where: str) -> str | None:
    if names := sorted(set(old.names) ^ set(new.names)):
        return f"{where}/{names[0]} is {'missing' if names[0] in old.names else 'new'}"
    if (old._executable, old._empty) != (new._executable, new._empty):
        return f"{where} has other executable files or empty folders than those that are stored"
    for name in old.names:
        pair: list[Any] = [old.blob(name), new.blob(name)]
        if pair[0] != pair[1]:
            with suppress(ValueError, EOFError):  # A file need not be what its name says.
                pair = [_contents(name, blob) for blob in pair]
            if found := difference(pair[0], pair[1], tolerance, f"{where}/{name}"):
                return found
    return None


def _contents(name: str, blob: Blob[bytes]) -> Any:
    """Return the value in a file whose numbers can be compared, or else its blob."""
    if name.endswith(".safetensors"):
        with streams.reading(blob.chunks()) as reader:
            return weights.read(reader)
    return json.loads(blob.read()) if name.endswith(".json") else blob


def _table_difference(form: Form, old: Any, new: Any, tolerance: float, where: str) -> str | None:
    if getattr(old, "shape", None) != getattr(new, "shape", None):
        return f"{where} has the shape {new.shape}, but {old.shape} is stored"
    first, second = form.split(old), form.split(new)
    parts = [(a, b, where) for a, b in zip(first, second, strict=True)]
    if type(old).__name__ == "DataFrame":
        columns = zip(first[2], second[2], old.columns, strict=True)
        parts[2:3] = [(a, b, f"{where}[{label!r}]") for a, b, label in columns]
    return next(filter(None, (difference(a, b, tolerance, at) for a, b, at in parts)), None)


def _rows_difference(old: Rows, new: Rows, tolerance: float, where: str) -> str | None:
    for start in range(0, old.size, 1000):
        first, second = (rows.between(start, start + 1000) for rows in (old, new))
        if not first.equals(second):
            for row, (a, b) in enumerate(zip(first.to_pylist(), second.to_pylist(), strict=True)):
                if found := difference(a, b, tolerance, f"{where}[{start + row}]"):
                    return found
    return None
