"""A sweep's code, with the workspaces in which one process runs its trials and its stages."""

import uuid
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from trialtree.processes.workspace import Workspace
from trialtree.reuse.snapshot import CodeSnapshot
from trialtree.reuse.tree import Tree
from trialtree.reuse.variables import Variables

_received: dict[str, "Project"] = {}


class Project:
    """A code snapshot and its workspaces. A process that receives it twice keeps the first."""

    def __init__(
        self,
        snapshot: CodeSnapshot,
        folder: Path,
        own: Sequence[str],
        variables: Variables,
        tree: Tree | None,
    ) -> None:
        """`folder` is the sweep's, and `own` lists the paths that trialtree itself writes.

        `tree` is the copy of the project that steps run in.
        """
        self.snapshot, self.variables, self.tree = snapshot, variables, tree
        self._parts = (snapshot, folder, own, variables, tree)
        self._id = uuid.uuid4().hex

    @cached_property
    def trials(self) -> Workspace:
        """The workspace of the trainable."""
        return Workspace(*self._parts)

    @cached_property
    def stages(self) -> Workspace:
        """The workspace of the stages, whose global random generators start from a fixed state."""
        return Workspace(*self._parts, seed=0)

    def __reduce__(self) -> tuple[Any, ...]:
        return _receive, (self._id, *self._parts)


def _receive(project_id: str, *parts: Any) -> Project:
    if project_id not in _received:
        _received[project_id] = Project(*parts)
    return _received[project_id]
