"""Large values that are passed between stages by the hash of their contents."""

import hashlib
import json
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar, cast

from pydantic_core import core_schema

T = TypeVar("T")


class Blob(Generic[T]):
    """An immutable string, JSON value or dict of torch tensors, identified by its contents.

    Wrap anything large, such as a data set or model weights, in a blob before passing it to or
    from a stage. A trial's driver holds only the blob's name, and the bytes are read from the
    store when `load` is called. The value is copied when the blob is created, so later changes to
    the original don't affect it. Blobs with the same contents are equal.

    >>> Blob([1, 2]).load()
    [1, 2]
    >>> Blob("text") == Blob("text")
    True
    """

    name: str
    """The SHA-256 of the bytes, followed by `.txt`, `.json`, `.safetensors` or `.bin`."""

    def __init__(self, value: T) -> None:
        data, kind = _serialise(value)
        self.name = f"{hashlib.sha256(data).hexdigest()}.{kind}"
        self._read: Callable[[], bytes] = lambda: data

    @classmethod
    def stored(cls, name: str, read: Callable[[], bytes]) -> "Blob[Any]":
        """Return a blob called `name` whose bytes are fetched on demand by calling `read`."""
        blob = cls.__new__(cls)
        blob.name, blob._read = name, read
        return blob

    @classmethod
    def of_bytes(cls, data: bytes) -> "Blob[Any]":
        """Return a blob that holds a file unchanged, such as a figure. Get it back with `read`."""
        return cls.stored(f"{hashlib.sha256(data).hexdigest()}.bin", lambda: data)

    def read(self) -> bytes:
        """Return the serialised value as bytes."""
        return self._read()

    def load(self) -> T:
        """Return a fresh copy of the value. Tensors are on the CPU, sorted by name."""
        data = self.read()
        if self.name.endswith(".safetensors"):
            from safetensors.torch import load

            # safetensors returns the tensors in an order that varies between processes.
            return cast(T, dict(sorted(load(data).items())))
        return cast(T, data.decode() if self.name.endswith(".txt") else json.loads(data))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Blob) and other.name == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"<Blob {self.name[:12]}>"

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        return core_schema.is_instance_schema(cls)


def _serialise(value: Any) -> tuple[bytes, str]:
    """Return the bytes of `value` and the file extension of their format."""
    if isinstance(value, str):
        return value.encode(), "txt"
    if isinstance(value, Mapping) and any(hasattr(v, "detach") for v in value.values()):
        from safetensors.torch import save

        # The tensors are cloned because safetensors refuses tied weights.
        tensors = {k: v.detach().cpu().contiguous().clone() for k, v in value.items()}
        return save(tensors), "safetensors"
    return json.dumps(value, ensure_ascii=False).encode(), "json"
