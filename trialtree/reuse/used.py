"""Turns the events of a recording into the inputs and outputs of its result."""

import os
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from trialtree.core import redaction
from trialtree.reuse import coarse, file_hashes, installed, supervision, variables
from trialtree.reuse.inputs import LIBRARIES, PYTHON_PATH, UNSTABLE, Checker, merge
from trialtree.reuse.kernel.log import MAX_FILES_PER_FOLDER, parents, signature
from trialtree.reuse.locations import Locations, is_below
from trialtree.reuse.recording import Event, Recording
from trialtree.reuse.revision import FOREIGN
from trialtree.reuse.snapshot import Source
from trialtree.reuse.startup.trialtree_tracer import served
from trialtree.reuse.tree import SCRIPTS, SETTINGS

MAX_TEXT_BYTES = 1_000_000
MAX_DOWNLOAD_BYTES = 16_000_000
"""A larger file of the Hugging Face Hub counts by its revision alone."""
_READS = {"read": "file", "update": "file", "execute": "file", "probe": "file", "list": "listing"}
_READS |= {"whole": "folder", "declared": "folder", "crowd": "folder"}
_STANDARD = sys.stdlib_module_names
_WRITES = ("write", "mkdir", "append", "output folder")
_HAND_WORK_ON = ("srun", "ssh", "docker", "podman", "kubectl")
"""The programs that have their work done by a process which is not their descendant."""
_REFUSALS = {
    "overwritten": "{} was overwritten by another trial before this one had read it back",
    "left": "it read {}, which the same command had written for other settings or inputs",
    "protected": "it tried to change your own file {}",
    "linked": "it tried to change {}, in a folder of yours that is too large to be mirrored",
    "collected": "it read {}, which gc has deleted. Make it again with --rerun STEP",
    "repository": "it tried to change your git repository {}",
}


@dataclass
class Used:
    """What a block of code has read and written."""

    inputs: dict[str, str] = field(default_factory=dict)
    imports: set[str] = field(default_factory=set)
    """The modules and `module:name` references that it looked up at run time."""
    libraries: dict[str, str] = field(default_factory=dict)
    """The inputs for the installed libraries that it loaded."""
    sources: dict[str, dict[str, str]] = field(default_factory=dict)
    """The `path` and `text` of each module and script that was found only when it ran.

    A script's name is its path within the project, starting with `./`.
    """
    written: set[str] = field(default_factory=set)
    """The files that it wrote and the folders that it made, outside a private folder."""
    observed: str = "kernel"
    """`kernel` if the supervisor saw all its reads, and otherwise `coarse`."""

    def wrote(self, path: str) -> bool:
        """Return whether the block wrote this file, or made a folder that holds it."""
        return bool(self.written) and not self.written.isdisjoint([path, *parents(path)])

    def outputs(self, locations: Locations) -> dict[str, str]:
        """Return the hash of each written file that still exists, by name, apart from caches."""
        files = (p for p in sorted(self.written) if not p.startswith(locations.caches))
        return {locations.name(p): file_hashes.of_file(p) for p in files if os.path.isfile(p)}


class _Read(NamedTuple):
    """The first use of a path as one kind of input."""

    how: str
    before: list[int] | None
    base: str | None


def refusal(events: Iterable[Event]) -> str | None:
    """Return why the supervisor has found that the result can't be trusted, if it has."""
    return next((_REFUSALS[e[2]].format(e[1]) for e in events if e[0] == "refused"), None)


def file_reads(events: list[Event], locations: Locations) -> list[tuple[str, list[int] | None]]:
    """Return each path that the events have read and not written, with its metadata then."""
    written = {event[1] for event in events if event[0] in _WRITES}
    reads = [
        (path, before)
        for kind, path, before, *_ in (event for event in events if event[0] in _READS)
        if locations.is_input(path) and written.isdisjoint([path, *parents(path)])
        if not (kind == "probe" and (os.path.isdir(path) or path in served))
        if kind not in ("declared", "crowd")
    ]
    with supervision.paused():
        for folder in (event[1] for event in events if event[0] == "crowd"):
            reads += file_hashes.signatures(folder, locations.hidden)
    return reads


def still_current(reads: Iterable[tuple[str, list[int] | None]]) -> bool:
    """Return whether none of the `file_reads` has been touched since."""
    with supervision.paused():
        return all(signature(path) == before for path, before in reads)


def used(recording: Recording, checker: Checker) -> Used:
    """Return what a recording's events have used so far."""
    with supervision.paused(), file_hashes.one_walk():
        return _Reader(recording, checker).result


class _Reader:
    """Goes through the events once. A path is `private` if it was used in a step's own folder."""

    def __init__(self, recording: Recording, checker: Checker) -> None:
        self.result, self._checker, self._locations = Used(), checker, checker.locations
        self._root, self._given = recording.options.root, recording.given
        self._reads: dict[tuple[str, str, bool], _Read] = {}
        self._code: set[str] = set()
        self._served = served | _folders_of(frozenset(served))
        self._touched: set[str] = set()
        """The paths that were written, and the folders that hold them."""
        self._read_back: set[str] = set()
        """The folders whose files the step has made for its own use, perhaps as none existed."""
        self._looked_up: set[str] = set()
        self._named = checker.variables.named_in(" ".join(recording.texts))
        self._sought: dict[str, set[str]] = defaultdict(set)
        self._entries: set[str] = set()
        folders = [*checker.variables.path.split(os.pathsep), os.path.dirname(sys.executable)]
        self._path = {f.rstrip("/") for f in folders} - set(self._locations.roots.values())
        """The folders in which programs are looked for, which `program` inputs stand for."""
        self._is_coarse = not recording.is_supervised
        for event in _without_first_listings(recording.events()):
            self._take(*event)
        self._add_paths()
        self._add_imports()
        names = variables.looked_up(self._looked_up) | self._named
        for entry in (*sorted(self._entries), *checker.variables.entries(names)):
            self.result.inputs[entry] = checker.value(entry)
        if self._is_coarse:
            self.result.inputs |= coarse.inputs(checker, recording.texts)
            self.result.observed = "coarse"
        if entry := next((e for e, value in self.result.inputs.items() if FOREIGN in value), ""):
            raise checker.snapshot.revision.refusal(self._locations.shown(entry.split(" ", 1)[1]))

    def _take(self, kind: str, name: str, *details: object) -> None:
        event: Event = [*details]
        path, is_private = self._real(name)
        if kind in _READS:
            if self._counts(kind, path, is_private):
                read = _Read(kind, event[0], event[1] and self._real(event[1])[0])
                key = (_READS[kind], path, is_private)
                if key not in self._reads or self._reads[key].how == "probe":
                    self._reads[key] = read
        elif kind in _WRITES:
            if not is_private or kind in ("mkdir", "output folder"):
                self._touched.update([path, *parents(path)])
            if kind in ("write", "mkdir") and not is_private:
                self.result.written.add(path)
        elif kind == "read back":
            self._read_back.update(parents(path))
        elif kind == "import":
            self.result.imports.add(name)
        elif kind == "variable":
            self._looked_up.add(name)
        elif kind == "code":
            self._code.add(path)
        elif kind == "sought":
            for folder in event[0]:
                self._sought[folder].add(name)
        elif kind == "package":
            is_stable = signature(self._real(event[0])[0]) == event[1]
            for entry in (f"installed {n}" for n in installed.providers(path) if event[1]):
                value = self._checker.value(entry) if is_stable else UNSTABLE
                merge(self.result.libraries, {entry: value})
        elif kind == "started":
            self._is_coarse |= os.path.basename(name) in _HAND_WORK_ON
        elif kind == "program" and os.path.dirname(path) in self._path:
            self._entries.add(f"program {os.path.basename(path)}")

    def _real(self, path: str) -> tuple[str, bool]:
        """Return the path that one in the private folder stands for, and whether it is one."""
        if self._root and is_below(path, self._root):
            return path[len(self._root) :] or "/", True
        return path, False

    def _counts(self, how: str, path: str, is_private: bool) -> bool:
        if how == "declared":
            return path not in self._given
        if path in self._given if is_private else self.result.wrote(path):
            return False
        # Tracebacks and `inspect` look for the files of modules, whose code is in the key.
        if how == "probe" and (self._locations.leads_to_a_root(path) or path in self._served):
            return False
        if how in ("probe", "execute") and os.path.dirname(path) in self._path:
            return False
        return self._locations.is_input(path)

    def _add_paths(self) -> None:
        checker, locations, stable = self._checker, self._locations, {}
        # The cache of `datasets` may have the user's own data beside it.
        beside = {p for _, p, _ in self._reads if locations.is_beside_datasets(p)}
        beside |= {parent for path in beside for parent in parents(path)}
        for (kind, path, is_private), read in self._reads.items():
            is_output = path in self._touched and not (is_private and path in self._read_back)
            if locations.is_download(path):
                self._add_download(path)
            elif (path + "/").startswith(locations.datasets) and (
                path not in beside or path + "/" in locations.datasets
            ):
                continue
            elif is_output and (read.how == "probe" or not read.before):
                continue  # It is where the output goes.
            else:
                is_folder = kind != "file" and os.path.isdir(path)
                kind = "file" if kind == "folder" and not is_folder else kind
                kind = "code" if kind == "file" and path in self._code else kind
                stable[kind, path, is_private] = (
                    self._is_stable(kind, path, is_private, read),
                    read,
                )
        for path in filter(locations.is_download, self.result.written):
            self._add_download(path)
        whole = {(path, is_private) for kind, path, is_private in stable if kind == "folder"}
        stable = {
            (kind, path, is_private): found
            for (kind, path, is_private), found in stable.items()
            if kind == "code"
            or not found[0]
            or whole.isdisjoint((p, is_private) for p in parents(path))
        }
        folders = self._crowded({key: is_stable for key, (is_stable, _) in stable.items()})
        for path, is_private in folders:
            self._add("folder", path, is_private, None, True)
        for (kind, path, is_private), (is_stable, read) in stable.items():
            if folders and not folders.isdisjoint((p, is_private) for p in parents(path)):
                continue
            self._add(kind, path, is_private, read.base, is_stable)
            if read.how != "probe" and kind in ("file", "code") and is_stable:
                copy = checker.tree.file(path) if checker.tree and is_private else None
                self._read_text(path, copy.data if copy else None)

    def _add(self, kind: str, path: str, private: bool, base: str | None, stable: bool) -> None:
        locations, cwd = self._locations, self._locations.roots["cwd"]
        if self._root:
            base = cwd if private and (base or is_below(path, cwd)) else None
        value = self._checker.of_path(kind, path, private) if stable else UNSTABLE
        merge(self.result.inputs, {f"{kind} {locations.name(path, base)}": value})

    def _add_download(self, path: str) -> None:
        """Count a downloaded file as the code left it. A Hub model's `refs` name its revision."""
        if os.path.isfile(path) and not path.endswith(".lock") and "/blobs/" not in path:
            is_large = "/snapshots/" in path and os.path.getsize(path) > MAX_DOWNLOAD_BYTES
            if not is_large:
                self._add("download", path, False, None, True)

    def _is_stable(self, kind: str, path: str, is_private: bool, read: _Read) -> bool:
        """Return whether the path is as it was read, or counts as the code has left it."""
        tree = self._checker.tree
        if read.how == "crowd" and read.before:
            files = file_hashes.signatures(path, self._locations.hidden)
            newer = (file for file, found in files if found[2] > read.before[0])
            return all(
                self.result.wrote(f) or (is_private and tree and tree.file(f)) for f in newer
            )
        if read.how == "declared" or read.before == signature(path):
            return True
        if path in self._touched and (
            read.how != "read" or path.startswith(self._locations.caches)
        ):
            return True
        if is_private and tree:
            if tree.file(path) or tree.names(path) is not None:
                return True
            # The step's own copy of a linked file has other metadata, and its own files none.
            now = signature(path)
            if now is None or (kind != "listing" and os.path.isdir(path)):
                return True
            return now[2] < tree.since * 1e9
        return bool(read.before) and kind != "listing" and os.path.isdir(path)

    def _crowded(self, stable: dict[tuple[str, str, bool], bool]) -> set[tuple[str, bool]]:
        """Return the outermost folders of data that hold too many inputs to list."""
        if len(stable) <= MAX_FILES_PER_FOLDER:
            return set()
        counts: Counter[tuple[str, bool]] = Counter()
        kept = set(self._touched)
        for (kind, path, is_private), is_stable in stable.items():
            counts[path.rpartition("/")[0], is_private] += 1
            if kind == "code" or not is_stable:
                kept.update(parents(path))
        found = set()
        for depth in range(max(folder.count("/") for folder, _ in counts), 0, -1):
            for folder, is_private in [key for key in counts if key[0].count("/") == depth]:
                count = counts[folder, is_private]
                is_crowded = count > MAX_FILES_PER_FOLDER and folder not in kept
                if is_crowded and not self._locations.is_too_wide(folder):
                    found.add((folder, is_private))
                    count = 1
                counts[folder.rpartition("/")[0], is_private] += count
        return {(f, p) for f, p in found if found.isdisjoint((o, p) for o in parents(f))}

    def _read_text(self, path: str, data: bytes | None) -> None:
        """Note the variables that a file names, and keep it if it is a script."""
        roots = self._locations.roots
        with suppress(OSError, UnicodeError):
            if data is None and not (0 < os.path.getsize(path) <= MAX_TEXT_BYTES):
                return
            is_script = path.endswith(SCRIPTS + SETTINGS) or path in self._code
            if data is None and not (is_script or is_below(path, roots["project"])):
                return
            data = Path(path).read_bytes() if data is None else data
            self._named |= self._checker.variables.named_in(
                data.decode("latin-1"), path.endswith(".py")
            )
            if (is_script or data.startswith(b"#!")) and not path.startswith(
                self._locations.caches
            ):
                inside = is_below(path, roots["project"])
                name = os.path.relpath(path, roots["project"]) if inside else f"outside{path}"
                if not redaction.holds_credential(path):
                    self.result.sources[f"./{name}"] = Source(path, data.decode()).stored()

    def _add_imports(self) -> None:
        """Count which of the modules that Python has looked for are in each of its folders."""
        own = set(map(installed.real, installed.own_folders()))
        for folder, names in self._sought.items():
            path, is_private = self._real(folder)
            cwd = self._locations.roots["cwd"] if is_private else None
            place = self._locations.name(path, cwd)
            if path.endswith("-packages"):  # Those that are there count by their versions.
                place = LIBRARIES if installed.real(path) in own else self._locations.name(path)
                names = set(filter(installed.computes, names - _STANDARD))
                names -= set(self._checker.importable(names, path, False))
                if self._is_coarse:
                    self._entries.add(f"listing {self._locations.name(path)}")
            elif not self._locations.is_input(path) or self.result.wrote(path):
                continue
            if names := {name for name in names if name.isidentifier()}:
                self._entries.add(f"imports {','.join(sorted(names))} in {place}")
        if self._root and (names := set().union(*self._sought.values()) - _STANDARD):
            listed = ",".join(sorted(name for name in names if name.isidentifier()))
            self._entries.add(f"imports {listed} in {PYTHON_PATH}")


def _without_first_listings(events: list[Event]) -> Iterator[Event]:
    """Yield the events, but not the listings with which Python starts, before it is traced."""
    started: dict[int, int] = {}
    spans: dict[int, list[range]] = defaultdict(list)
    for index, event in enumerate(events):
        if event[0] == "started":
            started[event[2]] = index
        elif event[0] == "hooked":
            spans[event[2]].append(range(started.get(event[2], index), index))
    for index, event in enumerate(events):
        if event[0] != "list" or not any(index in span for span in spans.get(event[4], ())):
            yield event


@lru_cache(maxsize=1)
def _folders_of(files: frozenset[str]) -> set[str]:
    return {folder for file in files for folder in parents(file)}
