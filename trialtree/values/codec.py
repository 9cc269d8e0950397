"""Conversion of stage arguments and results to and from JSON.

A stage receives the decoded JSON, so it sees exactly what was hashed and stored. `encoding`
describes the format, to which this module adds blobs and folders. An array or a table that is
not tiny becomes a blob too, which is loaded as soon as it is decoded.
"""

import hashlib
import json
from collections.abc import Callable, Hashable, Iterator
from dataclasses import is_dataclass
from functools import cache
from typing import Any, TypeVar, cast

from pydantic import BaseModel, TypeAdapter

from trialtree.values import bulk, packing, streams, tables
from trialtree.values.blob import Blob
from trialtree.values.encoding import BLOB as BLOB
from trialtree.values.encoding import CLASS as CLASS
from trialtree.values.encoding import DATA as DATA
from trialtree.values.encoding import FUNCTION as FUNCTION
from trialtree.values.encoding import METADATA, VALUE, Decoder, Encoder
from trialtree.values.folder import Folder

FOLDER = "Folder"
"""The `$class` of a folder."""
_LOADED = "loaded"
_REFERENCES = "$references"

T = TypeVar("T")


def encode(
    value: Any, blobs: dict[str, Blob[Any]] | None = None, *, references: set[str] | None = None
) -> Any:
    """Return `value` as JSON data, from which `decode` rebuilds it exactly.

    Each blob that it needs is added to `blobs`. The `module:qualname` of each class and function
    that it mentions, even inside a blob, is added to `references`. If a part can't be rebuilt,
    raise a `TypeError` that says where it is.
    """
    encoder = BlobEncoder(references)
    data = encoder.run(value)
    if blobs is not None:
        blobs |= encoder.blobs
    return data


def decode(data: Any, annotation: Any, open_blob: Callable[[str], Blob[Any]]) -> Any:
    """Rebuild the value that `encode` turned into `data`, without running any validator.

    `open_blob` is called with the name of each blob in it. `annotation` is searched for a class
    that is no longer at its import path. It converts only a plain dict that stands where a
    dataclass or config is expected, and with which the plain function could not have worked.
    """
    is_model = isinstance(annotation, type) and issubclass(annotation, BaseModel)
    is_plain_dict = isinstance(data, dict) and data.keys().isdisjoint((CLASS, BLOB, FUNCTION))
    if is_plain_dict and (is_model or is_dataclass(annotation)):
        return TypeAdapter(annotation).validate_python(decode(data, Any, open_blob))
    return BlobDecoder(annotation, open_blob).decode(data)


def parts(encoded: Any) -> list[Any]:
    """Return the encoded values that are directly inside an encoded value."""
    if not isinstance(encoded, dict):
        return encoded if isinstance(encoded, list) else []
    if CLASS in encoded:
        return [item for key, item in encoded.items() if key not in METADATA]
    return [] if BLOB in encoded or FUNCTION in encoded else list(encoded.values())


def strings(encoded: Any) -> Iterator[str]:
    """Yield the strings, dict keys and paths in an encoded value, but not those inside blobs."""
    if isinstance(encoded, str):
        yield encoded
    elif isinstance(encoded, dict) and encoded.keys().isdisjoint((CLASS, BLOB, FUNCTION)):
        yield from encoded
    for part in parts(encoded):
        yield from strings(part)


def is_tagged(encoded: Any) -> bool:
    """Return whether an encoded value records any type, which the first release never did."""
    if isinstance(encoded, dict) and (CLASS in encoded or _REFERENCES in encoded):
        return True
    return any(map(is_tagged, parts(encoded)))


class BlobEncoder(Encoder):
    """An encoder that refers to blobs by name, and collects them in `blobs`."""

    def __init__(self, references: set[str] | None) -> None:
        super().__init__(references)
        self.blobs: dict[str, Blob[Any]] = {}

    def other(self, value: Any) -> Any:
        """Encode a blob, or any other value that is not a list, a dict or a JSON scalar."""
        if isinstance(value, Folder):
            # The names are not among the user's strings, which may be taken for paths to inputs.
            layout = [value.names, list(value._executable), list(value._empty)]
            files = [self.other(blob) for blob in value._files.values()]
            return {CLASS: FOLDER, DATA: layout, VALUE: files}
        if bulk.bulk_of(value) or tables.is_table(value):
            # Each gets half the memory of the last, so that any number of them fit.
            limit = streams.IN_MEMORY_BYTES >> len(self.blobs)
            return {CLASS: _LOADED, VALUE: self.other(Blob._packed(packing.pack(value), limit))}
        if not isinstance(value, Blob):
            return super().other(value)
        self.blobs[value.name] = value
        if value._references is None:
            return {BLOB: value.name}
        # The references travel with the name, so that computing a key never reads the blob.
        self.references.update(value._references)
        return {BLOB: value.name, _REFERENCES: list(value._references)}


class BlobDecoder(Decoder):
    """A decoder that opens the blobs that a value names."""

    def __init__(self, annotation: Any, open_blob: Callable[[str], Blob[Any]]) -> None:
        super().__init__(annotation)
        self._open_blob = open_blob

    def tagged(self, name: str, data: dict[str, Any]) -> Any:
        """Decode a folder, a value that waits in a blob, or any other tagged object."""
        if name == FOLDER:
            names, executable, empty = data[DATA]
            files = dict(zip(names, self.decode(data[VALUE]), strict=True))
            return Folder._of(files, executable, empty)
        return self.decode(data[VALUE]).load() if name == _LOADED else super().tagged(name, data)

    def untagged(self, data: dict[str, Any]) -> Any:
        """Decode a blob, or any other object that has no `$class`."""
        if BLOB not in data:
            return super().untagged(data)
        blob = self._open_blob(data[BLOB])
        if _REFERENCES in data:
            blob._references = tuple(data[_REFERENCES])
        return blob


def validate(data: Any, annotation: type[T]) -> T:
    """Convert plain data to a value of type `annotation`, or raise `ValidationError`."""
    value: T = _adapter(cast(Hashable, annotation)).validate_python(data)
    return value


def digest(data: Any) -> str:
    """Return the SHA-256 of JSON data in hexadecimal. The order of dict keys matters."""
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation)
