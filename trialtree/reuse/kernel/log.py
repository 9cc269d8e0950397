"""The supervisor's record of one step or block of code, and its rules for each use of a path."""

import json
import os
import time
from itertools import islice

from . import ledger, links

UNLISTED = "/./."
"""The end of the path with which Python's import system lists a folder, which is no input."""
UNFOLDED_ENTRIES = 5000
"""How many links a step's listings may turn into, so that it can delete what it has listed."""
MAX_FILES_PER_FOLDER = 200
"""The number of inputs in one folder above which the whole folder is one input."""
_CONTENTS = ("append", "update", "replace")
_LIBRARIES = ("/site-packages/", "/dist-packages/")


class Refused(Exception):
    """A call must not take place. The arguments are the kind of event and the path."""


def signature(path: str) -> list[int] | None:
    """Return the metadata that change whenever a file does, or None if there is no file."""
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return None
    return [found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino]


def is_device(path: str) -> bool:
    """Return whether a path is a device's or a service's, apart from those that may hold data."""
    return path.startswith(("/dev/", "/run/")) and not path.startswith(
        ("/dev/shm/", "/run/media/")
    )


class Log:
    """Appends events to a file. Each line is a JSON list of a kind, a path and details."""

    def __init__(self, options: dict) -> None:
        """The options are those that `supervision.Options` describes."""
        self.path, self.root = options["log"], options["root"]
        self.key, self._command = options["key"], options["command"]
        self._ledger, self.hook = options["ledger"], options["hook"]
        self._ignored: tuple[str, ...] = tuple(options["ignored"])
        self._caches: tuple[str, ...] = tuple(options["caches"])
        self._protected: set[str] = set(options["protected"])
        self._lent = set(map(tuple, options["lent"]))
        self._collected = set(map(tuple, options["collected"]))
        self.bystanders: set[int] = set(options["bystanders"])
        self.inside = self.root + "/" if self.root else "\0"
        """The start of the paths in the private folder."""
        self._file = os.open(self.path, os.O_WRONLY | os.O_APPEND)
        self._seen: set[tuple[str, str]] = set()
        self._written: set[str] = set()
        self._noted: set[str] = set()
        self._temporary: set[str] = set()
        self._unfolded = 0
        self._wide: list[str] = list(options["wide"])
        self._counts_by_folder: dict[str, tuple[int, int]] = {}
        self._crowded: set[str] = set()
        self._made: set[str] = set()
        self._linked: set[str] = set()
        """The user's folders that were opened through a link, because they are large."""
        self._has_links: bool = options["has_links"]
        self.is_git = False
        """Whether the present call is one of a git command that works on files."""

    def add(self, *event: object) -> None:
        """Append an event at once, since a checkpoint may be saved at any moment."""
        os.write(self._file, (json.dumps(event) + "\n").encode())

    def close(self) -> None:
        """End the record."""
        os.close(self._file)
        for path in self._noted:
            ledger.close(self._ledger, path, self.key)

    def reads(self, kind: str, given: str, base: str | None, process: int) -> None:
        """Note a `read`, `probe` or `execute`. `base` is the folder that the path was given in."""
        if self._collected and kind == "read" and links.identity(given) in self._collected:
            raise Refused("collected", given)
        if kind == "execute":
            self.add("program", given)
        if "-packages/" in given and (package := _package(given)):
            if kind != "probe" and ("package", package) not in self._seen:
                self._seen.add(("package", package))
                self.add("package", package, given, signature(given))
            return
        if self._has_links and (target := self._followed(given)):
            self._reads(kind, target, None, process)
        self._reads(kind, given, base, process)

    def made_link(self) -> None:
        """Note that a path of the code's own may now lead to an input."""
        self._has_links = True

    def _followed(self, given: str) -> str | None:
        """Return where the links in a path lead, or None if it has none."""
        if given.startswith(("/proc/", "/sys/")) or is_device(given) or given.endswith(UNLISTED):
            return None
        if given.startswith(self.inside):
            path = links.resolve(self.root, given, unfold=False)
            real = os.path.realpath(path)
            was_moved = real not in (path, os.path.realpath(path.removeprefix(self.root)))
            path = real if was_moved else path
        else:
            path = os.path.realpath(given)
        return None if path == os.path.normpath(given) or _package(path) else path

    def _reads(self, kind: str, given: str, base: str | None, process: int) -> None:
        folder, _, name = given.rpartition("/")
        is_known = (kind, given) in self._seen or (folder in self._crowded and name != "..")
        if is_known and given not in self._noted:
            return
        if not self._counts(given):
            return
        if given.endswith(UNLISTED) or "/__pycache__" in given:
            return
        if "/.git/" in given + "/" and not self.is_git:
            return
        path = self._resolved(given)
        if kind == "read" and os.path.isdir(path):
            self.add("list", path, signature(path), base, process)
            if path.startswith(self.inside):
                self.unfold(path)
            return
        self._seen.add((kind, given))
        if kind != "probe" and self._is_shared(path):
            command, key, is_unchanged = ledger.writer(self._ledger, path)
            if key not in ("", self.key):
                if path in self._written:
                    raise Refused("overwritten", path)
                if command and command == self._command and is_unchanged:
                    raise Refused("left", path)
        if path not in self._written:
            self.add(kind, path, found := signature(path), base)
            if found and kind == "read" and not name.endswith(".py"):
                self._count(folder, base)
        elif kind == "read" and path.startswith(self.inside):
            self.add("read back", path)

    def _count(self, folder: str, base: str | None) -> None:
        """Count a file of data. Once many were read, their whole folder is logged instead."""
        count, since = self._counts_by_folder.get(folder) or (0, time.time_ns())
        self._counts_by_folder[folder] = count + 1, since
        if count == MAX_FILES_PER_FOLDER:
            path = self._resolved(folder)
            real = path[len(self.root) :] if path.startswith(self.inside) else path
            if not any(f"{other}/".startswith(f"{real}/") for other in self._wide):
                self._crowded.add(folder)
                self.add("crowd", path, [since], base)

    def writes(self, action: str, given: str, base: str | None, process: int) -> None:
        """Prepare for a change, and note it.

        The action is `append`, `update` or `replace` for a file's contents, `touch` for its
        metadata, or `create`, `mkdir`, `mkdtemp`, `remove`, `move` or `move onto` for its name.
        """
        if self._lent and action in (*_CONTENTS, "touch") and links.identity(given) in self._lent:
            links.detach(os.path.realpath(given), keep=action != "replace")
        if "/__pycache__" in given or self.is_passed_through(given):
            if self.is_git and "/.git/" in given and self._protected:
                real = os.path.realpath(given)
                if not real.startswith((self.inside, *self._caches)) and self._counts(real):
                    raise Refused("repository", real.partition("/.git/")[0])
            return
        if action in ("create", "mkdir", "mkdtemp") and os.path.lexists(given):
            if action != "create" and self._counts(given):
                self.add("output folder", os.path.normpath(given))
            return  # The call fails.
        path, follows = os.path.normpath(given), action in (*_CONTENTS, "touch")
        if given.startswith(self.inside):
            path = links.resolve(self.root, given.rstrip("/"), unfold=True, follow=follows)
        is_private, is_own = path.startswith(self.inside), path in self._written
        if not self._counts(path):
            return
        if not is_own and (action in ("update", "move") or (action == "append" and is_private)):
            self.add("whole" if action == "move" else "update", path, signature(path), base)
        if is_private:
            if follows or (action == "remove" and os.path.isdir(path)):
                links.make_private(self.root, path, keep=action != "replace")
        elif not is_own and action != "touch" and self._is_users(path):
            is_linked = not self._linked.isdisjoint(parents(path))
            raise Refused("linked" if is_linked else "protected", path)
        if action in ("mkdir", "mkdtemp"):
            self._temporary.update([path] if action == "mkdtemp" else [])
            self._made.add(path)
            self.add("mkdir", path)
        elif action == "touch":
            self.reads("probe", given, base, process)
        elif action == "append" and not (is_own or is_private) and os.path.exists(path):
            self.add("append", path)  # What it held before still counts if it is read.
        elif not is_own:
            self._written.add(path)
            self.add("write", path)
        if action in (*_CONTENTS, "move onto") and self._is_shared(path):
            self._noted.add(path)
            ledger.note(self._ledger, path, self._command, self.key)

    def _counts(self, path: str) -> bool:
        is_ignored = (path + "/").startswith(self._ignored) or is_device(path)
        return not is_ignored or path.startswith(self.inside)

    def _resolved(self, given: str) -> str:
        if "/../" not in given and not given.endswith("/.."):
            return os.path.normpath(given)
        if given.startswith(self.inside):
            return links.resolve(self.root, given, unfold=False, follow=False)
        parent, _, name = given.rpartition("/")
        plain = os.path.normpath(given)
        real = os.path.normpath(f"{os.path.realpath(parent)}/{name}")
        return plain if os.path.realpath(plain) == os.path.realpath(real) else real

    def unfold(self, path: str) -> None:
        """Turn a linked folder into a folder of links, since the step may delete what is in it.

        A folder that stays a link is the user's own, and so are the paths below it.
        """
        real = os.path.realpath(path)
        if real.startswith(self.inside) or real in self._linked or not os.path.isdir(real):
            return
        if self.is_passed_through(path):
            return
        with os.scandir(real) as entries:
            size = self._unfolded + len(list(islice(entries, UNFOLDED_ENTRIES + 1)))
        if size <= UNFOLDED_ENTRIES:
            self._unfolded = size
            links.resolve(self.root, path + "/", unfold=True)
        else:
            self._linked.add(real)

    def is_passed_through(self, path: str) -> bool:
        """Return whether a path belongs to git or to installed libraries, and is never copied."""
        return "/.git/" in path + "/" or bool(_package(path + "/"))

    def _is_shared(self, path: str) -> bool:
        """Return whether other stages could write the same path, apart from caches."""
        return (
            bool(self.key)
            and self._counts(path)
            and not path.startswith((self.inside, *self._caches))
            and self._temporary.isdisjoint(parents(path))
        )

    def _is_users(self, path: str) -> bool:
        """Return whether a path is a file of the project that no step has written."""
        if not self._protected or not os.path.lexists(path) or path in self._made:
            return False
        above = [*parents(path), *parents(os.path.realpath(path))]
        if self._protected.isdisjoint(above) and self._linked.isdisjoint(above):
            return False
        return not ledger.writer(self._ledger, path)[1]


def _package(path: str) -> str:
    """Return the top-level entry of an environment's libraries that a path lies in, or ""."""
    for mark in _LIBRARIES:
        start, found, rest = path.partition(mark)
        if found:
            return start + mark + rest.partition("/")[0]
    return ""


def parents(path: str) -> list[str]:
    """Return the folders above an absolute path, nearest first and without the root."""
    found = []
    while path := path.rpartition("/")[0]:
        found.append(path)
    return found
