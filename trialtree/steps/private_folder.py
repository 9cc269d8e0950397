"""The private working folder of a step: a mirror of the project, with earlier steps' changes.

It has copies of the sweep's snapshot, and links to everything else, up to the file system's root,
so that `../data` is found too. The supervisor keeps writes from going through those links.
"""

import json
import os
import shutil
import time
from collections import deque
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict

from trialtree.reuse.kernel import links
from trialtree.reuse.locations import is_below, is_environment
from trialtree.reuse.tree import Tree
from trialtree.values import scratch
from trialtree.values.blob import Blob
from trialtree.values.folder import Folder

PARENT = "__parent__"
"""What stands for `..` in the name of a stored file."""
MAX_COPIED_BYTES, MAX_COPIED_FILES = 2_000_000_000, 20_000
"""How much of the project a step gets its own copy of if there is no supervisor."""
_NOT_KEPT = ("__pycache__", ".git")


class Changes(TypedDict):
    """What steps have done to their working folder. Names are relative to the project."""

    files: Folder
    order: list[str]
    """The files from the oldest to the newest, since a script may ask for the latest."""
    links: dict[str, str]
    removed: list[str]


def no_changes() -> Changes:
    """Return the changes of a step that has left its working folder alone."""
    return Changes(files=Folder._of({}, (), ()), order=[], links={}, removed=[])


def combined(earlier: Changes, later: Changes) -> Changes:
    """Return the effect of two steps' changes, one after the other."""
    new = {*later["files"].names, *later["files"]._empty, *later["links"]}
    gone = {*later["removed"], *later["files"].names, *later["links"]}

    def stays(name: str) -> bool:
        return name not in gone and gone.isdisjoint(map(str, Path(name).parents))

    old = earlier["files"]
    kept = {name: old.blob(name) for name in old.names if stays(name)}
    files = later["files"]._with(Folder._of(kept, filter(stays, old._executable), ()))
    files._empty = tuple(sorted({*filter(stays, old._empty), *later["files"]._empty}))
    return Changes(
        files=files,
        order=[*filter(stays, earlier["order"]), *later["order"]],
        links={n: to for n, to in earlier["links"].items() if stays(n)} | later["links"],
        removed=sorted({*earlier["removed"], *later["removed"]} - new),
    )


class PrivateFolder:
    """The mirror below the folder `place`, which any process can open."""

    def __init__(self, place: Path, project: str) -> None:
        self.root, self.project = str(place.resolve() / "root"), project
        self.path = Path(self.root + project)
        """Where the step starts."""
        self._manifest = place / "manifest.json"

    def build(self, tree: Tree, uncopied: Container[str] | None = None) -> None:
        """Make the mirror. With `uncopied`, also copy what is linked, apart from those paths."""
        inner = Path(self.project)
        self.path.mkdir(parents=True)
        for parent in inner.parents:
            if (real := str(parent)) not in tree.folders:
                with suppress(PermissionError):
                    links.fill(self.root, (self.root + real).rstrip("/"), real, inner.name)
            inner = parent
        for folder, names in sorted(tree.folders.items()):
            for real in (os.path.join(folder, name) for name in names):
                if real in tree.folders:
                    os.makedirs(self.root + real, exist_ok=True)
                elif file := tree.files.get(real):
                    with open(self.root + real, "wb") as copy:
                        copy.write(file.data)
                        os.fchmod(copy.fileno(), file.mode)
                    os.utime(self.root + real, ns=(file.modified_ns, file.modified_ns))
                else:
                    links.show(self.root, self.root + real, real, tree.links.get(real))
        if uncopied is not None:
            self._copy_links(uncopied)

    def apply(self, changes: Changes) -> None:
        """Make earlier steps' changes, or an earlier attempt's."""
        files = changes["files"]
        for name in (*changes["removed"], *changes["links"], *files.names):
            if os.path.islink(path := self._writable(name)) or os.path.isfile(path):
                os.unlink(path)
            shutil.rmtree(path, ignore_errors=True)
        for name in files._empty:
            os.makedirs(self._writable(name), exist_ok=True)
        for name in (*changes["links"], *files.names):
            os.makedirs(os.path.dirname(path := self._writable(name)), exist_ok=True)
            if (target := changes["links"].get(name)) is None:
                files.blob(name).copy_to(Path(path))
                os.chmod(path, 0o755 if name in files._executable else 0o644)
            else:
                is_own = not target.startswith(links.MARK)
                links.show(self.root, path, target[2:], target if is_own else None)
        now = time.time_ns()
        for age, name in enumerate(reversed(changes["order"])):
            os.utime(self._writable(name), ns=(now - age * 1_000_000,) * 2)

    def begin(self) -> None:
        """Note the present state, from which the step's own changes count."""
        entries = {path[len(self.root) :]: state for path, state in self._entries()}
        self._manifest.write_text(json.dumps(entries))

    def mapped(self, text: str) -> str:
        """Return an argument with the mirror's path in place of the project's absolute one."""
        start, equals, rest = text.partition("=") if text[:1] != "/" else ("", "", text)
        parts = (self.root + p if is_below(p, self.project) else p for p in rest.split(":"))
        return start + equals + ":".join(parts)

    def real(self, name: str) -> str:
        """Return the path in the project that a stored name stands for."""
        parts = (".." if part == PARENT else part for part in name.split("/"))
        return os.path.normpath(os.path.join(self.project, *parts))

    def copy_of(self, name: str) -> Path:
        """Return the path in the mirror of a stored name."""
        return Path(self.root + self.real(name))

    def listing(self) -> dict[str, list[int]]:
        """Return the size and times of each file that the step has written."""
        before = self._before()
        return {p: s for p, s in self._entries() if isinstance(s, list) and before.get(p) != s}

    def changes(self, written: Iterable[str], take: bool) -> Changes:
        """Return what the step has changed. It may have removed the `written` paths.

        If `take` is true, its files may be moved instead of copied.
        """
        before, now = self._before(), dict(self._entries())
        found, files, empty = no_changes(), dict[str, Blob[Any]](), list[str]()
        new = {path: state for path, state in now.items() if before.get(path) != state}
        new = {p: state for p, state in new.items() if p in before or not self._is_copy(p, state)}
        executable = [p for p in new if os.path.isfile(p) and os.access(p, os.X_OK)]
        for path, state in sorted(new.items()):
            name, target = self._name(path), os.path.realpath(path)
            if state == "/":
                is_made = not os.path.isdir(path[len(self.root) :]) and not os.listdir(path)
                empty += [name] * is_made
            elif isinstance(state, list):
                is_movable = take and os.stat(path).st_nlink == 1
                files[name] = (Blob._taking if is_movable else Blob.of_file)(Path(path))
            elif is_below(target, self.root) or not is_below(target, _scratch()):
                found["links"][name] = state.removeprefix(self.root)
            elif os.path.isfile(target):  # It leads into `{out}`, which is about to go.
                files[name] = Blob.of_file(Path(target))
            elif os.path.isdir(target):
                inner = Folder(target)
                files |= {f"{name}/{part}": inner.blob(part) for part in inner.names}
        names = (self._name(path) for path in executable)
        found["files"] = Folder._of(dict(sorted(files.items())), set(names) & set(files), empty)
        found["files"]._executable = tuple(sorted(found["files"]._executable))
        times = ((state[1], self._name(p)) for p, state in new.items() if isinstance(state, list))
        found["order"] = [name for _, name in sorted(times)]
        private = (p for p in written if is_below(p, self.root))
        linked = (path for path in private if os.path.lexists(path[len(self.root) :]))
        missing = (p for p in {*before, *linked} - new.keys() if not os.path.lexists(p))
        found["removed"] = sorted(map(self._name, missing))
        return found

    def _is_copy(self, path: str, state: str | list[int]) -> bool:
        """Return whether a linked file was opened for writing, but has stayed as it was."""
        with suppress(OSError):
            copy, real = os.lstat(path), os.stat(path[len(self.root) :])
            same = [real.st_size, real.st_mtime_ns] == state[:2]
            return same and copy.st_mode == real.st_mode
        return False

    def _before(self) -> dict[str, Any]:
        return {
            self.root + p: state for p, state in json.loads(self._manifest.read_text()).items()
        }

    def _name(self, path: str) -> str:
        parts = os.path.relpath(path, self.path).split("/")
        return "/".join(PARENT if part == ".." else part for part in parts)

    def _writable(self, name: str) -> str:
        return links.resolve(self.root, str(self.copy_of(name)), unfold=True, follow=False)

    def _entries(self) -> Iterator[tuple[str, str | list[int]]]:
        """Yield each path with its metadata, its target if it is a link, or `/` for a folder."""
        queue = [self.root]
        while queue:
            with suppress(FileNotFoundError, PermissionError):  # The step may still be running.
                for entry in os.scandir(queue.pop()):
                    if entry.name in _NOT_KEPT:
                        continue
                    if entry.is_symlink():
                        target = os.readlink(entry.path)
                        if target != links.MARK + entry.path[len(self.root) + 1 :]:
                            yield entry.path, target + "." * (target == "/")
                    elif entry.is_dir():
                        queue.append(entry.path)
                        yield entry.path, "/"
                    elif entry.is_file():
                        found = entry.stat()
                        yield entry.path, [found.st_size, found.st_mtime_ns, found.st_ctime_ns]

    def _copy_links(self, uncopied: Container[str]) -> None:
        """Replace the project's links with copies, since nothing would stop a write to them."""
        queue, room, count = deque([str(self.path)]), MAX_COPIED_BYTES, 0
        while queue and count < MAX_COPIED_FILES:
            for name in sorted(os.listdir(folder := queue.popleft())):
                path, count = f"{folder}/{name}", count + 1
                real = links.target(path)
                is_wanted = real and real not in uncopied and _is_copied(real)
                if is_wanted and (size := os.path.getsize(path)) <= room:
                    links.make_private(self.root, path, keep=True)
                    room -= size
                if os.path.isdir(path) and not os.path.islink(path):
                    queue.append(path)


def with_files(changes: Changes, files: Folder) -> Changes:
    """Return the changes with these versions of their files."""
    return {**changes, "files": files}


def paths_of(changes: Changes, folder: PrivateFolder) -> set[str]:
    """Return the real paths whose contents the changes decide."""
    return set(map(folder.real, (*changes["files"].names, *changes["links"], *changes["removed"])))


def beside(out: Folder, files: Folder) -> Folder:
    """Return a step's `{out}` with the files of its working folder, apart if any names clash."""
    tops = {name.partition("/")[0] for name in out.names}
    clash = any(name.partition("/")[0] in tops for name in files.names)
    prefix = "working-folder/" * clash
    moved: Mapping[str, Blob[Any]] = {prefix + name: files.blob(name) for name in files.names}
    return out._with(Folder._of(moved, (prefix + name for name in files._executable), ()))


def _is_copied(real: str) -> bool:
    return os.access(real, os.R_OK) and not (is_environment(real) or real.endswith(_NOT_KEPT))


def _scratch() -> str:
    return os.path.realpath(scratch.cache_folder())
