"""Placeholder results for stages that have no sketch and have never run."""

import dataclasses
from typing import Any, get_args, get_origin, get_type_hints

from trialtree.values import codec
from trialtree.values.blob import Blob
from trialtree.values.folder import Folder

UNKNOWN = object()
_SIMPLE = {float: 1.0, int: 1, bool: True, str: "", type(None): None}


def of_type(hint: Any) -> Any:
    """Return a placeholder of the type, or `UNKNOWN` if its shape can't be inferred."""
    if Blob in (hint, get_origin(hint)):
        return Blob(None)
    if get_origin(hint) is tuple and get_args(hint)[1:] == (...,):
        item = of_type(get_args(hint)[0])
        return (item,) if isinstance(item, Blob) else UNKNOWN
    if hint is Folder:
        # An empty folder would be the same for every call, and so would the stages after it.
        return Folder._of({"placeholder": Blob(b"")}, (), ())
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        hints = get_type_hints(hint)
        parts = {f.name: of_type(hints[f.name]) for f in dataclasses.fields(hint) if f.init}
        return UNKNOWN if UNKNOWN in parts.values() else hint(**parts)
    return _SIMPLE.get(hint, UNKNOWN) if isinstance(hint, type) else UNKNOWN


def only_blobs(encoded: Any) -> bool:
    """Return whether a trainable can learn nothing from the result without loading a blob."""
    if not isinstance(encoded, dict | list):
        return encoded is None
    if isinstance(encoded, dict) and encoded.get(codec.CLASS) == codec.FOLDER:
        return True
    if isinstance(encoded, dict) and (codec.DATA in encoded or codec.FUNCTION in encoded):
        return False
    return all(map(only_blobs, codec.parts(encoded)))
