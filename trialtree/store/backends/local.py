"""The storage backend for a local or mounted folder."""

import errno
import os
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

from trialtree.errors import StorageError
from trialtree.store.backends import sharing
from trialtree.store.backends.base import Entry
from trialtree.values.streams import file_chunks

T = TypeVar("T")

DRAFTS = "drafts"
"""The folder under which a bucket lists unfinished uploads, and earlier releases kept drafts."""
_DRAFT = re.compile(r"\.[0-9a-f]{32}\.draft")
FULL = (errno.ENOSPC, errno.EDQUOT)
"""The error numbers of a full disk and an exceeded quota."""
FREE_SPACE = "Stored results are intact. Free some space (see `trialtree gc`), then run again."


class Folder:
    """A store's files in a folder. The file system must support hard links."""

    def __init__(self, root: Path) -> None:
        self.root, self.uri = root, str(root)

    def read(self, name: str) -> bytes | None:
        """Return the file's contents, or None if it does not exist."""
        return self._look(name, _contents)

    def chunks(self, name: str) -> Iterator[bytes]:
        """Yield the file's contents a part at a time, or nothing if it does not exist."""
        with self._storage_errors("read"), suppress(FileNotFoundError):
            _revalidate(self.root / name)
            yield from file_chunks(self.root / name)

    def size(self, name: str) -> int | None:
        """Return the file's size in bytes, or None if it does not exist."""
        return self._look(name, os.path.getsize)

    def write(self, name: str, data: bytes | Iterable[bytes], *, replace: bool) -> bool:
        """Write a draft, then rename or link it into place, so that the write is atomic.

        Without `replace`, an existing file is left unchanged and the result is False.
        """
        path = self.root / name
        # BeeGFS and AFS link only within a folder.
        draft = path.with_name(f".{uuid.uuid4().hex}.draft")
        with self._storage_errors("write to"):
            if not replace and path.exists():
                return False
            try:
                with self.create(draft) as file:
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

    def create(self, path: Path) -> BinaryIO:
        """Open a new file of the store for writing. All who share the store can use it."""
        with self._storage_errors("write to"):
            return sharing.create(self.root, path)

    def user(self) -> str:
        """Return this user's id if another user has made and shared the store, or else ""."""
        with self._storage_errors("read"):
            return sharing.guest(self.root)

    def delete(self, name: str) -> None:
        """Delete the file, if it exists."""
        with self._storage_errors("delete from"):
            (self.root / name).unlink(missing_ok=True)

    def move(self, name: str, to: str) -> None:
        """Rename the file, if it exists."""
        with self._storage_errors("write to"), suppress(FileNotFoundError):
            sharing.make_folder(self.root, (self.root / to).parent)
            (self.root / name).replace(self.root / to)

    def top(self) -> Iterator[str]:
        """Yield the names of the files and folders at the top."""
        with self._storage_errors("read"), suppress(FileNotFoundError):
            yield from os.listdir(self.root)

    def list(self, folder: str) -> Iterator[Entry]:
        """Yield every file in the folder and its subfolders."""
        return self._walk(folder, lambda name: not _DRAFT.fullmatch(name))

    def drafts(self) -> Iterator[Entry]:
        """Yield the files that writers have yet to finish, or have left when they were killed."""
        for folder in set(self.top()) - {"lost+found"}:
            if (self.root / folder).is_dir() and not folder.startswith("."):
                yield from self._walk(folder, _DRAFT.fullmatch)

    def _walk(self, folder: str, is_wanted: Callable[[str], object]) -> Iterator[Entry]:
        def on_error(error: OSError) -> None:
            # If an unreadable folder were skipped, `gc` would delete the blobs of its records.
            with self._storage_errors("read"), suppress(FileNotFoundError):
                raise error

        _revalidate(self.root / folder)
        for parent, _, names in os.walk(self.root / folder, onerror=on_error):
            for path in (Path(parent, name) for name in sorted(filter(is_wanted, names))):
                with self._storage_errors("read"), suppress(FileNotFoundError):
                    yield Entry(path.relative_to(self.root).as_posix(), path.stat().st_size)

    def _look(self, name: str, action: Callable[[str], T]) -> T | None:
        """Return the result of `action` on the file, or None if the file does not exist."""
        path = f"{self.uri}/{name}"  # A `Path` would take longer than the look-up.
        with self._storage_errors("read"), suppress(FileNotFoundError):
            try:
                return action(path)
            except OSError as error:
                # NFS gives ESTALE if another machine replaces the file during the read.
                if error.errno not in (errno.ENOENT, errno.ESTALE):
                    raise
            _revalidate(path)
            return action(path)
        return None

    @contextmanager
    def _storage_errors(self, verb: str) -> Iterator[None]:
        """Turn an `OSError` in the block into a `StorageError` that says what failed."""
        try:
            yield
        except OSError as error:
            advice = f" {FREE_SPACE}" if error.errno in FULL else ""
            if error.errno == errno.EACCES and verb != "read":
                advice = f" To share it, its owner must run `chmod -R g+rwX {self.root}`."
            raise StorageError(
                f"can't {verb} the store in {self.root}: {error.strerror}.{advice}"
            ) from error


def _contents(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _revalidate(path: Path | str) -> None:
    """Make an NFS client ask its server about `path` again, by opening the nearest folder.

    A client remembers that a name is missing until it sees that the folder has changed, and trusts
    the folder's attributes for up to a minute. Opening the folder fetches them; `stat` does not.
    """
    folder = str(path)
    while folder := folder.rpartition("/")[0]:
        with suppress(OSError):
            os.close(os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
            return
