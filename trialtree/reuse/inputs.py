"""Checks whether the inputs that a result was computed from are still the same.

A result's inputs map `KIND NAME` to a hash. These are the kinds:

- `file`, `folder` (all its files) and `listing` (its names);
- `code`, a Python script without its comments, and `module`, one that a stage found at run time;
- `download`, a file that a library fetches, which counts only on a machine that has it;
- `imports NAMES in FOLDER`, which of these modules are there, and `program`, what `PATH` leads to;
- `library` (one that a stage imports) and `installed` (any other that was loaded);
- `variable`, and `variables` for a list of those that were not set;
- `generator`, the state of a global random generator that the stage drew from;
- `location`, if the result spells out the project's folder.
"""

import os
import shutil
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from trialtree.reuse import file_hashes, installed, keys, supervision
from trialtree.reuse.file_hashes import ABSENT
from trialtree.reuse.locations import Locations
from trialtree.reuse.revision import FOREIGN
from trialtree.reuse.snapshot import CodeSnapshot, source_digest
from trialtree.reuse.tree import Tree
from trialtree.reuse.variables import Variables
from trialtree.store.records import StageRecord, TrialRecord
from trialtree.values import codec

R = TypeVar("R", StageRecord, TrialRecord)

PATH_KINDS = ("file", "code", "download", "folder", "listing", "module")
UNSTABLE = "changed while it was in use"
"""The value of an input that had several. It equals no later value."""
EARLIER_RELEASE = "release earlier"
"""The change that outdates every record that does not say how its inputs were found."""
LIBRARIES, PYTHON_PATH = "the libraries", "PYTHONPATH"
"""The places in `imports` that stand for trialtree's own environment, and for that variable."""


def merge(inputs: dict[str, str], more: Mapping[str, str]) -> None:
    """Add `more` to `inputs`. An input that has two values becomes `UNSTABLE`."""
    for name, value in more.items():
        inputs[name] = value if inputs.get(name, value) == value else UNSTABLE


@dataclass
class Found(Generic[R]):
    """The outcome of a lookup."""

    key: str
    record: R | None
    passed: list[str]
    """The keys of the earlier results that no longer hold."""
    changes: list[str]
    """Why the last of those does not."""


@dataclass
class Checker:
    """Computes the current values of inputs. Use it within the project's `Workspace`."""

    locations: Locations
    snapshot: CodeSnapshot
    variables: Variables
    tree: Tree | None = None
    """For steps, the copy of the project in which a relative path is looked up."""
    retired: Collection[str] = ()
    """The keys of the stages that `--rerun` has replaced."""
    remembered: dict[str, str] | None = None
    """The values computed so far, if nothing can change them while this checker is used."""
    loaded: dict[str, str] = field(default_factory=dict)
    """The values of the libraries that the stages' processes have imported, and so keep."""
    generators: Mapping[str, object] = field(default_factory=dict)
    """The states of the global random generators that the trial has seeded."""

    def value(self, entry: str) -> str:
        """Return the current value of an input."""
        known = self.remembered
        if self.tree is None and entry.startswith(("installed ", "imports ")):
            known = self.loaded
        if known is not None and entry in known:
            return known[entry]
        value = self._compute(*entry.split(" ", 1))
        return value if known is None else known.setdefault(entry, value)

    def changed(self, inputs: Mapping[str, str] | None) -> dict[str, str]:
        """Return the current value of each input that differs from its recorded value."""
        with supervision.paused():
            current = [(entry, old, self.value(entry)) for entry, old in (inputs or {}).items()]
        return {
            entry: now
            for entry, old, now in current
            if now != old and not (now == ABSENT and entry.startswith("download "))
        }

    def outdated(self, record: StageRecord | TrialRecord) -> dict[str, str]:
        """Return what has changed since a record was written, which is nothing if it holds."""
        if not record.observed:
            return {EARLIER_RELEASE: ""}
        uses = record.stages if isinstance(record, TrialRecord) else ()
        rerun = {f"rerun {use.label}": use.key for use in uses if use.key in self.retired}
        return self.changed(record.inputs) | rerun

    def follow(self, key: str, read: Callable[[str], R | None]) -> Found[R]:
        """Find the result for the current inputs, or the key to store it under.

        The first result for some code and arguments is stored under `key`. If its inputs have
        changed, the next key is a hash of that key and their new values. So every version of the
        inputs keeps its own result, and is found again if they change back.
        """
        changed: dict[str, str] = {}
        passed: list[str] = []
        while True:
            if key in self.retired:
                changed = {"rerun it": ""}
            elif (record := read(key)) and (outdated := self.outdated(record)):
                changed = outdated
            else:
                return Found(key, record, passed, [self.explain(entry) for entry in changed])
            passed.append(key)
            key = keys.following(key, changed)

    def explain(self, entry: str) -> str:
        """Describe the change of an input, in the words of a plan."""
        kind, name = entry.split(" ", 1)
        if kind in ("variable", "variables"):
            names = self.variables.matching(name) or name.split(",")[:1]
            return f"the environment variable {' or '.join(names)} changed"
        if kind == "imports":
            place = name.partition(" in ")[2]
            place = place if place in (LIBRARIES, PYTHON_PATH) else self.locations.shown(place)
            return f"a module that is imported or looked for came or went in {place}"
        if kind == "program":
            return f"the program {name} changed"
        if kind in ("library", "installed"):
            return f"the library {name} changed"
        if entry == EARLIER_RELEASE:
            return "an earlier release stored it, without recording all its inputs"
        if kind == "generator":
            return f"the random generator of {name} was seeded differently"
        if kind == "rerun":
            return f"--rerun asked for {name} to run again"
        if kind == "location":
            return "the project has moved, and the result holds one of its paths"
        nouns = {"listing": "list of files in", "folder": "folder", "module": "code in"}
        return f"the {nouns.get(kind, 'file')} {self.locations.shown(name)} changed"

    def of_path(self, kind: str, path: str, is_private: bool = False) -> str:
        """Return the value of an input at one absolute path, in the tree if `is_private`."""
        hidden = self.locations.hidden
        if is_private and self.tree:
            if (copied := self.tree.value(kind, path, hidden)) is not None:
                return copied
            path = self.tree.resolved(path)
        revision = self.snapshot.revision
        if kind != "module" and revision.differs(kind, path):
            return FOREIGN
        if kind == "folder":
            return file_hashes.of_tree(path, hidden)
        if kind == "listing":
            return file_hashes.of_names(path, file_hashes.names_in(path), hidden)
        if kind == "module":  # A sweep runs its snapshot, whatever the file holds by now.
            sources = list(self.snapshot.sources.values())
            found = next((source.digest for source in sources if source.path == path), None)
            return found or source_digest(path, revision)
        return file_hashes.of_script(path) if kind == "code" else file_hashes.of_file(path)

    def importable(self, names: Collection[str], folder: str, is_private: bool) -> list[str]:
        """Return those of the names that Python could import from a folder."""

        def listed(path: str) -> list[str]:
            copied = self.tree.names(path) if self.tree and is_private else None
            return file_hashes.names_in(path) if copied is None else copied

        def is_module(name: str) -> bool:
            return name.endswith((".py", ".so", ".pyc"))

        found = (name for name in listed(folder) if name.partition(".")[0] in names)
        return sorted(
            name.partition(".")[0]
            for name in found
            if is_module(name)
            or ("." not in name and any(map(is_module, listed(f"{folder}/{name}"))))
        )

    def _compute(self, kind: str, name: str) -> str:
        if kind == "generator":
            return codec.digest(self.generators.get(name))[:32]
        if kind == "location":
            return codec.digest(self.locations.roots[name])[:32]
        if kind == "library":
            return codec.digest(self.snapshot.libraries([name]))[:32]
        if kind == "installed":
            return installed.version(name)
        if kind in ("variable", "variables"):
            return self.variables.value(name)
        if kind == "program":
            return self._program(name)
        if kind == "imports":
            return self._imports(*name.split(" in ", 1))
        paths = self.locations.paths(name)
        return " or ".join(dict.fromkeys(self.of_path(kind, p, name[0] == ".") for p in paths))

    def _program(self, name: str) -> str:
        """Return a hash of the program, or nothing if it is the system's or a library's script."""
        own = os.path.dirname(sys.executable)
        found = shutil.which(name, path=os.pathsep.join([self.variables.path, own])) or ""
        if not found or not self.locations.is_input(os.path.realpath(found)):
            return ""
        is_own = os.path.dirname(found) == own and installed.is_entry_point(found)
        return "" if is_own else file_hashes.of_file(found)

    def _imports(self, names: str, place: str) -> str:
        wanted = set(names.split(","))
        if place == PYTHON_PATH:
            parts = filter(None, self.variables.python_path.split(os.pathsep))
            folders = [
                os.path.normpath(os.path.join(self.locations.roots["cwd"], p)) for p in parts
            ]
            found = [(f, self.importable(wanted, f, True)) for f in dict.fromkeys(folders)]
            return self.locations.digest([pair for pair in found if pair[1]])[:32]
        folders = (
            installed.own_folders() if place == LIBRARIES else self.locations.paths(place)[:1]
        )
        present = {n for f in folders for n in self.importable(wanted, f, place[0] == ".")}
        return codec.digest(sorted(present))[:32]
