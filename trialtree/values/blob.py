"""Large values that are passed between stages by the hash of their contents."""

import hashlib
import json
import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

from pydantic_core import PydanticSerializationError, core_schema, to_jsonable_python

from trialtree.values import packing, streams, weights
from trialtree.values.encoding import refusing
from trialtree.values.streams import Spool

T = TypeVar("T")


class Blob(Generic[T]):
    """An immutable value, identified by its contents.

    Wrap anything large, such as a data set or model weights, in a blob before passing it to or
    from a stage. A trial's driver holds only the blob's name, and the bytes are read from the
    store when `load` is called. The value is copied when the blob is created, so later changes to
    the original don't affect it. Blobs with the same contents are equal.

    A blob holds any value that a stage accepts, other than a blob or a folder. A large one waits
    in a temporary file until it is stored, so it takes next to no memory.

    >>> Blob([1, 2]).load()
    [1, 2]
    >>> Blob("text") == Blob("text")
    True
    """

    name: str
    """The SHA-256 of the bytes, followed by an extension that names their format."""
    _references: tuple[str, ...] | None = None
    """The classes and functions that the value mentions, or None if the blob records no types."""
    _file: Path | None = None
    """The temporary file with the bytes, if the blob has taken one over."""
    _read: Callable[[], bytes]
    _chunks: Callable[[], Iterator[bytes]] | None

    def __init__(self, value: T) -> None:
        with refusing():
            self._hold(packing.pack(value), streams.IN_MEMORY_BYTES)

    @classmethod
    def stored(
        cls,
        name: str,
        read: Callable[[], bytes],
        chunks: Callable[[], Iterator[bytes]] | None = None,
    ) -> "Blob[Any]":
        """Return a blob called `name` whose bytes are fetched on demand by calling `read`.

        `chunks`, if given, yields the same bytes a part at a time.
        """
        blob = cls.__new__(cls)
        blob.name, blob._read, blob._chunks = name, read, chunks
        return blob

    @classmethod
    def of_bytes(cls, data: bytes) -> "Blob[Any]":
        """Return a blob that holds a file unchanged, such as a figure. Get it back with `read`."""
        return cls.stored(f"{hashlib.sha256(data).hexdigest()}.bin", lambda: data)

    @classmethod
    def of_file(cls, path: str | os.PathLike[str]) -> "Blob[bytes]":
        """Return a blob of the bytes that a file of any size has now. See `copy_to`."""
        return cls._packed(packing.Packed(streams.file_chunks(path), "raw"), 0)

    @classmethod
    def _taking(cls, path: Path) -> "Blob[bytes]":
        """Return what `of_file` does, but move the file if possible."""
        spool, digest = Spool.taking(path), hashlib.sha256()
        streams.drain(_hashed(spool.chunks(), digest))
        blob = cls.stored(f"{digest.hexdigest()}.raw", spool.read, spool.chunks)
        blob._file = spool.path
        return blob

    @classmethod
    def _packed(cls, packed: packing.Packed, limit: int) -> "Blob[Any]":
        """Return a blob of these bytes, which stay in memory if they are at most `limit`."""
        blob = cls.__new__(cls)
        blob._hold(packed, limit)
        return blob

    def _hold(self, packed: packing.Packed, limit: int) -> None:
        digest = hashlib.sha256()
        spool = Spool(_hashed(packed.chunks, digest), limit)
        self.name, self._references = f"{digest.hexdigest()}.{packed.extension}", packed.references
        self._read, self._chunks = spool.read, spool.chunks

    def read(self) -> bytes:
        """Return the serialised value as bytes."""
        return self._read()

    def chunks(self) -> Iterator[bytes]:
        """Yield the same bytes a part at a time. Damage is reported only after the last part."""
        return self._chunks() if self._chunks else iter([self._read()])

    def copy_to(self, path: str | os.PathLike[str]) -> Path:
        """Write the bytes to the file `path`, and return that path.

        The file is a private copy, and appears only once it is complete and verified.
        """
        target = Path(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
        try:
            with draft.open("wb") as file:
                file.writelines(self.chunks())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
        return target

    def load(self) -> T:
        """Return a fresh copy of the value. Tensors are on the CPU.

        A dict of tensors by name is returned as a plain dict, in the same order.
        """
        extension = self.name.rpartition(".")[2]
        if extension == "safetensors":
            with streams.reading(self.chunks()) as reader:
                return cast(T, weights.read(reader))
        if extension == "pack":
            with streams.reading(self.chunks()) as reader:
                encoded, decoder = packing.unpack(reader)
            return cast(T, decoder.decode(encoded))  # Only verified bytes may name classes.
        data = self.read()
        if extension == "raw":
            return cast(T, data)
        return cast(T, data.decode() if extension == "txt" else packing.from_json(data))

    def _text(self) -> bytes:
        """Return the part of the bytes that holds the value's strings, if any does."""
        if self.name.endswith(".pack"):
            return streams.Reader(self.chunks()).frame()
        return self.read() if self.name.endswith((".json", ".txt")) else b""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Blob) and other.name == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"<Blob {self.name[:12]}>"

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        return core_schema.is_instance_schema(cls)


def _hashed(chunks: Iterable[bytes], digest: Any) -> Iterator[bytes]:
    for chunk in chunks:
        digest.update(chunk)
        yield chunk


def as_artifact(value: Any) -> Blob[Any]:
    """Return a blob of `value` for other programs to read: text, bytes, tensors or plain JSON.

    Tuples become lists, and dict keys become strings. If `value` is a blob, this applies to its
    contents.
    """
    if isinstance(value, Blob):
        if value._references is None:
            return value
        value = value.load()
    if isinstance(value, str):
        return Blob(str.__str__(value))
    if type(value) is bytes or weights.is_weights(value):
        return Blob(value)
    return Blob(json.loads(json.dumps(value, default=_json_form)))


def _json_form(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if hasattr(value, "tolist"):
        return value.tolist()
    try:
        return to_jsonable_python(value)
    except PydanticSerializationError as error:
        raise TypeError(f"a {type(value).__name__} can't be written as JSON") from error
