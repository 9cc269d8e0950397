"""One command's use of Ray: it starts when the first trial must run, and lasts to the end."""

import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from trialtree.core.errors import StorageError
from trialtree.core.trial import Trial
from trialtree.execution import events
from trialtree.execution.context import SweepContext
from trialtree.execution.ray.start_cluster import shared_ray
from trialtree.execution.ray.start_local import private_ray
from trialtree.execution.trial_source import Decisions, TrialSource
from trialtree.planning.manifest import Manifest
from trialtree.planning.plan import Plan
from trialtree.store import checkpoints
from trialtree.store.leases import Claims, leased
from trialtree.store.records import MetricPoint, TrialRecord
from trialtree.store.store import Store
from trialtree.store.timings import Timings
from trialtree.tracking.sync import MlflowSync
from trialtree.workflows.budget import LimitReached, Limits
from trialtree.workflows.progress import SweepState
from trialtree.workflows.progress_display import Display

if TYPE_CHECKING:
    from trialtree.execution.ray.tuner import RayExecutor

SAVE_SECONDS = 30
"""Between writes of the timings, the list of trials and the studies."""
TRIALS_A_DRIVER = 6
"""Handed out ahead. Tune ends a driver that finds none ready, and a new one takes seconds."""


class Session(ExitStack):
    """Runs plans that have the same trainable and resources, one after another."""

    def __init__(
        self,
        store: Store,
        timings: Timings,
        limits: Limits,
        screen: TextIO,
        log: Path,
        checkpoint_seconds: float = checkpoints.EVERY_SECONDS,
    ) -> None:
        super().__init__()
        self.store, self.timings, self.limits = store, timings, limits
        self.screen, self.log, self.checkpoint_seconds = screen, log, checkpoint_seconds
        self.lease = self.enter_context(leased(store))
        self.claims = Claims(store, self.lease.owner)
        self._display: Display | None = None
        self.stopped_by: str | None = None
        self._cluster: RayExecutor | None = None

    def run(
        self,
        plan: Plan,
        source: TrialSource,
        mlflow_sync: MlflowSync | None = None,
        manifest: Manifest | None = None,
    ) -> SweepState:
        """Until the feed is used up or a limit is reached."""
        state = SweepState(source.total, self.store)
        with Display(state, self.screen) as display:
            self._display = display
            watch = _Watch(self, plan, source, state, display, mlflow_sync, manifest)
            try:
                if (decisions := watch.decisions([])).start:
                    watch.save()
                    self.limits.check()
                    self._started(plan).run(decisions, watch.observe, source.prunes)
            except LimitReached as limit:
                self.stopped_by = str(limit)
            finally:
                self._display = None
                with suppress(StorageError):  # It would hide the first fault.
                    watch.save()
        return state

    def say(self, text: str) -> None:
        if display := self._display:
            display.say(text)
        else:
            print(text, file=self.screen, flush=True)

    def sweep_context(self, plan: Plan) -> SweepContext:
        sweep_context = SweepContext.of(plan, self.store)
        return replace(
            sweep_context, claims=self.claims, checkpoint_seconds=self.checkpoint_seconds
        )

    def _started(self, plan: Plan) -> "RayExecutor":
        if self._cluster is None:
            sweep_context = self.sweep_context(plan)
            scratch = self.enter_context(
                private_ray(plan.machine, plan.group_spec)
                if sweep_context.scale == "machine"
                else shared_ray(sweep_context)
            )
            from trialtree.execution.ray.tuner import RayExecutor

            self._cluster = RayExecutor(sweep_context, scratch)
        return self._cluster


class _Watch:
    """Passes the news on to the feed, the display and MLflow, and decides what runs next."""

    def __init__(
        self,
        session: Session,
        plan: Plan,
        source: TrialSource,
        state: SweepState,
        display: Display,
        mlflow_sync: MlflowSync | None,
        manifest: Manifest | None,
    ) -> None:
        self.session, self.plan, self.source, self.state = session, plan, source, state
        self.display, self.mlflow_sync, self.store = display, mlflow_sync, session.store
        self.manifest, self.exhausted = manifest, False
        self.written: set[str] = set()
        self.untimed: list[str] = []
        self.saved = time.monotonic()

    def decisions(self, prune: list[str]) -> Decisions:
        state, group_spec = self.state, self.plan.group_spec
        window = (
            group_spec.capacity + 1
            if self.source.adaptive
            else TRIALS_A_DRIVER * group_spec.drivers
        )
        start: list[Trial] = []
        while not self.exhausted and len(state.trials) - len(state.records) < window:
            batch = self.source.take()
            self.exhausted = not batch
            for trial in batch:
                record = self.store.finished_trial(trial.id, trial.version)
                state.add(trial, record := record or self.source.settled(trial))
                if record:
                    prune += self.source.logged(trial, record.points)
                    self.source.ended(trial, record)
                else:
                    start.append(trial)
        if start:
            self.store.put_blobs(b for n, b in self.plan.blobs.items() if n not in self.written)
            self.written.update(self.plan.blobs)
        state.total = self.source.total
        return Decisions(start, prune, len(state.trials) - len(state.records), self.exhausted)

    def observe(self, new_events: list[events.Event], groups: int) -> Decisions:
        state, group_spec, limits = self.state, self.plan.group_spec, self.session.limits
        points: dict[str, list[MetricPoint]] = defaultdict(list)
        ended, prune = [], []
        for event in new_events:
            self._attend(event)
            if isinstance(event, events.TrialLost | events.TrialEnded):
                if event.trial in state.records:
                    continue
                if isinstance(event, events.TrialLost):
                    event = self._lose(state.trials[event.trial])
            for trial_id, new in state.apply(event).items():
                points[trial_id] += new
                prune += self.source.logged(state.trials[trial_id], new)
            if isinstance(event, events.TrialEnded):
                ended.append(event.trial)
                self.source.ended(state.trials[event.trial], state.records[event.trial])
            elif isinstance(event, events.StageEnded) and event.seconds is not None:
                self.untimed.append(event.key)
        self.display.update()
        self.session.lease.doing = self.display.lines()
        if self.mlflow_sync:
            for trial_id, new in points.items():
                self.mlflow_sync.log(state.trials[trial_id], new)
            for trial_id in ended:
                self.mlflow_sync.end(state.trials[trial_id], state.records[trial_id])
        if time.monotonic() - self.saved > SAVE_SECONDS:
            self.save()
        limits.count(groups * group_spec.workers * group_spec.gpus)
        if len(state.records) < state.total:
            limits.check()
        return self.decisions(prune)

    def save(self) -> None:
        self.source.save()
        if self.manifest:
            searched = self.plan.sweep.spec.search
            trials = self.state.trials.values() if searched else self.plan.trials
            self.manifest.save(trials, self.source.total)
        records = {key: record for key in self.untimed if (record := self.store.stage(key))}
        self.state.executed_by_stage.update(record.stage for record in records.values())
        self.session.timings.add(records, smoke=self.plan.setup.purpose == "smoke")
        self.untimed, self.saved = [], time.monotonic()

    def _attend(self, event: events.Event) -> None:
        """To faults."""
        match event:
            case events.Halted(cause):
                raise StorageError(cause)
            case events.TrialRestarted():
                self.store.put_blobs(self.plan.blobs.values())
            case events.StageRetried(key, cause):
                for trial_id, label in list(self.state.waiting[key].items())[:1]:
                    name = self.state.trials[trial_id].name
                    self.display.say(f"{label} for {name} {cause}, and is tried again.")

    def _lose(self, trial: Trial) -> events.TrialEnded:
        error = f"The trial's driver died before it could store a result. See {self.session.log}"
        if not self.store.finished_trial(trial.id, trial.version):
            record = TrialRecord(trial.axes, trial.config, trial.provenance, error=error)
            self.store.commit_trial(trial.id, trial.version, record)
        return events.TrialEnded(trial.id)
