"""The storage backend for a local or mounted folder."""

import errno
import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from trialtree.errors import StorageError
from trialtree.store.backends.base import Entry
from trialtree.values.streams import file_chunks

T = TypeVar("T")

DRAFTS = "drafts"
"""The folder for files that are being written. A killed writer leaves its draft there."""
FULL = (errno.ENOSPC, errno.EDQUOT)
"""The error numbers of a full disk and an exceeded quota."""
FREE_SPACE = "Stored results are intact. Free some space (see `trialtree gc`), then run again."


class Folder:
    """A store's files in a folder. The file system must support hard links."""

    def __init__(self, root: Path) -> None:
        self.root, self.uri = root, str(root)

    def read(self, name: str) -> bytes | None:
        """Return the file's contents, or None if it does not exist."""
        return self._look(name, Path.read_bytes)

    def chunks(self, name: str) -> Iterator[bytes]:
        """Yield the file's contents a part at a time, or nothing if it does not exist."""
        with self._storage_errors("read"), suppress(FileNotFoundError):
            _revalidate(self.root / name)
            yield from file_chunks(self.root / name)

    def size(self, name: str) -> int | None:
        """Return the file's size in bytes, or None if it does not exist."""
        return self._look(name, lambda path: path.stat().st_size)

    def write(self, name: str, data: bytes | Iterable[bytes], *, replace: bool) -> bool:
        """Write a draft, then rename or link it into place, so that the write is atomic.

        Without `replace`, an existing file is left unchanged and the result is False.
        """
        path, draft = self.root / name, self.root / DRAFTS / f"{uuid.uuid4().hex}.tmp"
        with self._storage_errors("write to"):
            if not replace and path.exists():
                return False
            for folder in (path.parent, draft.parent):
                folder.mkdir(parents=True, exist_ok=True)
            try:
                with draft.open("wb") as file:
                    file.writelines([data] if isinstance(data, bytes) else data)
                    file.flush()
                    os.fsync(file.fileno())
                if replace:
                    draft.replace(path)
                else:
                    os.link(draft, path)
            except FileExistsError:
                return False
            finally:
                draft.unlink(missing_ok=True)
        return True

    def delete(self, name: str) -> None:
        """Delete the file, if it exists."""
        with self._storage_errors("delete from"):
            (self.root / name).unlink(missing_ok=True)

    def move(self, name: str, to: str) -> None:
        """Rename the file, if it exists."""
        with self._storage_errors("write to"), suppress(FileNotFoundError):
            (self.root / to).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).replace(self.root / to)

    def top(self) -> Iterator[str]:
        """Yield the names of the files and folders at the top."""
        with self._storage_errors("read"), suppress(FileNotFoundError):
            yield from os.listdir(self.root)

    def list(self, folder: str) -> Iterator[Entry]:
        """Yield every file in the folder and its subfolders."""

        def on_error(error: OSError) -> None:
            # If an unreadable folder were skipped, `gc` would delete the blobs of its records.
            with self._storage_errors("read"), suppress(FileNotFoundError):
                raise error

        _revalidate(self.root / folder)
        for parent, _, names in os.walk(self.root / folder, onerror=on_error):
            for path in (Path(parent, name) for name in sorted(names)):
                with self._storage_errors("read"), suppress(FileNotFoundError):
                    yield Entry(path.relative_to(self.root).as_posix(), path.stat().st_size)

    def _look(self, name: str, action: Callable[[Path], T]) -> T | None:
        """Return the result of `action` on the file, or None if the file does not exist."""
        with self._storage_errors("read"), suppress(FileNotFoundError):
            try:
                return action(self.root / name)
            except OSError as error:
                # NFS gives ESTALE if another machine replaces the file during the read.
                if error.errno not in (errno.ENOENT, errno.ESTALE):
                    raise
            _revalidate(self.root / name)
            return action(self.root / name)
        return None

    @contextmanager
    def _storage_errors(self, verb: str) -> Iterator[None]:
        """Turn an `OSError` in the block into a `StorageError` that says what failed."""
        try:
            yield
        except OSError as error:
            advice = f" {FREE_SPACE}" if error.errno in FULL else ""
            raise StorageError(
                f"can't {verb} the store in {self.root}: {error.strerror}.{advice}"
            ) from error


def _revalidate(path: Path) -> None:
    """Make an NFS client ask its server about `path` again, by opening the nearest folder.

    A client remembers that a name is missing until it sees that the folder has changed, and trusts
    the folder's attributes for up to a minute. Opening the folder fetches them; `stat` does not.
    """
    for folder in path.parents:
        with suppress(OSError):
            os.close(os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
            return
