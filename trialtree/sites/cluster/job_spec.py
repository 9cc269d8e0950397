"""The job spec, which says what a Ray job should do.

It is a file in the job bundle, beside the code and the user's files, because Ray's dashboard shows
a job's command line, metadata and environment, but not its files. Credentials are encrypted in it,
with a key in the job's environment, so that neither the bundle nor the dashboard shows them.
"""

import json
import os
import shutil
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from trialtree.core import stand_ins
from trialtree.environment import origin
from trialtree.environment.origin import copy_of

KEY_VARIABLE = "TRIALTREE_JOB_SECRET_KEY"
SPEC_FILE, ORIGIN_FILE, FILES = "trialtree-order.json", "trialtree-origin.json", "files"
BUNDLE = Path(__file__).parents[3]
"""Inside a job, the folder in which Ray has unpacked the job bundle on this node."""


@dataclass
class JobSpec:
    """The command that a job runs, and its files. Paths are those of the submitting machine."""

    request: dict[str, Any] = field(default_factory=dict)
    """The command's request. If it is empty, the job only reports the store."""
    words: list[str] = field(default_factory=list)
    """What the user has typed."""
    environment: dict[str, str] = field(default_factory=dict)
    """Environment variables for the command. They may hold credentials."""
    down: bool = False
    """Whether to shut the cluster down afterwards."""
    program: str = "trialtree"
    """The command with which the user starts trialtree, for use in messages."""
    options: str = ""
    """The options with which the user has named the home and the cluster."""
    job: str = ""
    """The id of the Ray job."""
    time: float = 0.0
    """When the bundle was written, in seconds since the epoch."""
    cwd: str = "/"
    """The working folder of the submitting command."""
    imports: list[str] = field(default_factory=list)
    """The folders from which the user's modules are imported."""
    folders: list[str] = field(default_factory=list)
    """The folders that were bundled with all their contents."""
    linked: list[str] = field(default_factory=list)
    """The paths that steps may use but that were not bundled. The copy links to the node's own."""

    private_files: dict[str, str] = field(default_factory=dict)
    """The files that hold credentials, as their bytes in hexadecimal, by path."""
    executable: list[str] = field(default_factory=list)
    """Those of the private files that are programs."""
    revisions: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The files of the request's git revision, by its commit. Relative paths are the bundle's."""
    sealed: str = ""
    """In a bundle, the encrypted `environment`, `private_files` and `revisions`."""

    def to_json(self, key: bytes) -> str:
        """Return the text of the spec's file, with its credentials encrypted by `key`."""
        from cryptography.fernet import Fernet

        private = {
            name: getattr(self, name) for name in ("environment", "private_files", "revisions")
        }
        sealed = Fernet(key).encrypt(json.dumps(private).encode()).decode()
        return json.dumps(vars(self) | {name: {} for name in private} | {"sealed": sealed})

    @classmethod
    def from_json(cls, text: str, key: bytes) -> "JobSpec":
        """Reverse `to_json`."""
        from cryptography.fernet import Fernet

        fields = json.loads(text)
        return cls(**fields | json.loads(Fernet(key).decrypt(fields["sealed"])))

    def unpack(self, bundle: Path = BUNDLE) -> None:
        """Update this node's copy of the user's files from the bundle.

        The copy has the same path in every job, because a path may enter a stage's key. So all
        jobs see the files of the latest one, as they would on a single machine.
        """
        sent = bundle / FILES
        names = [f"/{path.relative_to(sent)}" for path in sent.rglob("*") if path.is_file()]
        for name in (*names, *self.private_files):
            target = copy_of(name)
            _unlink_parents(target)
            if self._is_stale(target):
                target.parent.mkdir(parents=True, exist_ok=True)
                draft = target.with_name(f".{uuid.uuid4().hex}")
                if name in self.private_files:
                    draft.touch(0o700 if name in self.executable else 0o600)
                    draft.write_bytes(bytes.fromhex(self.private_files[name]))
                else:
                    shutil.copy(f"{sent}{name}", draft)
                os.utime(draft, (self.time, self.time))
                draft.replace(target)
        for folder in map(copy_of, self.folders):
            _unlink_parents(folder / "_")
            for file in filter(Path.is_file, folder.rglob("[!.]*")):
                if self._is_stale(file) and not file.is_symlink():
                    file.unlink(missing_ok=True)
        for name in (self.cwd, *self.imports, *self.folders):
            copy_of(name).mkdir(parents=True, exist_ok=True)
        for name in self.linked:
            _link(Path(name))

    def _is_stale(self, file: Path) -> bool:
        """Return whether `file` is missing or older than this job's bundle."""
        try:
            return file.stat().st_mtime < self.time - 0.001
        except FileNotFoundError:
            return True


@cache
def current() -> JobSpec | None:
    """Return the spec of the job that this process belongs to, or None outside a job."""
    path = BUNDLE / SPEC_FILE
    if not path.exists():
        return None
    return JobSpec.from_json(path.read_text(), os.environ[KEY_VARIABLE].encode())


def enter() -> None:
    """Give this driver or worker the job's files, working folder and credentials."""
    spec = current()
    assert spec
    if Path.cwd() != copy_of(spec.cwd):
        spec.unpack()
        os.chdir(copy_of(spec.cwd))
    os.environ[origin.VARIABLE] = str(BUNDLE / ORIGIN_FILE)
    origin.current()  # If it were first read in a trial, its file would count as an input.
    for name, value in spec.environment.items():
        if name == "HF_TOKEN" or name.startswith(stand_ins.PREFIX):
            os.environ[name] = value


def _link(path: Path) -> None:
    """Make the copy of a path lead to this node's own, except for the files that were sent."""
    copy = copy_of(path)
    if path.is_dir() and copy.is_dir() and not copy.is_symlink():
        for entry in path.iterdir():
            _link(entry)
    elif path.exists():
        copy.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            copy.symlink_to(path)


def _unlink_parents(copy: Path) -> None:
    """Remove an earlier job's link above a copy, so that the node's own files are not changed."""
    root = copy_of("")
    for parent in reversed(copy.parents):
        if root in parent.parents and parent.is_symlink():
            parent.unlink(missing_ok=True)
