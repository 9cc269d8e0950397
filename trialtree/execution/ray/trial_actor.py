"""The driver: a Tune trial that runs the trainable and requests stages from the stage queue."""

import threading
from typing import Any

import ray

from trialtree.errors import DamageError, Failure, Pruned, Signal
from trialtree.execution import events
from trialtree.execution.batches import BATCH_SECONDS, merged
from trialtree.execution.context import SweepContext
from trialtree.execution.ray.bootstrap import join
from trialtree.execution.ray.stage_queue import PRUNED
from trialtree.execution.request import Request
from trialtree.execution.trial_runner import run_trial


class _SweepEnded(Signal):
    """Ends a trial whose sweep has ended, without recording a failure."""


def drive(
    config: dict[str, Any], sweep_context: SweepContext, stage_queue: Any, prunable: bool
) -> dict[str, Any]:
    """Run the trial whose id is `config["trial"]` for Tune, and return its status and metrics.

    If `prunable` is true, the trial may be pruned, so it requests no stage until the main process
    has answered its latest metrics.
    """
    join(sweep_context, stage_queue)
    trial = ray.get(stage_queue.trial.remote(config["trial"]))
    client = _QueueClient(stage_queue, trial.id, prunable)
    try:
        record = run_trial(sweep_context, trial, client.compute, client.emit)
    except _SweepEnded:
        raise SystemExit from None
    # At the top level, a metric named `done` or `config` would be taken for Tune's own.
    return (
        {"status": record.status, "metrics": record.metrics} if record else {"status": "stopped"}
    )


def _get(answer: Any) -> Any:
    """Wait for the stage queue's answer. If the queue has died, so has the sweep."""
    try:
        return ray.get(answer)
    except ray.exceptions.RayActorError:
        raise _SweepEnded from None


class _QueueClient:
    """A driver's connection to the stage queue.

    It sends events in batches, because a remote call costs more than finding a stage in the store.
    """

    def __init__(self, stage_queue: Any, trial_id: str, prunable: bool) -> None:
        self._stage_queue, self._trial_id, self._judged = stage_queue, trial_id, prunable
        self._unsent: list[events.Event] = []
        self._lock = threading.Lock()
        self._has_new_metrics = False

    def emit(self, event: events.Event) -> None:
        self._has_new_metrics |= isinstance(event, events.TrialLogged)
        with self._lock:
            if not self._unsent:
                threading.Timer(BATCH_SECONDS, self._send).start()
            self._unsent.append(event)
        if isinstance(event, events.TrialEnded | events.Halted):
            self._send()
        elif isinstance(event, events.TrialRestarted):
            self._await_answer()  # By then, the main process has rewritten the sweep's inputs.

    def compute(self, request: Request) -> Failure | None:
        if self._judged and self._has_new_metrics:
            self._await_answer()
        self._has_new_metrics = False
        with self._lock:
            new_events, self._unsent = self._unsent, []
        error: Failure | None = _get(
            self._stage_queue.compute.remote(self._trial_id, request, *merged(new_events))
        )
        if error == PRUNED:
            raise Pruned
        if error and error.kind == "damaged":
            raise DamageError(error.text)
        return error

    def _send(self) -> None:
        with self._lock:  # Hold the lock until the events arrive, to keep them in order.
            new_events, self._unsent = self._unsent, []
            if new_events:
                _get(self._stage_queue.emit.remote(*merged(new_events)))

    def _await_answer(self) -> None:
        self._send()
        _get(self._stage_queue.wait_for_answer.remote())
