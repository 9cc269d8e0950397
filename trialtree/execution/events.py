"""What drivers and workers tell the sweep's own process while it runs."""

from collections.abc import Callable
from dataclasses import dataclass

from trialtree.store.records import MetricPoint, StageUse


@dataclass(frozen=True)
class TrialStarted:
    trial: str


@dataclass(frozen=True)
class TrialWaits:
    """The trial needs a stage that isn't stored yet."""

    trial: str
    label: str
    key: str


@dataclass(frozen=True)
class TrialUsed:
    trial: str
    use: StageUse


@dataclass(frozen=True)
class TrialLogged:
    trial: str
    points: list[MetricPoint]


@dataclass(frozen=True)
class TrialAdvanced:
    trial: str
    fraction: float


@dataclass(frozen=True)
class TrialRestarted:
    """It met a damaged blob, which may be one of the sweep's inputs."""

    trial: str


@dataclass(frozen=True)
class TrialEnded:
    """The trial's record is in the store."""

    trial: str


@dataclass(frozen=True)
class TrialLost:
    """Its driver kept dying, and stored nothing."""

    trial: str


@dataclass(frozen=True)
class StageStarted:
    key: str


@dataclass(frozen=True)
class StageLogged:
    key: str
    points: list[MetricPoint]


@dataclass(frozen=True)
class StageSaved:
    """It wrote a checkpoint."""

    key: str


@dataclass(frozen=True)
class StageRetried:
    key: str
    cause: str


@dataclass(frozen=True)
class StageEnded:
    key: str
    seconds: float | None
    """None if it gave no result."""


@dataclass(frozen=True)
class Halted:
    """The store failed, so that nothing can go on."""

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
