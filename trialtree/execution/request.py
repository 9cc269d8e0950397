"""What a driver sends to a worker in order to have a stage computed."""

from dataclasses import dataclass, field
from typing import Any

from trialtree.core.stage import Place, Placement
from trialtree.environment.machine import WorkerGroupSpec
from trialtree.store.records import Workload


@dataclass(frozen=True)
class Request:
    """A request to compute one stage call."""

    key: str
    place: Place
    on: Placement
    arguments: dict[str, Any]
    """The arguments, as encoded by `codec.encode`."""
    references: frozenset[str]
    """The stage, and the classes and functions in its arguments, for `CodeSnapshot.reach`."""
    modules: list[str]
    """The modules with effects that the trainable has imported while it ran."""
    globals: dict[str, Any]
    """The encoded globals that the trial has changed and the stage uses, as in `sending`."""
    settings: dict[str, Any]
    """The process settings that the trainable has changed, as in `process_state`."""
    group_spec: WorkerGroupSpec
    """The workers that it runs on."""
    patches: dict[str, Any] = field(default_factory=dict)
    """The trial's patches of libraries, as in `sending`."""
    generators: dict[str, Any] = field(default_factory=dict)
    """The states of the global random generators that the trial has seeded."""
    follows: list[str] = field(default_factory=list)
    """The keys that the lookup has passed through, whose records lead to this one."""
    texts: dict[str, dict[str, str]] = field(default_factory=dict)
    """The source of any module of the stage that is not in the worker's snapshot."""
    load: Workload | None = None
    recipe: dict[str, str] = field(default_factory=dict)
    fresh: bool = False
    """Whether the stage must run in a new process."""
    timeout: float | None = None
    """The seconds that the stage may take, if it has a time-out of its own."""
    alias: str = ""
    """The stage's path, if `Stage.named` may have changed it."""
    options: dict[str, Any] = field(default_factory=dict)
    """The options of `Stage.named`."""

    @property
    def stage(self) -> str:
        """The stage's import path."""
        return self.alias or self.place.path
