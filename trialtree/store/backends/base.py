"""What the store needs of a place to keep files."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol


class Entry(NamedTuple):
    name: str
    size: int
    modified: float


class Files(Protocol):
    """Names are relative paths. A fault of the storage itself raises `StorageError`."""

    uri: str

    def read(self, name: str) -> bytes | None: ...

    def size(self, name: str) -> int | None: ...

    def write(self, name: str, data: bytes, *, replace: bool) -> bool:
        """The file appears whole or not at all. False if it existed and was left alone."""
        ...

    def delete(self, name: str) -> None: ...

    def move(self, name: str, to: str) -> None: ...

    def list(self, folder: str) -> Iterator[Entry]:
        """Every file below the folder."""
        ...
