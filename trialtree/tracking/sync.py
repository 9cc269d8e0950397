"""Keeps MLflow in step with a sweep, from a thread of its own. Trouble there stops no training."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from trialtree.core import codec
from trialtree.core.redaction import without_password
from trialtree.core.trial import Trial
from trialtree.report import artifacts
from trialtree.store.leases import Claims, leased, live_leases
from trialtree.store.records import MetricPoint, TrialRecord
from trialtree.store.store import Store, skipping_newer
from trialtree.store.sweep_reader import StoredSweep
from trialtree.tracking.client import Tracker

logger = logging.getLogger(__name__)

PAUSE_SECONDS = 15
SEND_EVERY_SECONDS = 5
"""Each write is a transaction, so the points of a running trial go in batches."""

Say = Callable[[str], None]
Ended = tuple[Trial, TrialRecord]


class MlflowSync:
    def __init__(self, tracker: Tracker, claims: Claims, sweep_id: str, say: Say) -> None:
        self.tracker, self._claims, self._sweep_id, self._say = tracker, claims, sweep_id, say
        self._name = f"mlflow-{codec.digest([sweep_id, without_password(tracker.uri)])[:16]}"
        self._points: dict[str, tuple[Trial, list[MetricPoint]]] = {}
        self._ended: list[Ended] = []
        self._current = self._behind = False
        self._queues, self._done = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._keep_up, daemon=True)

    def start(self) -> None:
        with self._forgiven(), self._turn():
            pass
        self._thread.start()

    def log(self, trial: Trial, points: list[MetricPoint]) -> None:
        with self._queues:
            self._points.setdefault(trial.id, (trial, []))[1].extend(points)

    def end(self, trial: Trial, record: TrialRecord) -> None:
        with self._queues:
            self._points.pop(trial.id, None)
            self._ended.append((trial, record))

    def settle(self, ended: Iterable[Ended]) -> None:
        """Stop the thread, and bring each of these runs up to its record."""
        self._stop()
        self._ended = list(ended)
        with self._forgiven(), self._turn():
            self._send_ended()

    def close(self, sweep: StoredSweep) -> None:
        """Give the parent run its table and status, and leave no run RUNNING."""
        failed = any(record.status == "failed" for record in sweep.records.values())
        with self._forgiven(), self._turn():
            self._send_ended()  # What a fault kept `settle` from sending.
            self._abandon_runs()
            self.tracker.close("KILLED" if not sweep.whole else "FAILED" if failed else "FINISHED")

    def abandon(self) -> None:
        """After an interruption, which should end promptly even if MLflow hangs."""
        self._stop(PAUSE_SECONDS)
        if not (self._behind or self._thread.is_alive()):
            with self._forgiven(), self._turn():
                self._abandon_runs()

    def _abandon_runs(self) -> None:
        leases, owner = live_leases(self._claims.store), self._claims.owner
        if not any(lease.sweep == self._sweep_id and lease.owner != owner for lease in leases):
            self.tracker.abandon()

    def _stop(self, patience: float | None = None) -> None:
        self._done.set()
        if self._thread.is_alive():
            self._thread.join(patience)

    def _keep_up(self) -> None:
        while not self._done.wait(PAUSE_SECONDS if self._behind else SEND_EVERY_SECONDS):
            if self._ended or self._points:
                with self._forgiven(), self._turn():
                    self._send()

    def _send_ended(self) -> None:
        while self._ended:
            self.tracker.end(*self._ended[0])
            self._ended.pop(0)

    def _send(self) -> None:
        """What fails to go stays queued."""
        for _ in range(len(self._ended)):
            if self._done.is_set():
                return
            self.tracker.end(*self._ended[0])
            self._ended.pop(0)
        with self._queues:
            waiting = [(trial, points, len(points)) for trial, points in self._points.values()]
        for trial, points, count in waiting:
            self.tracker.log(trial, points[:count])
            with self._queues:
                del points[:count]
                if not points:
                    self._points.pop(trial.id, None)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Commands that run one sweep at once take turns, or each would make its own runs."""
        files, last_writer = self._claims.store.files, f"writers/{self._name}"
        with self._claims.held(self._name):
            if files.read(last_writer) != (owner := self._claims.owner.encode()):
                self._current = False
                files.write(last_writer, owner, replace=True)
            if not self._current:
                self.tracker.open()
            self._current = False
            yield
            self._current = True

    @contextmanager
    def _forgiven(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause = without_password(f"{type(error).__name__}: {error}")
            logger.warning("MLflow: %s", cause)
            if not self._behind:
                self._say(
                    f"MLflow is behind ({cause.splitlines()[0][:200]}). The results are in the "
                    "store, and MLflow catches up when it answers, or when this sweep next runs."
                )
            self._behind = True
        else:
            if self._behind:
                self._say("MLflow answers again.")
            self._behind = False


def rebuild(store: Store, uri: str, home: Path, say: Say) -> None:
    """Write the stored sweeps that MLflow lacks, whatever has become of their code."""
    running = {lease.sweep for lease in live_leases(store)}
    for record in store.sweeps():
        if record.id in running or (tracker := Tracker(uri, home, record, store)).concluded:
            continue
        say(f"Writing {record.name} ({record.profile}) to MLflow, from the store.")
        sweep = StoredSweep(store, record)
        with skipping_newer(), leased(store) as lease:
            mlflow_sync = MlflowSync(tracker, Claims(store, lease.owner), record.id, say)
            pairs = [(sweep.trials[id_], ended) for id_, ended in sweep.records.items()]
            mlflow_sync.settle(pair for pair in pairs if pair[1].status != "stopped")
            if tracker.place["parent"]:
                run_ids = {id_: tracker.run_id(trial) for id_, trial in sweep.trials.items()}
                artifacts.relink(sweep, run_ids, tracker.place)
            mlflow_sync.close(sweep)
