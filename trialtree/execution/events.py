"""The events that drivers and workers send to the sweep's main process."""

from collections.abc import Callable
from dataclasses import dataclass

from trialtree.store.records import MetricPoint, StageUse


@dataclass(frozen=True)
class TrialStarted:
    """A driver started the trial."""

    trial: str


@dataclass(frozen=True)
class TrialWaits:
    """The trial needs a stage that isn't stored yet."""

    trial: str
    label: str
    key: str


@dataclass(frozen=True)
class TrialUsed:
    """The trial used a stage's result for the first time."""

    trial: str
    use: StageUse


@dataclass(frozen=True)
class TrialLogged:
    """The trial logged metrics, or took them over from a stage that it used."""

    trial: str
    points: list[MetricPoint]


@dataclass(frozen=True)
class TrialAdvanced:
    """The trial reported the fraction of its work that is done."""

    trial: str
    fraction: float


@dataclass(frozen=True)
class TrialRestarted:
    """The trial restarts because of a damaged blob, which may be one of the sweep's inputs."""

    trial: str


@dataclass(frozen=True)
class TrialEnded:
    """The trial ended, and its record is in the store."""

    trial: str


@dataclass(frozen=True)
class TrialLost:
    """The trial's driver died repeatedly and stored no record."""

    trial: str


@dataclass(frozen=True)
class StageStarted:
    """A worker group started the stage."""

    key: str


@dataclass(frozen=True)
class StageLogged:
    """The running stage logged metrics."""

    key: str
    points: list[MetricPoint]


@dataclass(frozen=True)
class StageSaved:
    """The running stage wrote a checkpoint."""

    key: str


@dataclass(frozen=True)
class StageRetried:
    """The stage failed and was queued for another attempt."""

    key: str
    cause: str


@dataclass(frozen=True)
class StageEnded:
    """An attempt at the stage ended, with or without a result."""

    key: str
    seconds: float | None
    """The duration of the attempt, or None if it produced no result."""


@dataclass(frozen=True)
class Halted:
    """The store failed, so the sweep must stop."""

    cause: str


Event = (
    TrialStarted
    | TrialWaits
    | TrialUsed
    | TrialLogged
    | TrialAdvanced
    | TrialRestarted
    | TrialEnded
    | TrialLost
    | StageStarted
    | StageLogged
    | StageSaved
    | StageRetried
    | StageEnded
    | Halted
)
Emit = Callable[[Event], object]
