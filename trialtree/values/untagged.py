"""Reads the values that the first release stored, which record no classes or container types."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from pydantic import TypeAdapter

from trialtree.values.blob import Blob
from trialtree.values.function import Function

BLOB = "$blob"
FUNCTION = "$function"


def decode(data: Any, annotation: Any, open_blob: Callable[[str], Blob[Any]]) -> Any:
    """Rebuild a value of type `annotation` from its stored `data`.

    `open_blob` is called with the name of each blob in it.
    """

    def attach(item: Any) -> Any:
        if isinstance(item, dict):
            if BLOB in item:
                return open_blob(item[BLOB])
            if FUNCTION in item:
                return Function(item[FUNCTION])
            return {key: attach(child) for key, child in item.items()}
        return [attach(child) for child in item] if isinstance(item, list) else item

    return _adapter(annotation).validate_python(attach(data))


@lru_cache(maxsize=64)  # The limit lets go of the classes of modules that were imported again.
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation)
