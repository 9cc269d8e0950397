"""Runs trials and their stages one at a time in this process, without Ray."""

import time
from collections import deque
from collections.abc import Callable, Iterable

from trialtree.core import tracebacks
from trialtree.errors import DamageError, Failure, Pruned, Signal, StorageError
from trialtree.execution import events
from trialtree.execution.batches import merged
from trialtree.execution.context import SweepContext
from trialtree.execution.request import Request
from trialtree.execution.stage_runner import run_stage
from trialtree.execution.trial_runner import run_trial
from trialtree.execution.trial_source import Decisions
from trialtree.processes import generators
from trialtree.reuse import recording

REPORT_SECONDS = 0.25
"""The shortest interval at which a running stage's events are passed on."""


class _Interrupted(Signal):
    """Carries an error of the sweep itself through a trial, which must not catch it."""


class InProcessExecutor:
    """Runs trials in the calling thread. It has the same methods as `RayExecutor`."""

    def __init__(self, sweep_context: SweepContext) -> None:
        self._sweep_context = sweep_context
        self._device = "cuda:0" if sweep_context.group_spec.gpus else "cpu"
        self._observe: Callable[[list[events.Event], float], Decisions] | None = None
        self._events: list[events.Event] = []
        self._errors: dict[str, Failure] = {}
        self._pruned: set[str] = set()
        self._trial_id, self._reported = "", 0.0

    def run(
        self,
        first: Decisions,
        observe: Callable[[list[events.Event], float], Decisions],
        prunable: bool,
    ) -> None:
        """Run the trials of `first` and of the decisions that `observe` returns."""
        self._observe, self._queue = observe, deque(first.start)
        try:
            while self._queue:
                trial = self._queue.popleft()
                self._trial_id = trial.id
                run_trial(self._sweep_context, trial, self._compute, self._emit)
                self._report()
        except _Interrupted as interruption:
            raise interruption.args[0] from None

    def compute(self, requests: Iterable[Request]) -> list[Failure | None]:
        """Compute stages that no trial waits for, and return the failure of each, or None."""
        self._observe = None
        return [self._compute(request) for request in requests]

    def _compute(self, request: Request) -> Failure | None:
        self._report()
        if not self._wanted():
            raise Pruned
        if request.group_spec.workers > self._sweep_context.group_spec.workers:
            return Failure("--debug runs in one process, but this stage asks for several workers.")
        if request.group_spec.gpus and self._device == "cpu":
            return Failure(
                "--debug has a GPU only if the sweep's resources do. Add --set resources.gpus=1."
            )
        if request.key not in self._errors:
            self._run_stage(request)
        return self._errors.get(request.key)

    def _run_stage(self, request: Request) -> None:
        own, seconds = generators.Watch(), None
        self._emit(events.StageStarted(request.key))
        try:
            with own:
                seconds = run_stage(
                    self._sweep_context,
                    request,
                    self._emit,
                    device=self._device,
                    wanted=self._wanted,
                )
        except (DamageError, StorageError):
            raise
        except Exception as error:
            self._errors[request.key] = tracebacks.describe(error)
        finally:
            self._events.append(events.StageEnded(request.key, seconds))
            generators.restore(own.start)  # The trial's own, as in a driver.

    def _wanted(self) -> bool:
        if time.monotonic() - self._reported > REPORT_SECONDS:
            self._report()  # A step's latest points must not wait for its next ones.
        return self._trial_id not in self._pruned

    def _emit(self, event: events.Event) -> None:
        self._events.append(event)
        is_due = time.monotonic() - self._reported > REPORT_SECONDS
        if is_due or isinstance(event, events.TrialRestarted | events.StageStarted):
            self._report()

    def _report(self) -> None:
        new_events, self._events, self._reported = self._events, [], time.monotonic()
        if self._observe is None:
            return
        state = generators.state_of("random")
        try:
            with (
                recording.suspended()
            ):  # What the sweep reads now is no input of the running stage.
                decisions = self._observe(merged(new_events), self._sweep_context.group_spec.gpus)
        except Exception as error:
            raise _Interrupted(error) from None
        generators.restore({"random": state})  # MLflow draws from it, in the middle of a stage.
        self._queue += decisions.start
        self._pruned.update(decisions.prune)
