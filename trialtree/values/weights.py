"""Dicts of tensors in the safetensors format, written and read one chunk at a time.

The bytes are those of `safetensors.torch.save`, which needs several times their size in memory,
except that the header lists the tensors in the order of the dict.
"""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any

from trialtree.values.bulk import TENSOR
from trialtree.values.streams import IN_MEMORY_BYTES, Reader, framed

_PAIRED = "F4"
"""The dtype of which torch counts two values as one element."""


def is_weights(value: Any) -> bool:
    """Return whether `value` is a dict of tensors by name."""
    torch = sys.modules.get("torch")
    return (
        torch is not None
        and isinstance(value, Mapping)
        and len(value) > 0
        and all(isinstance(k, str) and isinstance(v, torch.Tensor) for k, v in value.items())
    )


def write(tensors: Mapping[str, Any]) -> Iterator[bytes]:
    """Yield the safetensors file of the tensors."""
    from safetensors.torch import save

    if sum(t.numel() * t.element_size() for t in tensors.values()) <= IN_MEMORY_BYTES:
        # The tensors are cloned because safetensors refuses tied weights.
        data = save({k: v.detach().cpu().contiguous().clone() for k, v in tensors.items()})
        text = Reader(iter([data])).frame()
        yield _header(json.loads(text), tensors)
        yield data[len(framed(text)) :]
        return
    # The library decides the order and the dtypes' names, given a stand-in for each tensor.
    outline = save({k: v.new_empty(1, device="cpu") for k, v in tensors.items()})
    header, offset = json.loads(Reader(iter([outline])).frame()), 0
    for name, entry in header.items():
        shape, size = list(tensors[name].shape), tensors[name].nbytes
        if entry["dtype"] == _PAIRED:
            shape[-1] *= 2
        entry.update(shape=shape, data_offsets=[offset, offset + size])
        offset += size
    yield _header(header, tensors)
    for name in header:
        yield from TENSOR.write(tensors[name])


def _header(entries: Mapping[str, Any], order: Iterable[str]) -> bytes:
    ordered = {name: entries[name] for name in order}
    text = json.dumps(ordered, ensure_ascii=False, separators=(",", ":")).encode()
    return framed(text + b" " * (-len(text) % 8))


def read(reader: Reader) -> dict[str, Any]:
    """Return the tensors of a safetensors file, in the order of its header."""
    from safetensors.torch import load

    header = json.loads(text := reader.frame())
    header.pop("__metadata__", None)
    size = max((entry["data_offsets"][1] for entry in header.values()), default=0)
    if size <= IN_MEMORY_BYTES:
        tensors = load(framed(text) + reader.read(size))
        return {name: tensors[name] for name in header}
    tensors = {}
    for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        if entry["dtype"] == _PAIRED:
            entry["shape"][-1] //= 2
        tensors[name] = TENSOR.read(reader, _torch_name(entry["dtype"]), entry["shape"])
    return {name: tensors[name] for name in header}


@cache
def _torch_name(dtype: str) -> str:
    """Return torch's name for one of safetensors' dtypes."""
    from safetensors.torch import load

    empty = json.dumps({"": {"dtype": dtype, "shape": [0], "data_offsets": [0, 0]}})
    return str(load(framed(empty.encode()))[""].dtype).removeprefix("torch.")
