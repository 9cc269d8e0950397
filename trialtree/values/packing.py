"""The formats of a blob's bytes, which the extension of its name tells apart.

A `.pack` starts with JSON that holds the value and lists its bulky parts, such as arrays. The raw
bytes of those parts follow in the same order.
"""

import itertools
import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from trialtree.values import bulk, weights
from trialtree.values.encoding import CLASS, DATA, Decoder, Encoder, is_json
from trialtree.values.streams import Reader, framed

_TAGGED = b"\n"
"""The start of a JSON blob that records types. A blob of plain JSON never starts with a space."""
_PART = "part"


class Packed(NamedTuple):
    """A value's bytes, which are produced from the value as they are read."""

    chunks: Iterable[bytes]
    extension: str
    references: tuple[str, ...] | None = None
    """The classes and functions that the value mentions, or None if no types are recorded."""


def pack(value: Any) -> Packed:
    """Return the bytes of `value` in the format that suits it, or raise `Refusal`."""
    if type(value) is str:
        return Packed([value.encode()], "txt")
    if type(value) is bytes:
        return Packed([value], "raw")
    if weights.is_weights(value):
        return Packed(weights.write(value), "safetensors")
    if is_json(value):
        return Packed([json.dumps(value, ensure_ascii=False).encode()], "json")
    encoder = _Packer()
    data, references = encoder.encode(value), tuple(sorted(encoder.references))
    if not encoder.parts:
        return Packed([_TAGGED + json.dumps(data).encode()], "json", references)
    parts = [[kind.name, *kind.describe(part)] for kind, part in encoder.parts]
    header = framed(json.dumps({"parts": parts, "value": data}).encode())
    bodies = (kind.write(part) for kind, part in encoder.parts)
    return Packed(itertools.chain([header], *bodies), "pack", references)


def from_json(data: bytes) -> Any:
    """Return the value in a `.json` blob."""
    return Decoder().decode(json.loads(data)) if data.startswith(_TAGGED) else json.loads(data)


def unpack(reader: Reader) -> tuple[Any, Decoder]:
    """Return the encoded value in a `.pack` blob, and a decoder that has its bulky parts."""
    header = json.loads(reader.frame())
    parts = [bulk.BY_NAME[name].read(reader, *details) for name, *details in header["parts"]]
    return header["value"], _Unpacker(parts)


class _Packer(Encoder):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[tuple[bulk.Bulk, Any]] = []

    def other(self, value: Any) -> Any:
        # The order of a set varies between processes, and so would the numbers of its parts.
        if self.open_sets or (kind := bulk.bulk_of(value)) is None:
            return super().other(value)
        self.parts.append((kind, value))
        return {CLASS: _PART, DATA: len(self.parts) - 1}


class _Unpacker(Decoder):
    def __init__(self, parts: list[Any]) -> None:
        super().__init__()
        self._parts = parts

    def tagged(self, name: str, data: dict[str, Any]) -> Any:
        return self._parts[data[DATA]] if name == _PART else super().tagged(name, data)
