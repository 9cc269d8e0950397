"""Finds the files that a job needs. Those of steps are unknown, so their whole folder counts."""

import os
from collections.abc import Iterator
from pathlib import Path

from trialtree.reuse.locations import is_environment

_OUTPUTS = ("__pycache__", "wandb", "mlruns", "mlflow.db", "lightning_logs", "multirun")
"""What libraries write beside a script."""


def walk(path: Path) -> Iterator[Path]:
    """Yield the file `path`, or the files below it except hidden ones and `__pycache__`."""
    if path.is_file():
        yield path
    for parent, folders, names in os.walk(path, followlinks=True):
        folders[:] = [name for name in folders if name[0] != "." and name != "__pycache__"]
        yield from filter(Path.is_file, (Path(parent, n) for n in names if n[0] != "."))


def environment_of(path: Path) -> Path | None:
    """Return the Python environment that `path` is, or whose program it is. None can be moved."""
    for folder in [path, *([path.parent.parent] if path.parent.name == "bin" else [])]:
        if is_environment(folder):
            return folder
    return None


def parts(folder: Path, limit: int) -> list[Path]:
    """Return the files and folders of a project, smallest first, so that its code fits a job."""
    return [path for _, path in sorted(_sized_parts(folder, limit))]


def _sized_parts(folder: Path, limit: int) -> Iterator[tuple[int, Path]]:
    """Yield each entry with its size. A folder over the limit is split if it holds code."""
    for path in folder.iterdir():
        is_home = os.path.isdir(path / "store" / "sweeps")
        if environment_of(path):
            yield 0, path
        elif path.name[0] != "." and path.name not in _OUTPUTS and not is_home:
            size = _size(path, limit)
            if size > limit and (any(path.glob("*.py")) or any(path.glob("*/__init__.py"))):
                yield from _sized_parts(path, limit)
            else:
                yield size, path


def _size(path: Path, limit: int) -> int:
    """Return the size of a file or folder, counting no further than just past `limit`."""
    size = 0
    for file in walk(path):
        if (size := size + file.stat().st_size) > limit:
            break
    return size
