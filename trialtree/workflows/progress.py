"""Where a running sweep stands, as told by its events."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from trialtree.core.trial import Trial
from trialtree.execution import events
from trialtree.store.records import MetricPoint, TrialRecord
from trialtree.store.store import Store


@dataclass
class RunningStage:
    started: float = field(default_factory=time.monotonic)
    points: list[MetricPoint] = field(default_factory=list)


class SweepState:
    def __init__(self, total: int, store: Store) -> None:
        self.total, self._store = total, store
        self.trials: dict[str, Trial] = {}
        self.records: dict[str, TrialRecord] = {}
        """Of the trials that have ended, in an earlier run or in this one."""
        self.stored: set[str] = set()
        """The trials that ended in an earlier run."""
        self.progress: dict[str, float] = {}
        """Of the trials that this run has started, from 0 to 1."""
        self.running: dict[str, RunningStage] = {}
        self.waiting: dict[str, dict[str, str]] = defaultdict(dict)
        """For each stage's key, the trials that wait for it and what they call it."""
        self.executed: dict[str, float] = {}
        self.executed_by_stage: Counter[str] = Counter()
        self._used: dict[tuple[str, str], float] = {}
        self._began = time.monotonic()

    def add(self, trial: Trial, record: TrialRecord | None) -> None:
        """Take on a trial, with its record if it need not run."""
        self.trials[trial.id] = trial
        if record:
            self.records[trial.id] = record
            self.stored.add(trial.id)
            self._used |= {(trial.id, use.key): use.seconds for use in record.stages}

    def apply(self, event: events.Event) -> dict[str, list[MetricPoint]]:
        """Take in an event, and return the points that it adds to each trial's curves."""
        match event:
            case events.TrialStarted(trial):
                self.progress[trial] = 0.0
                return {trial: []}
            case events.TrialWaits(trial, label, key):
                self.waiting[key][trial] = label
                if stage := self.running.get(key):
                    return {trial: self._shown(trial, label, stage.points)}
            case events.TrialUsed(trial, use):
                self._used[trial, use.key] = use.seconds
            case events.TrialLogged(trial, points):
                return {trial: points}
            case events.TrialAdvanced(trial, fraction):
                self.progress[trial] = fraction
            case events.TrialEnded(trial):
                self.progress[trial] = 1.0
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
                    trial: self._shown(trial, label, points)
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
        """`requested` counts a stage once for each trial that used it."""
        return {"requested": len(self._used), "executed": len(self.executed)}

    @property
    def stage_seconds(self) -> dict[str, float]:
        return {"executed": sum(self.executed.values(), 0.0), "unshared": sum(self._used.values())}

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    @property
    def seconds_left(self) -> float | None:
        """From the pace so far. Early on it errs long, as later trials find more stored."""
        done = sum(self.progress.values())
        return self.elapsed * (self.total - len(self.stored) - done) / done if done else None

    def _shown(self, trial_id: str, label: str, points: list[MetricPoint]) -> list[MetricPoint]:
        labelled = (point.under(label) for point in points)
        return [point for point in labelled if self.trials[trial_id].shows(point.name)]
