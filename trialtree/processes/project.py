"""A sweep's code, with the workspaces in which one process runs its trials and its stages."""

import uuid
from dataclasses import fields
from functools import cached_property
from typing import Any

from trialtree.processes.project_files import ProjectFiles
from trialtree.processes.workspace import Workspace
from trialtree.store.records import StageRecord

_received: dict[str, "Project"] = {}


class Project(ProjectFiles):
    """A project and its workspaces. A process that receives it twice keeps the first."""

    @cached_property
    def trials(self) -> Workspace:
        """The workspace of the trainable."""
        return Workspace(self)

    @cached_property
    def stages(self) -> Workspace:
        """The workspace of the stages, whose global random generators start from a fixed state."""
        return Workspace(self, seed=0)

    @cached_property
    def stage_records(self) -> dict[tuple[str, str], StageRecord]:
        """The records that this process's trials have read lately, by store and key."""
        return {}

    @cached_property
    def _id(self) -> str:
        return uuid.uuid4().hex

    def __reduce__(self) -> tuple[Any, ...]:
        return _receive, (self._id, *(getattr(self, field.name) for field in fields(self)))


def _receive(project_id: str, *parts: Any) -> Project:
    if project_id not in _received:
        _received[project_id] = Project(*parts)
    return _received[project_id]
