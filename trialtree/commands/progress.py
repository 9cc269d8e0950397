"""The state of a running sweep, built up from its events."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from trialtree.core.trial import Trial
from trialtree.execution import events
from trialtree.store.records import MetricPoint, TrialRecord
from trialtree.store.store import Store


@dataclass
class RunningStage:
    """The start time of a running stage, and the metric points that it has logged so far."""

    started: float = field(default_factory=time.monotonic)
    points: list[MetricPoint] = field(default_factory=list)


class SweepState:
    """The trials and stages of a running sweep, and how far each has got."""

    def __init__(self, total: int, store: Store) -> None:
        self.total, self._store = total, store
        self.trials: dict[str, Trial] = {}
        self.records: dict[str, TrialRecord] = {}
        """The records of the trials that have ended, in an earlier run or in this one."""
        self.stored: set[str] = set()
        """The ids of the trials that ended in an earlier run."""
        self.progress: dict[str, float] = {}
        """The progress, from 0 to 1, of each trial that this run has started."""
        self.running: dict[str, RunningStage] = {}
        self.waiting: dict[str, dict[str, str]] = defaultdict(dict)
        """For each stage key, the ids of the waiting trials and their labels for the stage."""
        self.executed: dict[str, float] = {}
        """The seconds that each stage executed in this run took, by stage key."""
        self.executed_by_stage: Counter[str] = Counter()
        self._used: dict[tuple[str, str], float] = {}
        self._began = time.monotonic()
        self._advanced = 0.0
        """The value of `elapsed` when a trial last made progress."""

    def add(self, trial: Trial, record: TrialRecord | None) -> None:
        """Register a trial. `record` is its stored record if it doesn't need to run."""
        self.trials[trial.id] = trial
        if record:
            self.records[trial.id] = record
            self.stored.add(trial.id)
            self._used |= {(trial.id, use.key): use.seconds for use in record.stages}

    def apply(self, event: events.Event) -> dict[str, list[MetricPoint]]:
        """Update the state from an event, and return the new metric points by trial id."""
        match event:
            case events.TrialStarted(trial):
                self.progress[trial] = 0.0
                return {trial: []}
            case events.TrialWaits(trial, label, key):
                self.waiting[key][trial] = label
                if stage := self.running.get(key):
                    return {trial: self._visible_points(trial, label, stage.points)}
            case events.TrialUsed(trial, use):
                self._used[trial, use.key] = use.seconds
            case events.TrialLogged(trial, points):
                return {trial: points}
            case events.TrialAdvanced(trial, fraction):
                self.progress[trial], self._advanced = fraction, self.elapsed
            case events.TrialEnded(trial):
                self.progress[trial], self._advanced = 1.0, self.elapsed
                if record := self._store.trial(trial, self.trials[trial].version):
                    self.records[trial] = record
                for stage_key in self.running:
                    self.waiting[stage_key].pop(trial, None)
            case events.StageStarted(key):
                self.running[key] = RunningStage()
            case events.StageLogged(key, points) if key in self.running:
                self.running[key].points += points
                waiting = self.waiting[key].items()
                return {
                    trial: self._visible_points(trial, label, points)
                    for trial, label in waiting
                    if trial not in self.records
                }
            case events.StageEnded(key, seconds):
                self.running.pop(key, None)
                if seconds is not None:
                    self.waiting.pop(key, None)
                    self.executed[key] = seconds
        return {}

    @property
    def stages(self) -> dict[str, int]:
        """The numbers of stages requested and executed.

        `requested` counts a stage once for each trial that used it.
        """
        return {"requested": len(self._used), "executed": len(self.executed)}

    @property
    def stage_seconds(self) -> dict[str, float]:
        """The seconds spent executing stages, and what the requested ones would take unshared."""
        return {"executed": sum(self.executed.values(), 0.0), "unshared": sum(self._used.values())}

    @property
    def elapsed(self) -> float:
        """The seconds since this run began."""
        return time.monotonic() - self._began

    @property
    def seconds_left(self) -> float | None:
        """The remaining time at the pace up to the last progress, so that it counts down.

        It is None before any progress, and once it has run out.
        Early estimates are too high, because later trials find more of their stages stored.
        """
        if not (done := sum(self.progress.values())):
            return None
        to_run = self.total - len(self.stored)
        left = self._advanced * to_run / done - self.elapsed
        return max(left, 0.0) if left > 0 or done >= to_run else None

    def _visible_points(
        self, trial_id: str, label: str, points: list[MetricPoint]
    ) -> list[MetricPoint]:
        """Return the stage's points that the trial shows, named under the trial's label."""
        trial = self.trials[trial_id]
        labelled = (point._replace(name=trial.curve(label, point.name)) for point in points)
        return [point for point in labelled if trial.shows(point.name)]
