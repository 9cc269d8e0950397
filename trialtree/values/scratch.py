"""Temporary files and folders on disk, which are removed even if their process is killed."""

import atexit
import fcntl
import hashlib
import itertools
import json
import os
import shutil
import socket
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

MARK = ".unfinished.json"
"""The file that has a folder from `named` set aside, instead of removed. It names a `store`."""

_lifetimes: list[list[Path]] = []
"""The folders of each running trial or stage, outermost first."""
_current: ContextVar[list[Path]] = ContextVar("scratch")


def cache_folder() -> Path:
    """Return trialtree's own folder among the user's caches."""
    caches = os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.path.abspath(caches), "trialtree")


def root() -> Path:
    """Return the folder that holds this process's temporary files. It is removed at exit.

    It lies in the user's cache folder, because `/tmp` is often small or in memory. No file in it
    counts as a stage's input or output.
    """
    parent = cache_folder() / "scratch"
    try:
        own = _claim(parent, os.getpid())
        own.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        advice = "Set XDG_CACHE_HOME to a writable folder"
        raise OSError(error.errno, f"{error.strerror}. {advice}", str(parent)) from None
    return own


def new_path() -> Path:
    """Return an unused path in `root`. The caller creates it and removes it."""
    return root() / uuid.uuid4().hex


def folder() -> Path:
    """Return a new, empty folder that is removed when the running stage or trial ends."""
    path = new_path()
    path.mkdir()
    # A new thread inherits no `ContextVar`, and the outermost lifetime is surely long enough.
    _current.get(_lifetimes[0] if _lifetimes else []).append(path)
    return path


@contextmanager
def named(name: str) -> Iterator[Path]:
    """Yield an empty folder whose path depends only on `name`, unless that one is in use."""
    for number in itertools.count():
        path = root().with_name(f"{socket.gethostname()}@{name}-{number}")
        with open(f"{path}.lock", "a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            except OSError:  # Where there are no locks, only a new folder is safe.
                if path.exists():
                    continue
            if not os.fstat(lock.fileno()).st_nlink:  # Another process has just cleared it up.
                continue
            _clear(path)
            path.mkdir(mode=0o700)
            try:
                yield path
            finally:
                _remove(path, os.getpid())
            return


def set_aside(also_in_use: bool = False) -> Iterator[tuple[Path, dict[str, str]]]:
    """Yield each marked folder with its mark. With `also_in_use`, look on other machines too."""
    for parent in ("unfinished", "scratch")[: 1 + also_in_use]:
        for mark in list((cache_folder() / parent).glob(f"*/{MARK}")):
            try:
                details = json.loads(mark.read_text())
            except (OSError, ValueError):  # Another process has just moved it.
                continue
            yield mark.parent, details


@contextmanager
def lifetime() -> Iterator[None]:
    """Remove the folders that `folder` makes during the block when the block ends."""
    made: list[Path] = []
    token, process = _current.set(made), os.getpid()
    _lifetimes.append(made)
    try:
        yield
    finally:
        _lifetimes[:] = [other for other in _lifetimes if other is not made]
        _current.reset(token)
        for path in made if os.getpid() == process else ():
            shutil.rmtree(path, ignore_errors=True)


@cache
def _claim(parent: Path, process: int) -> Path:
    """Return a path that stays locked while this process lives, and clear up after dead ones."""
    parent.mkdir(parents=True, exist_ok=True)
    # On a shared file system, another machine's locks may be invisible.
    host = socket.gethostname()
    for other in parent.iterdir():
        if other.name.rpartition("@")[0] == host and other.is_dir():
            with suppress(OSError), open(f"{other}.lock", "r+") as held:
                fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _remove(other, process)
    own = parent / f"{host}@{uuid.uuid4().hex[:12]}"
    descriptor = os.open(f"{own}.lock", os.O_RDWR | os.O_CREAT, 0o600)
    with suppress(OSError):  # Where there are no locks, no process can clear up either.
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    atexit.register(_remove, own, process)
    return own


def _remove(path: Path, process: int) -> None:
    if os.getpid() == process:  # A forked process inherits its parent's exit handlers.
        _clear(path)
        Path(f"{path}.lock").unlink(missing_ok=True)


def _clear(path: Path) -> None:
    """Remove a folder, or set it aside in place of an older one with the same mark."""
    with suppress(OSError, ValueError):
        name = hashlib.sha256((path / MARK).read_bytes()).hexdigest()[:32]
        target = cache_folder() / "unfinished" / name
        target.parent.mkdir(exist_ok=True)
        shutil.rmtree(target, ignore_errors=True)
        path.rename(target)
        for other, details in set_aside():
            if "://" not in details["store"] and not os.path.exists(details["store"]):
                shutil.rmtree(other, ignore_errors=True)
    shutil.rmtree(path, ignore_errors=True)
