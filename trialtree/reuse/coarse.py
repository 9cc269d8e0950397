"""The inputs of work whose reads were not seen: everything that it is likely to have used."""

import os
from collections.abc import Iterable, Iterator

from trialtree.reuse import file_hashes, installed, supervision
from trialtree.reuse.inputs import Checker
from trialtree.reuse.locations import is_below

MAX_PATH_LENGTH = 1000


def inputs(checker: Checker, texts: Iterable[str], without: str = "") -> dict[str, str]:
    """Return the whole project, the libraries, and the paths and variables that are named.

    `without` is given for work of the past, whose working folder is unknown. It is the absolute
    path of the sweep file, whose contents then count only if a text names it.
    """
    locations, texts = checker.locations, list(texts)
    roots = {locations.roots[role] for role in ("project", "code", "code" if without else "cwd")}
    roots = {r for r in roots - {"/", locations.roots["home"]} if "-packages" not in r}
    roots.add(locations.roots["project"])
    outermost = [r for r in roots if not any(r != other and is_below(r, other) for other in roots)]
    entries = [entry for root in outermost for entry in _covering(root, without, checker)]
    entries += [f"listing {locations.name(folder)}" for folder in installed.own_folders()]
    names = checker.variables.named_in(" ".join(texts))
    for path, file in checker.tree.files.items() if checker.tree else ():
        names |= checker.variables.named_in(file.data.decode("latin-1"), path.endswith(".py"))
    with supervision.paused():
        found = {e: checker.value(e) for e in (*entries, *checker.variables.entries(names))}
    return found | named_by([*texts, *(text.partition("=")[2] for text in texts)], checker)


def _covering(path: str, without: str, checker: Checker) -> Iterator[str]:
    """Yield the inputs that cover all that is at a path, apart from the file `without`."""
    locations = checker.locations
    name = locations.name(path, locations.roots["cwd"] if checker.tree else None)
    name = name.replace(",cwd:", ":", 1)  # The project is the same wherever a command starts.
    if not is_below(without, path):
        yield f"{'folder' if os.path.isdir(path) else 'file'} {name}"
    elif path != without:
        yield f"listing {name}"
        for inner in file_hashes.counted(path, file_hashes.names_in(path), locations.hidden):
            yield from _covering(os.path.join(path, inner), without, checker)


def named_by(texts: Iterable[str], checker: Checker) -> dict[str, str]:
    """Return the files and folders that the texts name as inputs, with their current values."""
    with supervision.paused():
        return {entry: checker.value(entry) for entry in _entries(texts, checker)}


def _entries(texts: Iterable[str], checker: Checker) -> Iterator[str]:
    locations = checker.locations
    folder = locations.roots["cwd"] if checker.tree else os.getcwd()
    for text in sorted({text for text in texts if 0 < len(text) < MAX_PATH_LENGTH}):
        given = os.path.expanduser(text) if text.startswith("~/") else text
        path = os.path.normpath(os.path.join(folder, given))
        if os.path.exists(path) and locations.is_input(path) and not locations.is_too_wide(path):
            name = locations.name(path, None if os.path.isabs(given) else folder)
            yield f"{'folder' if os.path.isdir(path) else 'file'} {name}"
