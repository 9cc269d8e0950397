"""What the store keeps about a stage, a trial and a sweep."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple


class MetricPoint(NamedTuple):
    """One point of a curve."""

    name: str
    step: int
    value: float
    time: float

    def under(self, label: str) -> "MetricPoint":
        """A stage's point as a trial that calls the stage `label` shows it."""
        return self._replace(name=f"{label}/{self.name}")


class Workload(NamedTuple):
    """How much a call of a stage asks for."""

    kind: str
    """Calls of one kind take the same time for each unit of work."""
    work: float


@dataclass(frozen=True)
class StageRecord:
    stage: str
    result: Any
    """As `codec.encode` gives it."""
    blobs: dict[str, int]
    """The size of each blob in the result."""
    points: list[MetricPoint]
    seconds: float
    setup_seconds: float = 0.0
    """The part of `seconds` that doesn't grow with the work."""
    load: Workload | None = None
    recipe: dict[str, str] = field(default_factory=dict)
    """What the key was made from, in brief."""


class Timing(NamedTuple):
    """What one stage cost."""

    key: str
    kind: str
    work: float
    seconds: float
    setup_seconds: float
    size: int
    """In bytes."""
    smoke: bool


class StageUse(NamedTuple):
    """A stage as one trial called it."""

    label: str
    key: str
    seconds: float


@dataclass
class TrialRecord:
    axes: dict[str, Any]
    config: dict[str, Any]
    provenance: dict[str, str]
    """The commit, data hashes and library versions that the trial ran with."""
    status: Literal["finished", "failed", "pruned", "stopped"] = "failed"
    """A trial that a limit stopped has no record in the store."""
    error: str | None = None
    metrics: dict[str, float | None] = field(default_factory=dict)
    points: list[MetricPoint] = field(default_factory=list)
    stages: list[StageUse] = field(default_factory=list)
    artifacts: dict[str, str] = field(default_factory=dict)
    """Blob names by file name."""
    trained: str = ""
    """A hash of all that the trial's `group` stages returned."""
    model: dict[str, Any] | None = None
    """From `keep_model`: the `handler`, the encoded `value`, and the names of its `blobs`."""


class TrialRef(NamedTuple):
    """A trial of a sweep. The store has its record once it has ended."""

    id: str
    version: str
    axes: dict[str, Any]
    run_id: str | None = None
    """In MLflow."""


@dataclass
class SweepRecord:
    """All that is needed to read a sweep without its file or its code."""

    id: str
    name: str
    profile: str
    share: bool
    spec: dict[str, Any]
    """The sweep file, with its profile and each `--set` applied."""
    folder: str
    """Where its relative paths started."""
    command: list[str]
    """The arguments of the command that ran it last."""
    notes: list[str]
    provenance: dict[str, str]
    resources: dict[str, Any]
    code: str
    """The trainable's fingerprint."""
    source: str
    """A JSON blob: the `path` and `text` of each project module, by name."""
    libraries: dict[str, str]
    """All that were installed."""
    trials: list[TrialRef]
    total: int
    """More than are listed while a search still has points to propose."""
    time: float
    text: str = ""
    """What the sweep printed at its end."""
    files: dict[str, str] = field(default_factory=dict)
    """The parent run's artifacts: blob names by file name."""
    mlflow: dict[str, str] = field(default_factory=dict)
    """`uri`, without a password, and the ids of the `experiment` and the `parent` run."""
    version: int = 0
    """Among the sweeps of this name, from 1. A run that would unlist a result starts the next."""
