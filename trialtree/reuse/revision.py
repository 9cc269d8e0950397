"""A git revision of the project, held as the files in which it differs from the working tree.

Every path stays what it is, so results are shared between revisions, and whatever git does not
track comes from the working tree. The snapshots of a sweep's code take these files in place of
the working tree's. A result that has read one of them past the snapshots is refused.
"""

import ctypes
import errno
import os
import stat
import struct
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import NamedTuple

from trialtree.environment import origin
from trialtree.errors import InputError
from trialtree.reuse import file_hashes
from trialtree.values import codec

MAX_BYTES = 64_000_000
"""The limit on the files that differ, since every process of a sweep holds them."""
FOREIGN = "not that of the revision"
"""The value of an input that was read from the working tree, where the revision has another."""
_IN_OPEN = 0x20


class File(NamedTuple):
    """A file's contents, permissions and time of modification."""

    data: bytes
    mode: int
    modified_ns: int


@dataclass(frozen=True)
class Revision:
    """A commit's files that the working tree has changed. The default is the working tree.

    Files without a commit are those that a job was submitted with.
    """

    commit: str = ""
    files: dict[str, File | None] = field(default_factory=dict)
    """Each by its absolute path. It is None if the commit has no such file."""
    provenance: dict[str, str] = field(default_factory=dict)
    """What `commit_of` gave when the job was submitted."""

    @classmethod
    def named(cls, name: str, folder: Path) -> "Revision":
        """Return the revision that git knows by `name`, in the repository that holds `folder`."""
        root = git(folder, "rev-parse", "--show-toplevel").rstrip("\n")
        try:
            commit = git(root, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
        except InputError:
            raise InputError(f"the git repository {root} has no revision '{name}'.") from None
        commit = commit.strip()
        options = ("--raw", "-z", "--no-renames", "--ignore-submodules=untracked")
        words = git(root, "diff", *options, commit).split("\0")
        modes = {path: row[1:].split()[:2] for row, path in zip(*[iter(words)] * 2, strict=False)}
        for path, both in modes.items():
            if {"120000", "160000"} & set(both):
                raise InputError(
                    f"{path} is a link or a submodule, and differs from that of {name}. Run that "
                    "revision from a checkout of its own."
                )
        files: dict[str, File | None] = {f"{root}/{path}": None for path in modes}
        present = [path for path, (mode, _) in modes.items() if int(mode)]
        with tempfile.TemporaryDirectory() as place:
            # A checkout applies git's filters, such as those for line ends and large files.
            index = {"GIT_INDEX_FILE": f"{place}/index"}
            git(root, "read-tree", commit, env=index)
            options = ("checkout-index", f"--prefix={place}/files/", "-z", "--stdin")
            git(root, *options, env=index, given="\0".join(present))
            found = {path: os.stat(f"{place}/files/{path}") for path in present}
            if sum(each.st_size for each in found.values()) > MAX_BYTES:
                raise InputError(
                    f"more than {MAX_BYTES // 10**6} MB of files differ from those of {name}. Run "
                    "that revision from a checkout of its own."
                )
            for path, each in found.items():
                data = Path(place, "files", path).read_bytes()
                files[f"{root}/{path}"] = File(data, stat.S_IMODE(each.st_mode), each.st_mtime_ns)
        return cls(commit, files)

    def edit(self) -> str:
        """Return the commit, and a hash of what the working tree has made of it."""
        now = {path: file_hashes.of_file(path) for path in sorted(self.files)}
        return f"{self.commit} {codec.digest(now)}"

    def read(self, path: Path | str, limit: int = -1) -> bytes:
        """Return the contents that a file has in this revision, or raise `OSError`."""
        if not self.files or (real := os.path.realpath(path)) not in self.files:
            with open(path, "rb") as opened:
                return opened.read(limit)
        if (file := self.files[real]) is None:
            raise FileNotFoundError(errno.ENOENT, f"commit {self.commit[:7]} has no such file")
        return file.data

    def has(self, path: Path | str) -> bool:
        """Return whether this revision has a file at `path`."""
        return bool(self.files.get(os.path.realpath(path), os.path.isfile(path)))

    def differs(self, kind: str, path: str) -> bool:
        """Return whether an input of this kind has another value in the working tree."""
        if not self.files:
            return False
        inside = (real := os.path.realpath(path)) + "/"
        below = (each for each in self.files if each.startswith(inside))
        if kind == "listing":
            return any(self.has(each) != os.path.isfile(each) for each in below)
        return real in self.files or (kind == "folder" and any(below))

    def module(
        self, name: str, folders: Sequence[str], found: ModuleSpec | None
    ) -> ModuleSpec | None:
        """Return where this revision has a module, given where the working tree has it."""
        if not self.files or (found and found.origin and self.has(found.origin)):
            return found
        for folder in map(os.path.abspath, folders):
            stem = os.path.join(folder, name.rpartition(".")[2])
            file = next(filter(self.has, (f"{stem}/__init__.py", f"{stem}.py")), None)
            inside = os.path.realpath(stem) + "/"
            if file or any(p.startswith(inside) and f for p, f in self.files.items()):
                spec = ModuleSpec(name, None, origin=file)
                spec.submodule_search_locations = None if file == f"{stem}.py" else [stem]
                return spec
        is_gone = found and found.origin and os.path.realpath(found.origin) in self.files
        return None if is_gone else found

    def refusal(self, path: str) -> InputError:
        """Return the error for work that has read `path` from the working tree."""
        if not self.commit:
            return InputError(
                f"{path} has changed since this job was submitted, and was read by a path that "
                "leads past the job's copy. Submit the sweep again."
            )
        return InputError(
            f"{path} was read from the working tree, but commit {self.commit[:7]} has another "
            "version. Python stages get a revision's modules, and steps every file that they open "
            "by a relative path. For a package that is installed as editable, give the step "
            "`env: {PYTHONPATH: FOLDER}`. Otherwise run that revision from a checkout of its own."
        )

    @contextmanager
    def guarding(self) -> Iterator[None]:
        """Raise if a block that has no supervisor opens a file that differs, other than code."""
        if not (paths := [path for path in self.files if not path.endswith(".py")]):
            yield
            return
        libc = ctypes.CDLL(None, use_errno=True)
        with open(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), "rb", buffering=0) as events:
            watched = {
                libc.inotify_add_watch(events.fileno(), os.fsencode(path), _IN_OPEN): path
                for path in filter(os.path.exists, paths)
            }
            if -1 in watched:
                raise InputError(f"can't watch {watched[-1]}: {os.strerror(ctypes.get_errno())}.")
            yield
            if event := events.read(4096):
                raise self.refusal(watched[struct.unpack_from("i", event)[0]])


_current: ContextVar[Revision] = ContextVar("revision", default=Revision())  # noqa: B039


def current() -> Revision:
    """Return the revision from which sweep files and snapshots are read."""
    return _current.get()


@contextmanager
def at(revision: Revision) -> Iterator[None]:
    """Read sweep files and take snapshots from `revision` during the block."""
    token = _current.set(revision)
    try:
        yield
    finally:
        _current.reset(token)


def commit_of(folder: Path) -> dict[str, str]:
    """Return the git commit of `folder`, or "unknown", and whether it has uncommitted edits."""
    if (sent := origin.current()) and sent.commit:
        return sent.commit
    with suppress(InputError, OSError):
        if git(folder, "ls-files"):  # An installed package may lie in someone else's checkout.
            edited = git(folder, "status", "--porcelain", "--untracked-files=no")
            commit = git(folder, "rev-parse", "HEAD").strip()
            return {"commit": commit, "uncommitted_edits": str(bool(edited)).lower()}
    return {"commit": "unknown"}


def git(
    folder: Path | str, *arguments: str, env: dict[str, str] | None = None, given: str = ""
) -> str:
    """Return what a git command prints, or raise `InputError` with its message."""
    with suppress(FileNotFoundError):
        done = subprocess.run(
            ["git", "-C", str(folder), *arguments],
            input=os.fsencode(given),
            capture_output=True,
            env=os.environ | {"GIT_OPTIONAL_LOCKS": "0"} | (env or {}),
        )
        if done.returncode:
            cause = os.fsdecode(done.stderr).strip().removeprefix("fatal: ")
            raise InputError(f"git can't read the revisions of {folder}: {cause}")
        return os.fsdecode(done.stdout)
    raise InputError("git is not installed, and is needed to read a revision.")
