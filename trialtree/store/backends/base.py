"""The interface that a storage backend implements."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol


class Entry(NamedTuple):
    """A file in a listing, with its size in bytes."""

    name: str
    size: int


class Files(Protocol):
    """A storage backend. Names are relative paths, and any failure raises `StorageError`."""

    uri: str

    def read(self, name: str) -> bytes | None:
        """Return the file's contents, or None if it does not exist."""

    def chunks(self, name: str) -> Iterator[bytes]:
        """Yield the file's contents a part at a time, or nothing if it does not exist."""

    def size(self, name: str) -> int | None:
        """Return the file's size in bytes, or None if it does not exist."""

    def write(self, name: str, data: bytes | Iterable[bytes], *, replace: bool) -> bool:
        """Write bytes or their chunks atomically, so that the file appears complete or not at all.

        Without `replace`, an existing file is left unchanged and the result is False.
        """

    def delete(self, name: str) -> None:
        """Delete the file, if it exists."""

    def move(self, name: str, to: str) -> None:
        """Rename the file, if it exists."""

    def user(self) -> str:
        """Return what tells this user's sweeps from the others'. It is empty for the owner."""

    def drafts(self) -> Iterator[Entry]:
        """Yield the files that writers have yet to finish, or have left when they were killed."""

    def top(self) -> Iterator[str]:
        """Yield the names of the files and folders at the top."""

    def list(self, folder: str) -> Iterator[Entry]:
        """Yield every file in the folder and its subfolders."""
