"""A sweep's code and surroundings, as they were when its command started."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from trialtree.core.trainable import STEPS_MODULE
from trialtree.reuse.locations import Locations
from trialtree.reuse.snapshot import CodeSnapshot, Source
from trialtree.reuse.tree import Tree
from trialtree.reuse.variables import Variables


@dataclass(eq=False)
class ProjectFiles:
    """The part of a `Project` that is sent to other processes."""

    snapshot: CodeSnapshot
    folder: Path
    """The sweep file's folder."""
    own: Sequence[str]
    """The paths that trialtree itself writes."""
    variables: Variables
    tree: Tree | None
    """The copy of the project that steps run in."""

    @property
    def runs_steps(self) -> bool:
        """Whether the trainable is the one that runs a sweep file's commands."""
        return self.snapshot.root == STEPS_MODULE

    def locations(self) -> Locations:
        """Return the folders that paths are relative to, with the present working folder."""
        root, code = self.snapshot.root, self.folder
        if not self.runs_steps:
            file = Path(self.snapshot.sources.get(root, Source(str(self.folder / "_"))).path)
            depth = root.count(".") + (file.stem == "__init__")
            code = file.parents[min(depth, len(file.parts) - 2)]
        roots = {"project": self.folder, "code": code, "cwd": Path.cwd(), "home": Path.home()}
        return Locations({role: str(path) for role, path in roots.items()}, tuple(self.own))
