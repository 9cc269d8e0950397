"""Bytes that are handled one chunk at a time, because there may be too many for memory."""

import io
import itertools
import os
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from trialtree.values import scratch

CHUNK_BYTES = 2**20
IN_MEMORY_BYTES = 4 * 2**20
"""The size above which a copy of some bytes goes to a temporary file."""


def file_chunks(path: str | os.PathLike[str]) -> Iterator[bytes]:
    """Yield the contents of a file."""
    with open(path, "rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


def joined(chunks: Iterable[bytes]) -> bytes:
    """Return the chunks as one, without holding them twice as `bytes.join` does."""
    buffer = io.BytesIO()
    buffer.writelines(chunks)
    return buffer.getvalue()


class Spool:
    """A private copy of some bytes: in memory if they are few, and otherwise in a file."""

    path: Path | None = None
    """The temporary file, if any. It is removed once nothing refers to the spool."""

    def __init__(self, chunks: Iterable[bytes], limit: int = IN_MEMORY_BYTES) -> None:
        """Copy the chunks. They stay in memory if they have at most `limit` bytes."""
        held, size, chunks = [], 0, iter(chunks)
        for chunk in chunks:
            held.append(chunk)
            if (size := size + len(chunk)) > limit:
                break
        try:
            path = self._own_file() if size > limit else None
        except OSError:  # A read-only cache folder costs memory, but stops nothing.
            path = None
        self.data = b"" if path else b"".join([*held, *chunks])
        """The bytes, if there is no file."""
        if path:
            with path.open("wb") as file:
                file.writelines(itertools.chain(held, chunks))

    @classmethod
    def taking(cls, source: Path) -> "Spool":
        """Return a spool of a file that is moved if that is possible, and otherwise copied."""
        spool = cls(())
        try:
            source.rename(spool._own_file())
        except OSError:
            return cls(file_chunks(source), 0)
        return spool

    def read(self) -> bytes:
        """Return all the bytes."""
        return self.path.read_bytes() if self.path else self.data

    def chunks(self) -> Iterator[bytes]:
        """Yield the bytes."""
        yield from file_chunks(self.path) if self.path else [self.data]

    def __deepcopy__(self, memo: Any) -> "Spool":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Spool, ([self.read()],)  # Another process can't rely on this one's file.

    def _own_file(self) -> Path:
        self.path = scratch.new_path()
        # At exit, the whole scratch folder goes.
        weakref.finalize(self, _unlink, self.path, os.getpid()).atexit = False
        return self.path


def _unlink(path: Path, process: int) -> None:
    if os.getpid() == process:  # A forked process leaves the file to its parent.
        path.unlink(missing_ok=True)


class Reader:
    """Reads exact numbers of bytes from chunks."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = chunks, memoryview(b"")

    def pieces(self, size: int) -> Iterator[Any]:
        """Yield views of the next `size` bytes."""
        while size > 0:
            if not self._rest:
                if (chunk := next(self._chunks, None)) is None:
                    raise EOFError("the stored value is cut short")
                self._rest = memoryview(chunk)
            piece, self._rest = self._rest[:size], self._rest[size:]
            size -= len(piece)
            yield piece

    def read(self, size: int) -> bytes:
        """Return the next `size` bytes."""
        return joined(self.pieces(size))

    def frame(self) -> bytes:
        """Return the next bytes, which `framed` has prefixed with their length."""
        return self.read(int.from_bytes(self.read(8), "little"))

    def fill(self, buffer: Any) -> None:
        """Fill a flat, writable buffer of bytes."""
        view, start = memoryview(buffer), 0
        for piece in self.pieces(len(view)):
            view[start : start + len(piece)] = piece
            start += len(piece)


def framed(data: bytes) -> bytes:
    """Return `data` after its length in eight bytes."""
    return len(data).to_bytes(8, "little") + data


@contextmanager
def reading(chunks: Iterator[bytes]) -> Iterator[Reader]:
    """Give the block a reader, and then read to the end, where a checksum is verified.

    This happens after an error too, so that damage is reported as damage.
    """
    try:
        yield Reader(chunks)
    except Exception:
        drain(chunks)
        raise
    drain(chunks)


def drain(chunks: Iterable[bytes]) -> None:
    """Read the chunks to their end, and keep none."""
    for _ in chunks:
        pass
