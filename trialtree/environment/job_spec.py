"""What a job is to do. It lies in the job's parcel, beside the code and the user's files.

Ray's dashboard shows a job's command line, metadata and environment, but not its files.
"""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

ORDER, FILES = "trialtree-order.json", "files"
BUNDLE = Path(__file__).parents[2]
"""Within a job, where Ray has unpacked the parcel on this node."""


@dataclass
class JobSpec:
    """Its paths are those of the machine that sent it."""

    arguments: list[str] = field(default_factory=list)
    """Of the `trialtree` command. Without any, the job only tells the cluster's store."""
    store: str | None = None
    environment: dict[str, str] = field(default_factory=dict)
    """May hold credentials."""
    output: str | None = None
    """The name of the file or folder that `--output` is to write."""
    down: bool = False
    program: str = "trialtree"
    """How the sender starts this program."""
    reach: str = ""
    """The options with which the sender's `ui` shows this job's runs."""
    job: str = ""
    time: float = 0.0
    commit: dict[str, str] = field(default_factory=dict)
    cwd: str = "/"
    imports: list[str] = field(default_factory=list)
    """Where the user's modules start."""
    folders: list[str] = field(default_factory=list)
    """Those that travel whole."""
    moved: dict[str, str] = field(default_factory=dict)
    """For each setting that is an absolute path and travels, the file that it names."""
    left: dict[str, str] = field(default_factory=dict)
    """The same for what was too large to travel."""

    def unpack(self, bundle: Path = BUNDLE) -> None:
        """Bring this node's copy of the sender's files up to date.

        Their place is the same from job to job, as a path may enter a stage's key. So the files
        of the latest job hold for all, as they would on one machine.
        """
        sent = bundle / FILES
        for source in filter(Path.is_file, sent.rglob("*")):
            target = copy_of(source.relative_to(sent))
            if self._outdates(target):
                target.parent.mkdir(parents=True, exist_ok=True)
                draft = target.with_name(f".{uuid.uuid4().hex}")
                shutil.copy(source, draft)
                os.utime(draft, (self.time, self.time))
                draft.replace(target)
        for folder in map(copy_of, self.folders):
            for file in filter(Path.is_file, folder.rglob("[!.]*")):
                if self._outdates(file):
                    file.unlink(missing_ok=True)
        for name in (self.cwd, *self.imports, *self.folders):
            copy_of(name).mkdir(parents=True, exist_ok=True)

    def enter(self) -> None:
        """For a driver or worker: see what the command on the head does."""
        if Path.cwd() != copy_of(self.cwd):
            self.unpack()
            os.chdir(copy_of(self.cwd))
        if token := self.environment.get("HF_TOKEN"):
            os.environ["HF_TOKEN"] = token

    def relocated(self, value: Any) -> Any:
        """Settings, with each path in them as this node must spell it."""
        if isinstance(value, dict):
            return {key: self.relocated(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.relocated(item) for item in value]
        if isinstance(value, str) and value in self.moved:
            return str(copy_of(self.moved[value]))
        if isinstance(value, str) and value in self.left and os.path.exists(self.left[value]):
            return self.left[value]
        return value

    def _outdates(self, file: Path) -> bool:
        try:
            return file.stat().st_mtime < self.time - 0.001
        except FileNotFoundError:
            return True


@cache
def current() -> JobSpec | None:
    """None unless this process is part of a job."""
    return JobSpec(**json.loads(path.read_text())) if (path := BUNDLE / ORDER).exists() else None


def copy_of(path: Path | str) -> Path:
    """Where a node keeps what the sender has at this absolute path."""
    return Path.home() / ".trialtree" / FILES / str(path).lstrip("/")


def strings(value: Any) -> Iterator[str]:
    """Those in JSON data, any of which may be a path."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)
    elif isinstance(value, str) and value:
        yield value
