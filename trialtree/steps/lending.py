"""Gives a step the folders of earlier steps without writing their files again.

A worker holds a hard link to each file that its latest step was given or has made, and the steps
on its machine get further links to those. The supervisor replaces such a link with a copy before a
program writes to it. The store's own files are never linked.
"""

import fcntl
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trialtree.errors import ProcessError
from trialtree.steps import trainer_checkpoints
from trialtree.store.store import Store
from trialtree.values import scratch
from trialtree.values.blob import Blob
from trialtree.values.folder import Folder

_HELD, _DAY = "held", 86_400
_COLLECTED = "`trialtree gc` has deleted {}. Run the step that made it again, with --rerun STEP"


class Lender:
    """The files of one attempt at a step. Without a supervisor, the step gets copies."""

    def __init__(self, store: Store, is_supervised: bool) -> None:
        self._store, self._is_supervised = store, is_supervised
        self._folder = scratch.root() / _HELD
        self._folder.mkdir(exist_ok=True)
        self._used: dict[Path, str] = {}
        """The name in its folder of each held file that this step has used."""
        self.lent: list[tuple[int, int]] = []
        """The device and inode of each file that other steps may be reading too."""
        self.collected: list[tuple[int, int]] = []
        """Those of the placeholders for files that `gc` has deleted."""

    def give(self, folder: Folder, target: Path) -> None:
        """Make `target` look like a private copy of a folder."""
        Folder._of({}, (), folder._empty).copy_to(target)
        collected = trainer_checkpoints.collected(self._store, folder)
        for name, blob, modified in _dated(folder):
            (path := target / name).parent.mkdir(parents=True, exist_ok=True)
            if name in collected:
                if not self._is_supervised:
                    raise ProcessError(_COLLECTED.format(f"{target.name}/{name}") + ".")
                path.write_text(_COLLECTED.format("this file"))
                self.collected.append(_identity(path))
            elif self._may_share(folder, name):
                self._link(blob, modified, name, path)
                self.lent.append(_identity(path))
                continue
            else:
                blob.copy_to(path).chmod(0o755 if name in folder._executable else 0o644)
            os.utime(path, (modified, modified))

    def keep(self, made: Folder) -> None:
        """Hold the files that the step has made."""
        for name, blob, modified in _dated(made):
            if blob._file and self._may_share(made, name):
                with suppress(OSError):  # It is held already, or there are no hard links.
                    self._used[held := self._folder / f"{blob.name}@{modified}"] = name
                    _date(blob._file, modified)
                    os.link(blob._file, held)

    def release(self) -> None:
        """Let go of the files that only earlier steps have used."""
        for path in set(self._folder.iterdir()) - self._used.keys():
            path.unlink()

    def check(self) -> None:
        """Raise `ProcessError` if a lent file was written to, as a container's daemon could."""
        if name := next((n for path, n in self._used.items() if not _is_intact(path)), None):
            raise ProcessError(
                f"{name} of an earlier step was changed by a program outside the step, while "
                "other steps may have been reading it. Give that program a copy."
            )

    def _may_share(self, folder: Folder, name: str) -> bool:
        """Return false for a file that was rewritten for this step, and so is no `raw` blob."""
        is_plain = folder.blob(name).name.endswith(".raw") and name not in folder._executable
        return self._is_supervised and is_plain

    def _link(self, blob: Blob[bytes], modified: int, name: str, path: Path) -> None:
        """Link `path` to this machine's copy of a blob, and fetch that if there is none."""
        held = self._folder / f"{blob.name}@{modified}"
        with _alone_with(blob):
            if not _is_intact(held):
                held.unlink(missing_ok=True)
                workers = f"{socket.gethostname()}@*/{_HELD}/{held.name}"
                for other in filter(_is_intact, self._folder.parents[1].glob(workers)):
                    with suppress(OSError):  # That worker has just let it go.
                        os.link(other, held)
                        break
                else:
                    _date(blob.copy_to(held), modified)
        try:
            os.link(held, path)
        except OSError:  # BeeGFS and AFS link only within a folder.
            held.rename(path)
        else:
            self._used[held] = name


def _dated(folder: Folder) -> Iterator[tuple[str, Blob[bytes], int]]:
    """Yield each file with the time that it shows to a step, which a write would change.

    The times follow the names, so they don't tell a script whether a file was held or fetched.
    """
    yesterday = (int(time.time()) // _DAY - 1) * _DAY
    for index, name in enumerate(folder.names):
        yield name, folder.blob(name), yesterday + index


def _date(path: Path, modified: int) -> None:
    path.chmod(0o644)
    os.utime(path, (modified, modified))


def _is_intact(held: Path) -> bool:
    with suppress(OSError):
        return held.stat().st_mtime == int(held.name.rpartition("@")[2])
    return False


def _identity(path: Path) -> tuple[int, int]:
    return (found := path.stat()).st_dev, found.st_ino


@contextmanager
def _alone_with(blob: Blob[bytes]) -> Iterator[None]:
    """Wait until no other worker on this machine is fetching the blob."""
    with open(scratch.cache_folder() / f"{socket.gethostname()}.lock", "a") as lock:
        with suppress(OSError):  # Where there are no locks, each worker may fetch it.
            fcntl.lockf(lock, fcntl.LOCK_EX, 1, int(blob.name[:7], 16))
        yield
