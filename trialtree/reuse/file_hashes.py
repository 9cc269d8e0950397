"""Hashes of files and folders, which are computed again only if their metadata have changed."""

import ast
import hashlib
import marshal
import os
import stat
import time
import uuid
import warnings
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path

from trialtree.reuse.kernel.log import signature
from trialtree.values import codec, scratch

ABSENT, FOLDER, SPECIAL = "absent", "a folder", "not a regular file"
SKIPPED = {"__pycache__", ".git", ".ipynb_checkpoints", ".DS_Store", ".trialtree"}
"""The names that are no part of a folder's contents."""
REMEMBERED_BYTES = 1_000_000
"""The size from which a hash is kept on disk for later commands."""
REMEMBERED_SOURCE_BYTES = 20_000
RECENT_SECONDS = 2.0
"""A file that changed this recently may change again with the same timestamp."""

_known: dict[str, str] = {}
_walks: ContextVar[dict[str, list[tuple[str, list[int]]]]] = ContextVar("walks")


def of_file(path: str) -> str:
    """Return a hash of the file's contents, or a word for what else is at `path`."""
    if (found := signature(path)) is None:
        return ABSENT
    if not os.path.isfile(path):
        return FOLDER if os.path.isdir(path) else SPECIAL
    return _remembered([(path, found)], lambda: _sha256(path))


@lru_cache(maxsize=4096)
def of_data(data: bytes) -> str:
    """Return what `of_file` does for a file with these contents."""
    return hashlib.sha256(data).hexdigest()[:32]


@lru_cache(maxsize=4096)
def of_code(source: bytes) -> str:
    """Return a hash of Python source that its comments and layout don't change."""

    def normalised() -> str:
        try:
            with warnings.catch_warnings(action="ignore"):
                return codec.digest(ast.unparse(ast.parse(source)))[:32]
        except (SyntaxError, ValueError, RecursionError):  # It may be for a newer Python.
            return of_data(source)

    if len(source) < REMEMBERED_SOURCE_BYTES:
        return normalised()
    return _kept_on_disk(f"code-{of_data(source)}", normalised)


def of_script(path: str) -> str:
    """Return `of_code` for a file, or a word for what else is at `path`."""
    try:
        return of_code(Path(path).read_bytes()) if os.path.isfile(path) else of_file(path)
    except OSError:
        return ABSENT


def of_tree(path: str, excluded: Container[str] = ()) -> str:
    """Return a hash of the names and contents of the files in a folder, or that of a file."""
    if not os.path.isdir(path):
        return of_file(path)
    files = signatures(path, excluded)

    def hashed(name: str, found: list[int]) -> str:
        return of_file(name) if found[0] >= REMEMBERED_BYTES else _sha256(name)

    return _remembered(
        files, lambda: codec.digest([(n[len(path) :], hashed(n, f)) for n, f in files])[:32]
    )


def of_names(folder: str, names: Iterable[str], excluded: Container[str] = ()) -> str:
    """Return a hash of the names in a folder."""
    return codec.digest(counted(folder, names, excluded))[:32]


def counted(folder: str, names: Iterable[str], excluded: Container[str]) -> list[str]:
    """Return those of the names that are part of a folder's contents, sorted."""
    return sorted(name for name in set(names) - SKIPPED if f"{folder}/{name}" not in excluded)


def names_in(folder: str) -> list[str]:
    """Return the names in a folder. One that is missing has none."""
    try:
        return os.listdir(folder)
    except OSError:
        return []


def signatures(folder: str, excluded: Container[str] = ()) -> list[tuple[str, list[int]]]:
    """Return the path and metadata of each file below a folder, following links once."""
    walks = _walks.get({})
    if folder not in walks:
        walks[folder] = list(_walk(folder, excluded))
    return walks[folder]


@contextmanager
def one_walk() -> Iterator[None]:
    """Let the block look at each folder only once. It must always exclude the same paths."""
    token = _walks.set({})
    try:
        yield
    finally:
        _walks.reset(token)


def _walk(folder: str, excluded: Container[str]) -> Iterator[tuple[str, list[int]]]:
    queue, seen = [folder], set()
    while queue:
        if (real := os.path.realpath(parent := queue.pop())) in seen:
            continue
        seen.add(real)
        if "pyvenv.cfg" in (names := names_in(parent)) and parent != folder:
            continue
        for name in counted(parent, names, excluded):
            try:
                found = os.stat(path := f"{parent}/{name}")
            except OSError:
                continue
            if stat.S_ISREG(found.st_mode):
                yield path, [found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino]
            elif stat.S_ISDIR(found.st_mode):
                queue.append(path)


def _sha256(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            # `hashlib.file_digest` spends longer on its buffer than a small file takes to hash.
            digest = hashlib.sha256()
            while data := file.read(65536):
                digest.update(data)
            return digest.hexdigest()[:32]
    except OSError:
        return ABSENT


def _remembered(files: list[tuple[str, list[int]]], compute: Callable[[], str]) -> str:
    """Return the hash that was computed when the files had the same metadata, or compute it."""
    key = hashlib.sha256(marshal.dumps(files, 2)).hexdigest()  # JSON takes several times as long.
    if key in _known:
        return _known[key]
    if any(time.time() - changed / 1e9 < RECENT_SECONDS for _, (_, _, changed, _) in files):
        return compute()
    if sum(size + 4096 for _, (size, *_) in files) < REMEMBERED_BYTES:
        return _known.setdefault(key, compute())
    return _known.setdefault(key, _kept_on_disk(key, compute))


def _kept_on_disk(key: str, compute: Callable[[], str]) -> str:
    cache = scratch.cache_folder() / "hashes"
    with suppress(OSError):
        if stored := (cache / key).read_text():
            return stored
    value = compute()
    with suppress(OSError):  # Without a writable cache, the next command only takes longer.
        cache.mkdir(parents=True, exist_ok=True)
        (draft := cache / uuid.uuid4().hex).write_text(value)
        draft.replace(cache / key)
    return value
