"""The versions of the libraries that a program has loaded, perhaps in another environment.

They are read from the environment's folder, so checking them starts no other interpreter. A
library is named `NAME` in trialtree's own environment, and `NAME in FOLDER` in any other.
"""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from trialtree.reuse import file_hashes

_COMPUTES_NOTHING = re.compile(
    r"pip|setuptools|wheel|packaging|typing_extensions|filelock|psutil|tqdm|rich|pygments|colorama"
    r"|certifi|idna|urllib3|requests|mlflow\w*|wandb|tensorboard\w*|sentry_sdk|trialtree|ray"
)
"""Libraries that are often upgraded along with others, and that change no result."""


def providers(package: str) -> list[str]:
    """Return the names of the libraries that provide the top-level package at this path."""
    folder, top = os.path.split(package)
    if top.endswith(("-info", ".pth")) or top in ("", ".", "__pycache__") or "__editable__" in top:
        return []
    names = _owners(folder, os.stat(folder).st_mtime_ns).get(top, [top])
    is_own = real(folder) in (real(os.path.abspath(own)) for own in sys.path)
    where = "" if is_own else f" in {folder}"
    return [name + where for name in names if computes(name)]


def computes(name: str) -> bool:
    """Return whether a library or top-level module can change a result."""
    return not _COMPUTES_NOTHING.fullmatch(name)


def own_folders() -> list[str]:
    """Return the folders of this process's installed libraries."""
    return [folder for folder in sys.path if folder.endswith("-packages")]


def is_entry_point(program: str) -> bool:
    """Return whether a program of an environment is its interpreter, or starts a library in it."""
    with open(program, "rb") as file:
        return "python" in os.path.basename(program) or b"python" in file.readline(300)


def required_by(modules: Iterable[str], *, extras: bool = False) -> set[str]:
    """Return the libraries of these top-level modules, and all that those may compute with.

    An optional requirement counts if this process has imported it, or with `extras` if it is one
    of the modules' own libraries.
    """
    owners: dict[str, list[str]] = {}
    found: dict[str, Path] = {}
    for folder in filter(os.path.isdir, reversed(_searched())):
        modified = os.stat(folder).st_mtime_ns
        found |= _metadata(folder, modified)
        owners |= {top.partition(".")[0]: n for top, n in _owners(folder, modified).items()}
    imported = {name for top in owners.keys() & sys.modules.keys() for name in owners[top]}
    queue, reached = [name for m in modules for name in owners.get(m.partition(".")[0], ())], set()
    if extras:
        queue += [n for name in queue if name in found for n, _ in _requires(found[name])]
    while queue:
        if (name := queue.pop()) in found and name not in reached and computes(name):
            reached.add(name)
            queue += [n for n, optional in _requires(found[name]) if not optional or n in imported]
    return reached


def version(library: str) -> str:
    """Return a library's version, with a hash of its files if the version is no proof."""
    name, _, place = library.partition(" in ")
    folders = [place] if place else _searched()
    for folder in folders:
        with suppress(OSError):
            if found := _metadata(folder, os.stat(folder).st_mtime_ns).get(name):
                number = found.name.removesuffix(found.suffix).partition("-")[2]
                if (found / "direct_url.json").exists():  # It came from a folder or a repository.
                    return f"{number} {file_hashes.of_file(str(found / 'RECORD'))}"
                return number
    # Only now, because an earlier folder may hold a command or data under a library's name.
    for folder in folders:
        with suppress(OSError):
            if os.path.exists(path := os.path.join(folder, name)):
                return file_hashes.of_tree(path)
    return file_hashes.ABSENT


def _searched() -> list[str]:
    """Return `sys.path` without the copies that libraries carry, which only some processes add."""
    return [folder for folder in sys.path if "-packages/" not in folder.rstrip("/")]


@lru_cache(maxsize=64)
def _metadata(folder: str, modified: int) -> dict[str, Path]:
    """Return the metadata folder of each library in `folder`, by its normalised name."""
    found = sorted(Path(folder).glob("*-*.*-info"))
    return {_normalised(path.name.partition("-")[0]): path for path in found}


@lru_cache(maxsize=256)
def real(folder: str) -> str:
    """Resolve an environment's folder once, since the supervisor stops at each of its parts."""
    return os.path.realpath(folder)


def _normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


@lru_cache(maxsize=1024)
def _requires(metadata: Path) -> list[tuple[str, bool]]:
    """Return each library that this one requires, and whether it does so only in an extra."""
    file = metadata / "METADATA"
    headers = file.read_text("utf-8", "replace").partition("\n\n")[0] if file.is_file() else ""
    lines = re.findall(r"^Requires-Dist: *([\w.-]+)(.*)", headers, re.MULTILINE)
    return [(_normalised(name), "extra" in rest) for name, rest in lines]


@lru_cache(maxsize=64)
def _owners(folder: str, modified: int) -> dict[str, list[str]]:
    """Return the libraries that have put files under each name in `folder`."""
    owners = defaultdict(list)
    for name, metadata in _metadata(folder, modified).items():
        for listing in filter(Path.is_file, (metadata / "RECORD", metadata / "top_level.txt")):
            for top in set(re.findall(r"^[^/,\n]+", listing.read_text("utf-8"), re.MULTILINE)):
                owners[top].append(name)
    return {top: sorted(set(names)) for top, names in owners.items()}
