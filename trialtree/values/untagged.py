"""Reads the values that the first release stored, which record no classes or container types."""

from collections.abc import Callable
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

    return TypeAdapter(annotation).validate_python(attach(data))
