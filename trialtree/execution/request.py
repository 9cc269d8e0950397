"""What a driver sends to a worker in order to have a stage computed."""

from dataclasses import dataclass, field
from typing import Any

from trialtree.core.stage import Place, Placement
from trialtree.environment.machine import WorkerGroupSpec
from trialtree.processes.sending import State
from trialtree.store.records import Workload


@dataclass(frozen=True)
class Request:
    """A request to compute one stage call."""

    key: str
    stage: str
    """The stage's import path, which `Stage.named` may have changed."""
    place: Place
    on: Placement
    group_spec: WorkerGroupSpec
    """The workers that it runs on."""
    arguments: dict[str, Any] = field(default_factory=dict)
    """The arguments, as encoded by `codec.encode`."""
    references: frozenset[str] = frozenset()
    """The stage, and the classes and functions in its arguments, for `CodeSnapshot.reach`."""
    state: State = field(default_factory=State)
    options: dict[str, Any] = field(default_factory=dict)
    """The options of `Stage.named`."""
    texts: dict[str, dict[str, str]] = field(default_factory=dict)
    """The source of any module of the stage that is not in the worker's snapshot."""
    follows: list[str] = field(default_factory=list)
    """The keys that the lookup has passed through, whose records lead to this one."""
    load: Workload | None = None
    recipe: dict[str, str] = field(default_factory=dict)
    fresh: bool = False
    """Whether the stage must run in a new process."""
    timeout: float | None = None
    """The seconds that the stage may take, if it has a time-out of its own."""
