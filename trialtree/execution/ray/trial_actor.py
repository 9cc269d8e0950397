"""What a Tune trial does: it runs the trainable, and asks the hub for the stages that it lacks."""

import threading
from typing import Any

import ray

from trialtree.core.errors import DamageError, Pruned
from trialtree.execution import events
from trialtree.execution.context import SweepContext
from trialtree.execution.ray.bootstrap import join
from trialtree.execution.ray.stage_queue import DAMAGED, PRUNED
from trialtree.execution.stage_runner import Request
from trialtree.execution.trial_runner import run_trial

HOLD_SECONDS = 0.25


def drive(
    config: dict[str, str], sweep_context: SweepContext, stage_queue: Any, judged: bool
) -> None:
    join(sweep_context, stage_queue)
    trial = ray.get(stage_queue.trial.remote(config["trial"]))
    line = _QueueClient(stage_queue, trial.id, judged)
    run_trial(sweep_context, trial, line.compute, line.emit)


class _QueueClient:
    """To the hub. A call costs more than finding a stage in the store, so news goes in batches."""

    def __init__(self, stage_queue: Any, trial_id: str, judged: bool) -> None:
        self._stage_queue, self._trial_id, self._judged = stage_queue, trial_id, judged
        self._unsent: list[events.Event] = []
        self._lock = threading.Lock()
        self._scored = False

    def emit(self, event: events.Event) -> None:
        self._scored |= isinstance(event, events.TrialLogged)
        with self._lock:
            if not self._unsent:
                threading.Timer(HOLD_SECONDS, self._send).start()
            self._unsent.append(event)
        if isinstance(event, events.TrialEnded | events.Halted):
            self._send()
        elif isinstance(event, events.TrialRestarted):
            self._await_answer()  # The sweep has then written its inputs again.

    def compute(self, request: Request) -> str | None:
        if self._judged and self._scored:
            self._await_answer()
        self._scored = False
        with self._lock:
            new_events, self._unsent = self._unsent, []
        try:
            error: str | None = ray.get(
                self._stage_queue.compute.remote(self._trial_id, request, *new_events)
            )
        except ray.exceptions.RayActorError:
            raise SystemExit from None  # The sweep has ended, which is no failure of the trial.
        if error == PRUNED:
            raise Pruned
        if error and error.startswith(DAMAGED):
            raise DamageError(error.removeprefix(DAMAGED))
        return error

    def _send(self) -> None:
        with self._lock:  # Held until the hub has them, or later news might overtake.
            new_events, self._unsent = self._unsent, []
            if new_events:
                ray.get(self._stage_queue.emit.remote(*new_events))

    def _await_answer(self) -> None:
        self._send()
        ray.get(self._stage_queue.heard.remote())
