"""How arrays, tensors, bytes and Arrow tables are written as raw bytes and read back.

Equal contents give equal bytes, however they are laid out in memory. Neither direction holds more
than a few chunks beside the value itself.
"""

import io
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from trialtree.values.streams import CHUNK_BYTES, Reader, Spool, framed

INLINE_BYTES = 1024
"""The size up to which an array or bytes are simply written into the JSON that holds them."""
RAW_KINDS = "biufcmMSU"
"""The kinds of NumPy dtype whose values are wholly in the array's memory."""
_ROWS_PER_BATCH = 500


class Bulk(NamedTuple):
    """A type's conversion to raw bytes and back."""

    name: str
    describe: Callable[[Any], list[Any]]
    """Returns the JSON data that `read` takes after the reader."""
    write: Callable[[Any], Iterator[bytes]]
    read: Callable[..., Any]


def _slices(array: Any) -> Iterator[Any]:
    """Yield views of an array or a tensor, in row-major order, of about a chunk at most."""
    if array.nbytes <= CHUNK_BYTES or array.ndim == 0:
        yield array
    elif len(array) == 1 and array.ndim > 1:
        yield from _slices(array[0])
    else:
        rows = max(CHUNK_BYTES * len(array) // array.nbytes, 1)
        for start in range(0, len(array), rows):
            part = array[start : start + rows]
            yield from _slices(part) if array.ndim > 1 else [part]


def _read_array(reader: Reader, dtype: str, shape: list[int]) -> Any:
    import numpy

    array = numpy.empty(shape, dtype)
    reader.fill(array.reshape(-1).view("u1"))
    return array


def _write_tensor(tensor: Any) -> Iterator[bytes]:
    torch = sys.modules["torch"]
    for part in _slices(tensor.detach()):
        flat = torch.empty(part.shape, dtype=part.dtype, device="cpu").copy_(part).view(-1)
        yield flat.view(torch.uint8).numpy().tobytes()


def _read_tensor(reader: Reader, dtype: str, shape: list[int]) -> Any:
    import torch

    tensor = torch.empty(shape, dtype=getattr(torch, dtype), device="cpu")
    # A view for NumPy would forbid resizing the tensor's storage, as FSDP does.
    flat, size = tensor.view(-1).view(torch.uint8), tensor.nbytes
    for start in range(0, size, CHUNK_BYTES):
        reader.fill(chunk := bytearray(min(CHUNK_BYTES, size - start)))
        flat[start : start + len(chunk)] = torch.frombuffer(chunk, dtype=torch.uint8)
    return tensor


class Rows(NamedTuple):
    """An Arrow table that is yet to be read. It is loaded as a `pyarrow.Table`."""

    schema: Any
    size: int
    between: Callable[[int, int], Any]
    """Returns the table of the rows from a start to a stop."""


def _write_rows(rows: Rows) -> Iterator[bytes]:
    import pyarrow

    sink = io.BytesIO()
    with pyarrow.ipc.new_stream(sink, rows.schema) as writer:
        for start in range(0, rows.size, _ROWS_PER_BATCH):
            table = rows.between(start, min(start + _ROWS_PER_BATCH, rows.size))
            # A slice would bring along bytes of its neighbours, which `take` leaves behind.
            writer.write_table(table.combine_chunks().take(list(range(len(table)))))
            yield framed(sink.getvalue())
            sink.seek(0)
            sink.truncate()
    yield framed(sink.getvalue()) + framed(b"")


def _read_rows(reader: Reader) -> Any:
    import pyarrow

    spool = Spool(iter(reader.frame, b""))
    # The mapping outlives the spool's file, and the system frees both with the table.
    source = pyarrow.memory_map(str(spool.path)) if spool.path else spool.data
    return pyarrow.ipc.open_stream(source).read_all()


def _write_bytes(data: bytes) -> Iterator[bytes]:
    return (data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES))


ARRAY = Bulk(
    "array",
    lambda array: [array.dtype.str, list(array.shape)],
    lambda array: (part.tobytes() for part in _slices(array)),
    _read_array,
)
TENSOR = Bulk(
    "tensor",
    lambda tensor: [str(tensor.dtype).removeprefix("torch."), list(tensor.shape)],
    _write_tensor,
    _read_tensor,
)
BYTES = Bulk("bytes", lambda data: [len(data)], _write_bytes, Reader.read)
ROWS = Bulk("arrow", lambda _: [], _write_rows, _read_rows)
BY_NAME = {bulk.name: bulk for bulk in (ARRAY, TENSOR, BYTES, ROWS)}


def bulk_of(value: Any) -> Bulk | None:
    """Return how to write a value as raw bytes, or None if it belongs in JSON."""
    cls = type(value)
    if cls is Rows:
        return ROWS
    if cls is bytes:
        return BYTES if len(value) > INLINE_BYTES else None
    if cls.__module__ == "numpy" and cls is sys.modules["numpy"].ndarray:
        return ARRAY if value.dtype.kind in RAW_KINDS and value.nbytes > INLINE_BYTES else None
    return TENSOR if is_dense_tensor(value) and value.nbytes > INLINE_BYTES else None


def is_dense_tensor(value: Any) -> bool:
    """Return whether a value is an ordinary torch tensor that has its data."""
    if type(value).__module__ != "torch" or type(value) is not sys.modules["torch"].Tensor:
        return False
    unusual = value.is_quantized or value.is_nested or value.is_meta
    return value.layout == sys.modules["torch"].strided and not unusual
