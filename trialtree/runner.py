"""Runs what a plan still lacks, and keeps MLflow and the display up to date."""

import logging
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trialtree import events, table
from trialtree.cluster.local import private_ray
from trialtree.display import Display, noise_to
from trialtree.execution import Job
from trialtree.machine import Machine
from trialtree.plan import Plan
from trialtree.records import Point, TrialRecord
from trialtree.state import SweepState
from trialtree.store import Store
from trialtree.tracking import Tracker, without_password

logger = logging.getLogger(__name__)

TRACKING_PAUSE_SECONDS = 60


@dataclass(frozen=True)
class Outcome:
    summary: dict[str, Any]
    """What `--json` prints."""
    table: str
    errors: dict[str, str]
    """By the name of the trial."""
    log: Path


def run(plan: Plan, machine: Machine, home: Path, tracking_uri: str) -> Outcome:
    store = Store(home / "store")
    state = SweepState(plan.trials, store)
    log = home / "logs" / f"{plan.sweep.name}-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.log"
    with noise_to(log) as screen, Display(state, screen) as display:
        display.say(
            f"{len(plan.trials)} trials: {len(state.records)} stored, {len(state.to_run)} to run. "
            f"Log: {log}"
        )
        tracker = Tracker(tracking_uri, home, plan, store)
        watch = _Watch(state, tracker, display)
        try:
            if state.to_run:
                _run_on_ray(plan, machine, store, state, watch.observe)
            records = [_record(state, trial.id, log) for trial in plan.trials]
        except BaseException:
            watch.track(tracker.abandon, now=True)
            raise
        title = f"{plan.sweep.name} ({plan.sweep.profile})"
        text = table.render(title, records, plan.sweep.spec.table, plan.notes)

        def finish() -> None:
            for trial, record in zip(plan.trials, records, strict=True):
                tracker.end(trial, record)
            tracker.close(text, all(record.status == "finished" for record in records))

        watch.track(finish, now=True)
    pairs = list(zip(plan.trials, records, strict=True))
    summary = {
        "sweep": plan.sweep.name,
        "profile": plan.sweep.profile,
        "tracking_uri": without_password(tracking_uri),
        "trials": [
            {
                "id": trial.id,
                "axes": trial.axes,
                "status": record.status,
                "metrics": record.metrics,
                "mlflow_run_id": tracker.run_id(trial),
                "error": record.error,
            }
            for trial, record in pairs
        ],
        "stages": state.stages,
        "stage_seconds": state.stage_seconds,
        "notes": plan.notes,
    }
    return Outcome(summary, text, {t.name: r.error for t, r in pairs if r.error}, log)


def _run_on_ray(
    plan: Plan,
    machine: Machine,
    store: Store,
    state: SweepState,
    observe: Callable[[list[events.Event]], None],
) -> None:
    store.put_blobs(plan.blobs)
    trainable, path = plan.sweep.spec.trainable, [os.path.abspath(p) for p in sys.path]
    job = Job(trainable, store, plan.sources, plan.slot, plan.share, path, str(Path.home()))
    with private_ray(machine, plan.slot) as scratch:
        from trialtree.cluster.trials import run_trials

        run_trials(job, state.to_run, scratch, observe)


def _record(state: SweepState, trial_id: str, log: Path) -> TrialRecord:
    trial = state.trials[trial_id]
    error = f"The trial's driver died before it could store a result. See {log}"
    return state.records.get(trial_id) or TrialRecord(
        trial.axes, trial.config, trial.provenance, error=error
    )


class _Watch:
    """Passes the news on. Trouble with MLflow never stops training: the store is the record."""

    def __init__(self, state: SweepState, tracker: Tracker, display: Display) -> None:
        self._state, self._tracker, self._display = state, tracker, display
        self._paused_until = 0.0

    def observe(self, news: list[events.Event]) -> None:
        state = self._state
        points: dict[str, list[Point]] = defaultdict(list)
        for event in news:
            for trial_id, new in state.apply(event).items():
                points[trial_id] += new
        ended = [e.trial for e in news if isinstance(e, events.TrialEnded)]
        self._display.update()

        def send() -> None:
            for trial_id, new in points.items():
                self._tracker.log(state.trials[trial_id], new)
            for trial_id in ended:
                self._tracker.end(state.trials[trial_id], state.records[trial_id])

        self.track(send)

    def track(self, action: Callable[[], None], *, now: bool = False) -> None:
        if not now and time.monotonic() < self._paused_until:
            return
        try:
            action()
        except Exception as error:
            cause = without_password(f"{type(error).__name__}: {error}")
            logger.warning("MLflow: %s", cause)
            self._paused_until = time.monotonic() + TRACKING_PAUSE_SECONDS
            self._display.say(
                f"MLflow is behind ({cause.splitlines()[0][:200]}). The results are in the store, "
                "and MLflow catches up when this sweep ends or next runs."
            )
