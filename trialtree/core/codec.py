"""Arguments and results as JSON. What is hashed and stored is exactly what a stage gets to see."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Hashable, Mapping, Set
from enum import Enum
from functools import cache
from numbers import Integral, Real
from typing import Any, TypeVar, cast

from pydantic import BaseModel, TypeAdapter

from trialtree.core.blob import Blob
from trialtree.core.function import Function

BLOB = "$blob"
FUNCTION = "$function"

_PLAIN = frozenset({str, int, float, bool, type(None)})

T = TypeVar("T")


def encode(
    value: Any, blobs: dict[str, Blob[Any]] | None = None, modules: set[str] | None = None
) -> Any:
    """`value` as plain JSON data. Collects its `blobs`, and the `modules` of its functions.

    Dicts keep their order, since a stage can see it. Sets are sorted.
    """
    if type(value) in _PLAIN:
        return value
    if isinstance(value, Blob):
        if blobs is not None:
            blobs[value.name] = value
        return {BLOB: value.name}
    if isinstance(value, list | tuple) and not isinstance(value, Enum):
        return [item if type(item) in _PLAIN else encode(item, blobs, modules) for item in value]
    if isinstance(value, Enum):
        return encode(value.value, blobs, modules)
    if isinstance(value, Mapping):
        for key in value:
            if not isinstance(key, str) or key in (BLOB, FUNCTION):
                raise TypeError(
                    f"dict keys must be strings other than {BLOB!r} and {FUNCTION!r}, not {key!r}"
                )
        return {key: encode(item, blobs, modules) for key, item in value.items()}
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
        return {name: encode(getattr(value, name), blobs, modules) for name in names}
    if isinstance(value, str):
        return value
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real):
        return float(value)
    if isinstance(value, Function):
        if modules is not None:
            modules.add(value.module)
        return {FUNCTION: value.path}
    if isinstance(value, BaseModel):
        return encode(dict(value), blobs, modules)
    if isinstance(value, Set):
        return sorted((encode(item, blobs, modules) for item in value), key=json.dumps)
    raise TypeError(
        f"a {type(value).__name__} can't pass between stages. Use numbers, strings, lists, dicts, "
        "dataclasses or configs, and put tensors in a Blob({name: tensor})."
    )


def decode(data: Any, annotation: Any, open_blob: Callable[[str], Blob[Any]]) -> Any:
    """The value of type `annotation` that `encode` turned into `data`."""

    def attach(item: Any) -> Any:
        if isinstance(item, dict):
            if BLOB in item:
                return open_blob(item[BLOB])
            if FUNCTION in item:
                return Function(item[FUNCTION])
            return {key: attach(child) for key, child in item.items()}
        return [attach(child) for child in item] if isinstance(item, list) else item

    return validate(attach(data), annotation)


def validate(data: Any, annotation: type[T]) -> T:
    """Plain data as a value of type `annotation`."""
    value: T = _adapter(cast(Hashable, annotation)).validate_python(data)
    return value


def digest(data: Any) -> str:
    """The SHA-256 of JSON data."""
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation)
