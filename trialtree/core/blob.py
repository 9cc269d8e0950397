"""Large values, passed between stages by the hash of their contents."""

import hashlib
import json
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar, cast

from pydantic_core import core_schema

T = TypeVar("T")


class Blob(Generic[T]):
    """An immutable text, JSON value or dict of torch tensors.

    A trial's driver holds only a blob's name. The bytes are read when something calls `load`.

    >>> Blob([1, 2]).load()
    [1, 2]
    """

    name: str
    """The SHA-256 of the bytes, then `.txt`, `.json`, `.safetensors` or `.bin`."""

    def __init__(self, value: T) -> None:
        data, kind = _serialise(value)
        self.name = f"{hashlib.sha256(data).hexdigest()}.{kind}"
        self._read: Callable[[], bytes] = lambda: data

    @classmethod
    def stored(cls, name: str, read: Callable[[], bytes]) -> "Blob[Any]":
        """A handle on bytes that lie elsewhere."""
        blob = cls.__new__(cls)
        blob.name, blob._read = name, read
        return blob

    @classmethod
    def of_bytes(cls, data: bytes) -> "Blob[Any]":
        """A file that the engine keeps as it is, such as a figure."""
        return cls.stored(f"{hashlib.sha256(data).hexdigest()}.bin", lambda: data)

    def read(self) -> bytes:
        """The serialised value."""
        return self._read()

    def load(self) -> T:
        """A fresh copy of the value; tensors are on the CPU."""
        data = self.read()
        if self.name.endswith(".safetensors"):
            from safetensors.torch import load

            # safetensors hands the tensors back in an order that varies between processes.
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
    if isinstance(value, str):
        return value.encode(), "txt"
    if isinstance(value, Mapping) and any(hasattr(v, "detach") for v in value.values()):
        from safetensors.torch import save

        # Cloned, since safetensors refuses tied weights.
        return save({k: v.detach().cpu().contiguous().clone() for k, v in value.items()}), (
            "safetensors"
        )
    return json.dumps(value, ensure_ascii=False).encode(), "json"
