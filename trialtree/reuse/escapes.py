"""Finds what a step has read past its private folder, and that others may have changed."""

import os
from collections.abc import Container, Iterator, Mapping

from trialtree.reuse import file_hashes
from trialtree.reuse.inputs import UNSTABLE, Checker
from trialtree.reuse.kernel.log import signature

ADVICE = "Write it under {out}, or by a relative path, which is private to the trial."


def first(inputs: Mapping[str, str], checker: Checker, own: Container[str], timed: bool) -> str:
    """Return why a step's inputs may differ from those of the sweep's other steps, or "".

    `own` has the paths that the trial's steps wrote. `timed` is false on a cluster, where the
    nodes get their copies of files after the sweep has started.
    """
    tree, locations = checker.tree, checker.locations
    assert tree
    for entry, value in inputs.items():
        kind, name = entry.split(" ", 1)
        if kind not in ("file", "code", "folder"):
            continue
        path, is_private = locations.paths(name)[0], name.startswith(".")
        if path in own or path.startswith(locations.caches):
            continue
        if not is_private and tree.file(path):
            if value != checker.of_path(kind, path, is_private=True):
                return (
                    f"it read {path} by its absolute path, as an editable install does, and that "
                    "is no longer the file that the sweep has copied. Run the sweep file again, "
                    "and use a relative path if you want to edit it meanwhile."
                )
            continue
        changed = (p for p in _newer(kind, path, checker, is_private) if p not in own)
        if found := path if value == UNSTABLE else timed and next(changed, ""):
            return (
                f"it read {found}, which has changed since the sweep started, so other trials "
                "may have read something else. If you changed it, run the sweep again. If a step "
                f"did: {ADVICE}"
            )
    return ""


def _newer(kind: str, path: str, checker: Checker, is_private: bool) -> Iterator[str]:
    """Yield the files at or below a path that are read live, and are newer than the sweep."""
    tree, hidden = checker.tree, checker.locations.hidden
    assert tree
    files = file_hashes.signatures(path, hidden) if kind == "folder" else [(path, signature(path))]
    for file, found in files:
        is_newer = found and found[2] > tree.since * 1e9 and os.path.isfile(file)
        if is_newer and not (is_private and tree.value("file", file, hidden)):
            yield file
