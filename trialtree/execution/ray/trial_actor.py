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


def drive(config: dict[str, str], job: SweepContext, hub: Any, judged: bool) -> None:
    join(job, hub)
    trial = ray.get(hub.trial.remote(config["trial"]))
    line = _QueueClient(hub, trial.id, judged)
    run_trial(job, trial, line.compute, line.emit)


class _QueueClient:
    """To the hub. A call costs more than finding a stage in the store, so news goes in batches."""

    def __init__(self, hub: Any, trial_id: str, judged: bool) -> None:
        self._hub, self._trial_id, self._judged = hub, trial_id, judged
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
            news, self._unsent = self._unsent, []
        try:
            error: str | None = ray.get(self._hub.compute.remote(self._trial_id, request, *news))
        except ray.exceptions.RayActorError:
            raise SystemExit from None  # The sweep has ended, which is no failure of the trial.
        if error == PRUNED:
            raise Pruned
        if error and error.startswith(DAMAGED):
            raise DamageError(error.removeprefix(DAMAGED))
        return error

    def _send(self) -> None:
        with self._lock:  # Held until the hub has them, or later news might overtake.
            news, self._unsent = self._unsent, []
            if news:
                ray.get(self._hub.emit.remote(*news))

    def _await_answer(self) -> None:
        self._send()
        ray.get(self._hub.heard.remote())
