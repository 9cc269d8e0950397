"""A store's files in a folder, local or mounted."""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trialtree.core.errors import StorageError
from trialtree.store.backends.base import Entry

DRAFTS = "drafts"
"""Holds files while they are written, and what a killed writer left."""
FULL = (errno.ENOSPC, errno.EDQUOT)
FREE_SPACE = "Stored results are intact. Free some space (see `trialtree gc`), then run again."


class Folder:
    def __init__(self, root: Path) -> None:
        self.root, self.uri = root, str(root)

    def read(self, name: str) -> bytes | None:
        with self._explained("read"), suppress(FileNotFoundError):
            return (self.root / name).read_bytes()
        return None

    def size(self, name: str) -> int | None:
        with self._explained("read"), suppress(FileNotFoundError):
            return (self.root / name).stat().st_size
        return None

    def write(self, name: str, data: bytes, *, replace: bool) -> bool:
        path, draft = self.root / name, self.root / DRAFTS / f"{uuid.uuid4().hex}.tmp"
        with self._explained("write to"):
            if not replace and path.exists():
                return False
            for folder in (path.parent, draft.parent):
                folder.mkdir(parents=True, exist_ok=True)
            try:
                with draft.open("wb") as file:
                    file.write(data)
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
        with self._explained("delete from"):
            (self.root / name).unlink(missing_ok=True)

    def move(self, name: str, to: str) -> None:
        with self._explained("write to"), suppress(FileNotFoundError):
            (self.root / to).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).replace(self.root / to)

    def list(self, folder: str) -> Iterator[Entry]:
        def unreadable(error: OSError) -> None:
            # Skipped in silence, a folder's records would keep nothing safe from `gc`.
            with self._explained("read"), suppress(FileNotFoundError):
                raise error

        for parent, _, names in os.walk(self.root / folder, onerror=unreadable):
            for path in (Path(parent, name) for name in sorted(names)):
                with self._explained("read"), suppress(FileNotFoundError):
                    about = path.stat()
                    name = path.relative_to(self.root).as_posix()
                    yield Entry(name, about.st_size, about.st_mtime)

    @contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            advice = f" {FREE_SPACE}" if error.errno in FULL else ""
            raise StorageError(
                f"can't {verb} the store in {self.root}: {error.strerror}.{advice}"
            ) from error
