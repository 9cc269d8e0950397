"""A copy of the project's code and small files that is fixed for a sweep of steps."""

import os
import stat
import time
from collections import deque
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from trialtree.reuse import file_hashes
from trialtree.reuse.file_hashes import ABSENT, FOLDER
from trialtree.reuse.locations import is_below
from trialtree.reuse.revision import File
from trialtree.values import codec

SCRIPTS = (".py", ".sh", ".bash", ".zsh", ".pl", ".R", ".r", ".jl", ".lua", ".js", ".rb", ".awk")
SETTINGS = (".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".gin", ".jsonnet", ".jinja")
MAX_FILE_BYTES, MAX_BYTES = 1_000_000, 16_000_000
MAX_OTHER_FILES = 500
"""The number of files that are copied although they are neither scripts nor settings."""
MAX_FOLDER_ENTRIES, MAX_ENTRIES = 1000, 10_000
"""A larger folder is data, and is not entered. Nor is any once that many entries were seen."""


@dataclass
class Tree:
    """The project as it was at one moment. Paths are absolute, and any other is read live."""

    root: str
    files: dict[str, File] = field(default_factory=dict)
    folders: dict[str, list[str]] = field(default_factory=dict)
    """The names in each folder that leads to a copied file."""
    links: dict[str, str] = field(default_factory=dict)
    """The target of each link in those folders."""
    since: float = field(default_factory=time.time)
    """When the sweep started to run. A file that is read live must be older."""

    @classmethod
    def of(cls, root: str, own: Container[str]) -> "Tree":
        """Copy what is in `root` now, apart from the paths in `own`."""
        tree, room = cls(root), MAX_BYTES
        found = list(tree._walk(own))
        code = [path for path in found if path.endswith(SCRIPTS + SETTINGS)]
        others = [path for path in found if not path.endswith(SCRIPTS + SETTINGS)]
        for path in (*code, *others[:MAX_OTHER_FILES]):
            with suppress(OSError):
                info = os.stat(path)
                if info.st_size <= min(room, MAX_FILE_BYTES):
                    data, mode = Path(path).read_bytes(), stat.S_IMODE(info.st_mode)
                    tree.files[path] = File(data, mode, info.st_mtime_ns)
                    room -= len(data)
        needed = {root, *(str(parent) for path in tree.files for parent in Path(path).parents)}
        tree.folders = {path: names for path, names in tree.folders.items() if path in needed}
        tree.links = {p: to for p, to in tree.links.items() if os.path.dirname(p) in needed}
        return tree

    def restore(self, texts: Mapping[str, Mapping[str, str]]) -> None:
        """Put a stored sweep's scripts in place of the present ones."""
        for name, stored in texts.items():
            path = self.resolved(os.path.normpath(os.path.join(self.root, name)))
            if "withheld" in stored or not (name.startswith("./") and is_below(path, self.root)):
                continue
            data = stored["text"].encode()
            if (now := self.files.get(path)) is None or now.data != data:
                self.put(path, File(data, now.mode if now else 0o755, time.time_ns()))

    def put(self, path: str, file: File | None) -> None:
        """Make this the file at a path, which may lie beside the project. None removes it."""
        top = os.path.commonpath([path, self.root])
        for inner in (*Path(self.root).parents, *Path(path).parents):
            if is_below(folder := str(inner), top) and folder not in self.folders:
                self.folders[folder] = [] if self._lacks(folder) else file_hashes.names_in(folder)
        self.files.pop(path, None)
        self.files |= {path: file} if file else {}
        while path != top:
            folder, name = os.path.split(path)
            if not self.folders.get(path, True) and path != self.root:
                del self.folders[path]  # Git has no empty folders.
            names = set(self.folders[folder]) - {name, "__pycache__"}
            self.folders[folder] = sorted(names | {name} if self._holds(path) else names)
            path = folder

    def _holds(self, path: str) -> bool:
        return path in self.files or path in self.folders

    def resolved(self, path: str) -> str:
        """Return a path without the links that this tree has recorded."""
        for _ in range(40 if self.links else 0):
            places = map(str, [*reversed(Path(path).parents), path])
            if (link := next((place for place in places if place in self.links), None)) is None:
                break
            target = os.path.join(os.path.dirname(link), self.links[link])
            path = os.path.normpath(target + path[len(link) :])
        return path

    def file(self, path: str) -> File | None:
        """Return the copy of the file at a path, if there is one."""
        return self.files.get(self.resolved(path))

    def names(self, folder: str) -> list[str] | None:
        """Return the names that were in a folder, or None if it is read live."""
        folder = self.resolved(folder)
        return [] if self._lacks(folder) else self.folders.get(folder)

    def value(self, kind: str, path: str, hidden: Container[str]) -> str | None:
        """Return the value of an input at a path, or None if it is read live."""
        path = self.resolved(path)
        if kind == "listing":
            names = self.names(path)
            return None if names is None else file_hashes.of_names(path, names, hidden)
        if found := self.files.get(path):
            return (file_hashes.of_code if kind == "code" else file_hashes.of_data)(found.data)
        if path not in self.folders:
            return ABSENT if self._lacks(path) else None
        if kind != "folder":
            return FOLDER
        parts = []
        for name in file_hashes.counted(path, self.folders[path], hidden):
            inner = f"{path}/{name}"
            leads_back = (path + "/").startswith(self.resolved(inner) + "/")
            value = "" if leads_back else self.value(kind, inner, hidden)
            parts.append((name, file_hashes.of_tree(inner, hidden) if value is None else value))
        return codec.digest(parts)[:32]

    def _lacks(self, path: str) -> bool:
        while path != "/":
            path, name = os.path.split(path)
            if path in self.folders:
                return name not in self.folders[path]
        return False

    def _walk(self, own: Container[str]) -> Iterator[str]:
        """Note the folders and links, nearest to the root first, and yield the files."""
        queue, seen = deque([self.root]), 0
        while queue and seen < MAX_ENTRIES:
            folder = queue.popleft()
            try:
                with os.scandir(folder) as listing:
                    limit = None if folder == self.root else MAX_FOLDER_ENTRIES + 1
                    entries = {entry.name: entry for entry in islice(listing, limit)}
            except OSError:
                continue
            is_environment = "pyvenv.cfg" in entries or "conda-meta" in entries
            if folder != self.root and (len(entries) > MAX_FOLDER_ENTRIES or is_environment):
                continue
            entries.pop("__pycache__", None)
            self.folders[folder], seen = sorted(entries), seen + len(entries)
            for name, entry in sorted(entries.items()):
                if entry.path in own or name.endswith("-packages"):
                    continue
                if entry.is_symlink():
                    self.links[entry.path] = os.readlink(entry.path)
                elif entry.is_file():
                    yield entry.path
                elif entry.is_dir() and not name.startswith("."):
                    queue.append(entry.path)
