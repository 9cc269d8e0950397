"""Placeholder results for stages that have no sketch and have never run."""

import dataclasses
from typing import Any, get_origin, get_type_hints

from trialtree.core import codec
from trialtree.core.blob import Blob

UNKNOWN = object()
_SIMPLE = {float: 1.0, int: 1, bool: True, str: "", type(None): None}


def of_type(hint: Any, blobs: dict[str, Blob[Any]]) -> Any:
    """Return an encoded placeholder of the type, or `UNKNOWN` if its shape can't be inferred.

    Any blobs that the placeholder refers to are added to `blobs`.
    """
    if Blob in (hint, get_origin(hint)):
        return codec.encode(Blob(None), blobs)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        hints = get_type_hints(hint)
        parts = {f.name: of_type(hints[f.name], blobs) for f in dataclasses.fields(hint)}
        return UNKNOWN if UNKNOWN in parts.values() else parts
    return _SIMPLE.get(hint, UNKNOWN) if isinstance(hint, type) else UNKNOWN


def only_blobs(encoded: Any) -> bool:
    """Return whether a trainable can learn nothing from the result without loading a blob."""
    if isinstance(encoded, dict):
        return codec.BLOB in encoded or all(map(only_blobs, encoded.values()))
    return all(map(only_blobs, encoded)) if isinstance(encoded, list) else encoded is None
