"""The inputs of work whose reads were not seen: everything that it is likely to have used."""

import os
from collections.abc import Iterable, Iterator

from trialtree.dependencies import installed, supervision
from trialtree.dependencies.inputs import Checker
from trialtree.dependencies.locations import is_below

MAX_PATH_LENGTH = 1000


def inputs(checker: Checker, texts: Iterable[str]) -> dict[str, str]:
    """Return the whole project, the libraries, and the paths and variables that are named."""
    locations, texts = checker.locations, list(texts)
    roots = {locations.roots[role] for role in ("project", "code", "cwd")}
    roots = {r for r in roots - {"/", locations.roots["home"]} if "-packages" not in r}
    roots.add(locations.roots["project"])
    outermost = [r for r in roots if not any(r != other and is_below(r, other) for other in roots)]
    entries = [f"folder {locations.name(root, locations.roots['cwd'])}" for root in outermost]
    entries += [f"listing {locations.name(folder)}" for folder in installed.own_folders()]
    names = checker.variables.named_in(" ".join(texts))
    for path, file in checker.tree.files.items() if checker.tree else ():
        names |= checker.variables.named_in(file.data.decode("latin-1"), path.endswith(".py"))
    with supervision.paused():
        found = {e: checker.value(e) for e in (*entries, *checker.variables.entries(names))}
    return found | named_by([*texts, *(text.partition("=")[2] for text in texts)], checker)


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
