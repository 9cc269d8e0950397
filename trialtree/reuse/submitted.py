"""The project as it was when a job was submitted, which the job runs whenever it starts."""

import json
import os
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from trialtree.core import redaction
from trialtree.reuse.revision import File, Revision
from trialtree.reuse.tree import Tree
from trialtree.values.encoding import Decoder, Encoder

VARIABLE = "TRIALTREE_SUBMITTED"
"""The file that `Submitted.save` has written for this job."""


@dataclass(frozen=True)
class Submitted:
    """What a job keeps of the working tree. A file with a credential is left out."""

    sweep: str
    """The sweep's name or file, as the request gives it."""
    files: dict[str, File] = field(default_factory=dict)
    """The sweep's files and Python modules, by their real paths."""
    tree: Tree | None = None
    provenance: dict[str, str] = field(default_factory=dict)
    edit: str = ""
    """For `compare`, which takes its snapshots when it starts, what `Revision.edit` gave."""

    @classmethod
    def of(
        cls, sweep: str, paths: Iterable[Path], tree: Tree | None, provenance: dict[str, str]
    ) -> "Submitted":
        """Copy the files at `paths`."""
        files = {}
        for path in map(os.path.realpath, paths):
            with suppress(OSError):  # A stored sweep's files may be gone.
                info = os.stat(path)
                files[path] = File(
                    Path(path).read_bytes(), stat.S_IMODE(info.st_mode), info.st_mtime_ns
                )
        tree = tree and replace(tree, files=_without_credentials(tree.files))
        return cls(sweep, _without_credentials(files), tree, provenance)

    def save(self, file: Path) -> None:
        """Write the file that `VARIABLE` must name."""
        file.touch(mode=0o600)
        file.write_text(json.dumps(Encoder().run(self)))

    def revision(self) -> Revision:
        """Return the files that have been edited or removed since."""
        changed: dict[str, File | None] = {}
        for path, file in ((self.tree.files if self.tree else {}) | self.files).items():
            with suppress(OSError):
                if Path(path).read_bytes() == file.data:
                    continue
            changed[path] = file
        return Revision(files=changed, provenance=self.provenance)


def current() -> Submitted | None:
    """Return what was submitted, if this process is such a job."""
    if not (file := os.environ.get(VARIABLE)):
        return None
    found: Submitted = Decoder().decode(json.loads(Path(file).read_bytes()))
    return replace(found, tree=found.tree and replace(found.tree, since=time.time()))


def _without_credentials(files: dict[str, File]) -> dict[str, File]:
    return {path: file for path, file in files.items() if not redaction.holds_credential(path)}
