"""Folders of files that are passed between stages by the hashes of their contents."""

import os
import stat
import warnings
from collections.abc import Container, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic_core import core_schema

from trialtree.values import scratch
from trialtree.values.blob import Blob


class Folder:
    """An immutable copy of a folder, such as a saved model, identified by its contents.

    A stage can take and return folders of any size. Each file is a blob, so equal files are stored
    once, and a trial's driver passes a folder on without reading it. A folder can be used as a
    path, as in `from_pretrained(folder)`, and then stands for `folder.path()`.

    Empty sub-folders and the executable bit are kept, but times and owners are not. A symbolic
    link is replaced by what it points to. A broken or circular link, a socket or a pipe is left
    out with a warning.

    >>> model.save_pretrained("out")  # doctest: +SKIP
    >>> Folder("out").names  # doctest: +SKIP
    ['config.json', 'model.safetensors']
    """

    _copy: Path | None = None

    def __init__(self, path: str | os.PathLike[str]) -> None:
        """Copy the folder's files now, so that later changes to them have no effect."""
        self._capture(Path(path), take=False)

    @classmethod
    def take(cls, path: str | os.PathLike[str]) -> "Folder":
        """Capture a folder that the caller gives up. Its files may be moved instead of copied."""
        folder = cls.__new__(cls)
        folder._capture(Path(path), take=True)
        return folder

    @classmethod
    def _of(
        cls, files: Mapping[str, Blob[Any]], executable: Iterable[str], empty: Iterable[str]
    ) -> "Folder":
        folder = cls.__new__(cls)
        folder._files = dict(files)
        folder._executable, folder._empty = tuple(executable), tuple(empty)
        return folder

    @property
    def names(self) -> list[str]:
        """The relative POSIX paths of the files, sorted."""
        return list(self._files)

    def blob(self, name: str) -> Blob[bytes]:
        """Return one file as a blob, or raise `FileNotFoundError`."""
        if name not in self._files:
            raise FileNotFoundError(f"the folder has no file {name!r}. It has {self.names!s:.300}")
        return self._files[name]

    def read(self, name: str) -> bytes:
        """Return the contents of one file, or raise `FileNotFoundError`."""
        return self.blob(name).read()

    def copy_to(self, path: str | os.PathLike[str]) -> Path:
        """Write a private copy into the folder `path`, and return that path.

        The folder is created if necessary. Files of the same names are replaced, and others stay.
        """
        target, executable = Path(path), set(self._executable)
        for name in ("", *self._empty):
            (target / name).mkdir(parents=True, exist_ok=True)
        for name, blob in self._files.items():
            file = blob.copy_to(target / name)
            if name in executable:
                mode = file.stat().st_mode
                file.chmod(mode | (mode & 0o444) >> 2)
        return target

    def path(self) -> Path:
        """Return a temporary copy, which is removed when the running stage or trial ends.

        Later calls return the same copy. Changing it does not change this folder. Outside a sweep,
        it is removed at exit.
        """
        if self._copy is None or not self._copy.exists():
            self._copy = self.copy_to(scratch.folder())
        return self._copy

    def __fspath__(self) -> str:
        return str(self.path())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Folder) and other._contents() == self._contents()

    def __hash__(self) -> int:
        return hash(self._contents())

    def __repr__(self) -> str:
        return f"<Folder of {len(self._files)} file{'s' * (len(self._files) != 1)}>"

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        return core_schema.is_instance_schema(cls)

    def _with(self, other: "Folder") -> "Folder":
        """Return this folder with those files of another that it lacks."""
        added = [name for name in other._executable if name not in self._files]
        files = dict(sorted((other._files | self._files).items()))
        return self._of(files, sorted([*self._executable, *added]), self._empty)

    def _replacing(self, files: Mapping[str, Blob[Any]]) -> "Folder":
        """Return this folder with other contents for some of its files."""
        return self._of(self._files | dict(files), self._executable, self._empty)

    def _without(self, names: Container[str]) -> "Folder":
        """Return this folder without these files."""
        files = {name: blob for name, blob in self._files.items() if name not in names}
        return self._of(files, filter(files.__contains__, self._executable), self._empty)

    def _contents(self) -> tuple[Any, ...]:
        return tuple(self._files.items()), self._executable, self._empty

    def _capture(self, root: Path, take: bool) -> None:
        found = dict(sorted(_walk(root, "", [root.resolve()])))
        files = {name: info for name, info in found.items() if info}
        self._empty = tuple(name for name in found if name and name not in files)
        self._executable = tuple(n for n, info in files.items() if info.st_mode & stat.S_IXUSR)
        # A file that has another name may be someone else's. Links are copied before any move.
        real = root.resolve()
        movable = {
            name
            for name, info in files.items()
            if take and info.st_nlink == 1 and (real / name).resolve() == real / name
        }
        blobs = {name: Blob.of_file(root / name) for name in files if name not in movable}
        blobs |= {name: Blob._taking(root / name) for name in movable}
        self._files = {name: blobs[name] for name in files}


def _walk(root: Path, name: str, above: list[Path]) -> Iterator[tuple[str, os.stat_result | None]]:
    """Yield the name and status of each file below `name`, and None for each empty folder."""
    is_empty = True
    for path in (root / name).iterdir():
        inner = f"{name}/{path.name}".removeprefix("/")
        if path.is_file():
            yield inner, path.stat()
        elif path.is_dir() and not any(a.is_relative_to(path.resolve()) for a in above):
            yield from _walk(root, inner, [*above, path.resolve()])
        else:
            reason = "it is a broken or circular link, or a special file"
            warnings.warn(f"{path} is left out of the folder: {reason}.", stacklevel=1)
            continue
        is_empty = False
    if is_empty:
        yield name, None
