"""One command's use of Ray, from the first trial that must run to the end of the command."""

import os
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from trialtree import sites
from trialtree.commands.calls_index import CallsIndex
from trialtree.commands.failures import REPEATED_FAILURE, fail_alike
from trialtree.commands.progress import SweepState
from trialtree.commands.progress_display import Display
from trialtree.core import tracebacks
from trialtree.core.imports import quick_imports
from trialtree.core.trial import Trial
from trialtree.errors import Failure, StorageError
from trialtree.execution import events, signals
from trialtree.execution.context import SweepContext
from trialtree.execution.in_process import InProcessExecutor
from trialtree.execution.options import RunOptions
from trialtree.execution.ray.watchdog import watched
from trialtree.execution.trial_runner import new_record
from trialtree.execution.trial_source import INTERRUPTED, Decisions, TrialSource
from trialtree.planning.manifest import Manifest
from trialtree.planning.plan import Plan
from trialtree.sites.budget import LimitReached, Limits
from trialtree.store import checkpoints, logs
from trialtree.store.leases import Claims, leased
from trialtree.store.records import MetricPoint, TrialRecord
from trialtree.store.store import Store
from trialtree.store.timings import Timings
from trialtree.tracking.sync import MlflowSync

if TYPE_CHECKING:
    from trialtree.execution.ray.tuner import RayExecutor

SAVE_SECONDS = 30
"""The interval at which the timings, the list of trials and the studies are saved."""
TRIALS_PER_DRIVER = 6
"""The number of trials that are handed out in advance for each driver.

Tune ends a driver that finds no trial ready, and starting a new one takes seconds.
"""


class Session(ExitStack):
    """The lease, limits and Ray executor that the plans of one command share.

    The plans run one after another. Ray starts only when a trial has to run, and again for a plan
    with another project, so those of one project must have the same resources.
    """

    def __init__(
        self,
        store: Store,
        timings: Timings,
        limits: Limits,
        screen: TextIO,
        log: Path,
        options: RunOptions | None = None,
        *,
        in_process: bool = False,
        databases: Path | None = None,
        start_early: bool = False,
    ) -> None:
        """If `in_process` is true, trials run one at a time in this process, without Ray.

        `databases` is the folder of MLflow's files, which is the home by default. If `start_early`
        is true, the sweep's own worker groups start with Ray, instead of with their first stage.
        """
        super().__init__()
        self.site = sites.current()
        self.databases, self.start_early = databases, start_early
        self.options = options or RunOptions()
        self.in_process = in_process or self.options.debug
        self.store, self.timings, self.limits = store, timings, limits
        self.screen, self.log = screen, log
        self.lease = self.enter_context(leased(store))
        self.claims = Claims(store, self.lease.owner)
        self._display: Display | None = None
        self._mlflow_sync: MlflowSync | None = None
        self.stopped_by: str | None = None
        self._executor: RayExecutor | InProcessExecutor | None = None
        self._ray, self._project = self.enter_context(ExitStack()), object()

    def run(
        self,
        plan: Plan,
        source: TrialSource,
        mlflow_sync: MlflowSync | None = None,
        manifest: Manifest | None = None,
    ) -> SweepState:
        """Run trials until the trial source is exhausted or a limit is reached.

        Return the final state. If a limit was reached, `stopped_by` names its option.
        """
        state = SweepState(source.total, self.store)
        unit = plan.sweep.spec.unit
        with Display(state, self.screen, plain=self.options.debug, unit=unit) as display:
            self._display, self._mlflow_sync = display, mlflow_sync
            coordinator = _Coordinator(self, plan, source, state, display, mlflow_sync, manifest)
            try:
                decisions = coordinator.decide([])
                if decisions.start:
                    coordinator.save()
                    self.limits.check()
                    if mlflow_sync and self.in_process:
                        mlflow_sync.start()  # Later, its imports would happen inside a trial.
                    executor = self.executor(plan, len(decisions.start))
                    executor.run(decisions, coordinator.observe, source.prunes)
            except LimitReached as limit:
                self.stopped_by = str(limit)
            except KeyboardInterrupt:
                if signals.received.is_set() or not source.reports_interruption:
                    raise
                self.stopped_by = INTERRUPTED
            finally:
                self._display = None
                coordinator.calls.save()
                with suppress(StorageError):  # It would hide the original error.
                    coordinator.save()
        return state

    def say(self, text: str) -> None:
        """Print a line for the user, without disturbing the progress display."""
        if display := self._display:
            display.say(text)
        else:
            print(text, file=self.screen, flush=True)

    def sweep_context(self, plan: Plan) -> SweepContext:
        """Return the plan's context, with this session's claims and options."""
        options = replace(
            self.options,
            in_process=self.in_process,
            terminal=self.screen.fileno() if self.options.debug else None,
            interactive=self.interactive,
            gets_notice=self.site.gives_notice,
            fetch_files=self.site.fetch_files,
        )
        return replace(SweepContext.of(plan, self.store), claims=self.claims, options=options)

    @property
    def interactive(self) -> bool:
        """Whether a failure opens the debugger."""
        return self.options.debug and self.screen.isatty() and os.isatty(0)

    def executor(self, plan: Plan, trials: int = 0) -> "RayExecutor | InProcessExecutor":
        """Return the executor, starting Ray or connecting to it on the first call.

        `trials` is the number of trials that are about to start.
        """
        if self.in_process:
            return InProcessExecutor(self.sweep_context(plan))
        if self._executor is None or plan.project is not self._project:
            self._ray.close()
            self._project = plan.project
            sweep_context = self.sweep_context(plan)
            scratch = self._ray.enter_context(self.site.ray(sweep_context, self.limits))
            self._ray.enter_context(watched(scratch, self._wind_up))
            from trialtree.execution.ray.worker_pool import WorkerPool

            # A cloud node costs money, so it starts only for a waiting stage.
            is_early = self.start_early and sweep_context.scale != "elastic"
            early = min(trials, plan.group_spec.capacity) if is_early else 0
            pool = WorkerPool(sweep_context, scratch, early)
            with quick_imports():
                from trialtree.execution.ray.tuner import RayExecutor

            self._executor = RayExecutor(sweep_context, scratch, pool)
        return self._executor

    def ask_for_checkpoints(self) -> None:
        """Make each running stage save a checkpoint as soon as it can."""
        self.enter_context(self.claims.held(checkpoints.request_of(self.lease.owner)))

    def _wind_up(self, error: str) -> None:
        """Show the error that is about to end the process, and leave no MLflow run RUNNING."""
        if display := self._display:
            display.__exit__()
        print(f"Error: {error}", file=self.screen, flush=True)
        if self._display and self._mlflow_sync:
            self._mlflow_sync.abandon()


class _Coordinator:
    """Passes events to the trial source, the display and MLflow, and decides what runs next."""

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
        self.calls = CallsIndex(self.store)
        self.written_blobs: set[str] = set()
        self.unsaved_timings: list[str] = []
        """The keys of the executed stages whose timings are not saved yet."""
        self.last_saved = time.monotonic()

    def decide(self, prune: list[str]) -> Decisions:
        """Take trials from the source until enough are open, and return what to start and prune.

        A trial that already has a record is reported to the source instead of being started.
        """
        state, group_spec = self.state, self.plan.group_spec
        if self.source.adaptive:
            window = group_spec.capacity + 1
        else:
            window = TRIALS_PER_DRIVER * group_spec.drivers
        start: list[Trial] = []
        while not self.exhausted and len(state.trials) - len(state.records) < window:
            if not (batch := self.source.take()):
                self.exhausted = not self.source.waiting
                break
            for trial in batch:
                record = self.store.finished_trial(trial.id, trial.version)
                record = record or self.source.settled(trial)
                state.add(trial, record)
                if record:
                    prune += self.source.logged(trial, record.points)
                    self.source.ended(trial, record)
                else:
                    start.append(trial)
        if start:
            self.store.put_blobs(
                blob for name, blob in self.plan.blobs.items() if name not in self.written_blobs
            )
            self.written_blobs.update(self.plan.blobs)
        state.total = self.source.total
        return Decisions(start, prune, len(state.trials) - len(state.records), self.exhausted)

    def observe(self, new_events: list[events.Event], gpus: float, busy: float = 0.0) -> Decisions:
        """Process a batch of events, and return the next decisions.

        `gpus` is the number of GPUs that worker groups hold, and `busy` of those that compute.
        Raise `LimitReached` if a limit is used up while trials remain.
        """
        state, limits = self.state, self.session.limits
        points: dict[str, list[MetricPoint]] = defaultdict(list)
        ended, prune = [], []
        for event in new_events:
            self._handle_failure(event)
            if isinstance(event, events.TrialLost | events.TrialEnded):
                if event.trial in state.records:
                    continue
                if isinstance(event, events.TrialLost):
                    event = self._record_lost_trial(state.trials[event.trial])
            for trial_id, new_points in state.apply(event).items():
                points[trial_id] += new_points
                prune += self.source.logged(state.trials[trial_id], new_points)
            if isinstance(event, events.TrialEnded):
                ended.append(event.trial)
                self._end(state.trials[event.trial], state.records[event.trial])
            elif isinstance(event, events.TrialWaits):
                self.calls.add(state.trials[event.trial], event.label, event.key)
            elif isinstance(event, events.TrialUsed):
                self.calls.add(state.trials[event.trial], event.use.label, event.use.key)
            elif isinstance(event, events.StageEnded) and event.seconds is not None:
                self.unsaved_timings.append(event.key)
        self.display.update()
        self.session.lease.doing = self.display.lines()
        if self.mlflow_sync:
            self.mlflow_sync.start()  # The first call takes seconds, while the drivers start.
            for trial_id, new_points in points.items():
                self.mlflow_sync.log(state.trials[trial_id], new_points)
            for trial_id in ended:
                self.mlflow_sync.end(state.trials[trial_id], state.records[trial_id])
        if time.monotonic() - self.last_saved > SAVE_SECONDS:
            self.save()
        limits.count(gpus, busy)
        if len(state.records) < state.total:
            limits.check()
            if limits.notice.is_due(new_events, state.running, self.session.ask_for_checkpoints):
                raise LimitReached(limits.notice.cause)
        if ended and self._is_hopeless():
            raise LimitReached(REPEATED_FAILURE)
        return self.decide(prune)

    def save(self) -> None:
        """Write the trial source's state, the list of trials and the new timings to the store."""
        self.source.save()
        if self.manifest:
            searched = self.plan.sweep.spec.search
            trials = self.state.trials.values() if searched else self.plan.trials
            self.manifest.save(trials, self.source.total)
        records = {
            key: record for key in self.unsaved_timings if (record := self.store.stage(key))
        }
        self.state.executed_by_stage.update(record.stage for record in records.values())
        self.session.timings.add(records, smoke=self.plan.setup.purpose == "smoke")
        self.unsaved_timings, self.last_saved = [], time.monotonic()

    def _end(self, trial: Trial, record: TrialRecord) -> None:
        """Pass on a trial's record, and write any traceback to the command's log."""
        self.calls.end(trial, record.status == "finished")
        if record.error:
            session, text = self.session, f"{trial.name}: {record.error.strip()}"
            with suppress(OSError), session.log.open("ab") as log:  # Its disk may be full.
                log.write(f"Failed: {text}\n".encode(errors="backslashreplace"))
            if session.options.debug and not session.interactive:
                self.display.say(text)
        self.source.ended(trial, record)

    def _is_hopeless(self) -> bool:
        """Return whether to stop because the first trials have failed alike."""
        state, is_search = self.state, bool(self.plan.sweep.spec.search)
        return (
            self.session.options.stop_early
            and len(state.progress) < state.total
            and fail_alike(state.trials, state.records, is_search=is_search)
        )

    def _handle_failure(self, event: events.Event) -> None:
        """Stop the sweep, recover or tell the user if the event reports a failure."""
        match event:
            case events.Halted(cause):
                raise StorageError(cause)
            case events.TrialRestarted():
                self.store.put_blobs(self.plan.blobs.values())
            case events.StageRetried(key, cause):
                if waiting := self.state.waiting[key]:
                    trial_id, label = next(iter(waiting.items()))
                    name = self.state.trials[trial_id].name
                    self.display.say(f"{label} for {name} {cause}, and will be retried.")

    def _record_lost_trial(self, trial: Trial) -> events.TrialEnded:
        """Record a trial whose driver died as failed, unless it had stored its result."""
        if not self.store.finished_trial(trial.id, trial.version):
            output = logs.tail(self.store, logs.of_trial(trial.id, trial.version))
            died = Failure("The trial's driver died before it returned.", "exited")
            (record := new_record(trial)).fail(tracebacks.explained(died, output))
            self.store.commit_trial(trial.id, trial.version, record)
        return events.TrialEnded(trial.id)
