"""Keeps MLflow in step with a sweep. Trouble there never stops training."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from trialtree.records import Point
from trialtree.state import SweepState
from trialtree.tracking import Tracker, without_password

logger = logging.getLogger(__name__)

PAUSE_SECONDS = 60
SEND_EVERY_SECONDS = 5
"""Each write is a transaction, so the points of a running trial go in batches."""

Say = Callable[[str], None]


class Mirror:
    def __init__(self, tracker: Tracker) -> None:
        self.tracker = tracker
        self._points: dict[str, list[Point]] = {}
        self._ended: list[str] = []
        self._due = 0.0
        self._paused_until = 0.0

    def update(
        self, state: SweepState, points: dict[str, list[Point]], ended: list[str], say: Say
    ) -> None:
        for trial_id, new in points.items():
            self._points.setdefault(trial_id, []).extend(new)
        self._ended += ended
        if time.monotonic() < self._paused_until:
            return
        with self._forgiven(say):
            while self._ended:
                trial_id = self._ended[0]
                self.tracker.end(state.trials[trial_id], state.records[trial_id])
                self._points.pop(self._ended.pop(0), None)
            if time.monotonic() >= self._due:
                for trial_id, new in list(self._points.items()):
                    self.tracker.log(state.trials[trial_id], new)
                    del self._points[trial_id]
                self._due = time.monotonic() + SEND_EVERY_SECONDS

    def close(self, state: SweepState, table: str, files: dict[str, bytes], say: Say) -> None:
        """Bring every run up to its record, and leave none RUNNING."""
        statuses = {record.status for record in state.records.values()}
        whole = len(state.records) >= state.total
        with self._forgiven(say):
            for trial_id, record in state.records.items():
                self.tracker.end(state.trials[trial_id], record)
            if not whole:
                self.tracker.abandon()
            status = "KILLED" if not whole else "FAILED" if "failed" in statuses else "FINISHED"
            self.tracker.close(table, files, status)

    def abandon(self, say: Say) -> None:
        with self._forgiven(say):
            self.tracker.abandon()

    @contextmanager
    def _forgiven(self, say: Say) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause = without_password(f"{type(error).__name__}: {error}")
            logger.warning("MLflow: %s", cause)
            self._paused_until = time.monotonic() + PAUSE_SECONDS
            say(
                f"MLflow is behind ({cause.splitlines()[0][:200]}). The results are in the store, "
                "and MLflow catches up when it answers again, or when this sweep next runs."
            )
