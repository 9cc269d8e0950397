"""Keeps MLflow up to date from a background thread, so that MLflow errors never stop training."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from trialtree.core.redaction import without_password
from trialtree.core.trial import Trial
from trialtree.report import artifacts
from trialtree.store.leases import Claims, leased, live_leases
from trialtree.store.records import MetricPoint, TrialRecord
from trialtree.store.store import Store, skipping_newer
from trialtree.store.sweep_reader import StoredSweep
from trialtree.sweep_file import schema
from trialtree.sweep_file.titles import title_of
from trialtree.tracking import tries
from trialtree.tracking.client import Tracker
from trialtree.values import codec

logger = logging.getLogger(__name__)

RETRY_SECONDS = 15
"""The wait after an MLflow error, and the longest wait for the thread after an interruption."""
SEND_EVERY_SECONDS = 5
"""The interval between batches of metrics. Batching helps because each write is a transaction."""

Say = Callable[[str], None]
Ended = tuple[Trial, TrialRecord]


class MlflowSync:
    """Queues a sweep's metrics and results, and sends them to MLflow in the background.

    Once the tracker has connected, MLflow errors are reported through `say`, and never raised.
    """

    def __init__(self, tracker: Tracker, claims: Claims, sweep_id: str, say: Say) -> None:
        self.tracker, self._claims, self._sweep_id, self._say = tracker, claims, sweep_id, say
        self._name = f"mlflow-{codec.digest([sweep_id, without_password(tracker.uri)])[:16]}"
        self._points: dict[str, tuple[Trial, list[MetricPoint]]] = {}
        self._ended: list[Ended] = []
        self._tracker_is_current = self._behind = False
        self._queue_lock, self._done = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._sync_loop, daemon=True)

    def start(self) -> None:
        """Connect, open the sweep's parent run and start the background thread, unless done."""
        if self._thread.ident:
            return
        self.tracker.connect()
        with self._tolerate_errors(), self._write_lock():
            pass
        self._thread.start()

    def log(self, trial: Trial, points: list[MetricPoint]) -> None:
        """Queue a running trial's new metric points."""
        with self._queue_lock:
            self._points.setdefault(trial.id, (trial, []))[1].extend(points)

    def end(self, trial: Trial, record: TrialRecord) -> None:
        """Queue the record of a trial that has ended. It replaces the trial's queued points."""
        with self._queue_lock:
            self._points.pop(trial.id, None)
            self._ended.append((trial, record))

    def settle(self, ended: Iterable[Ended]) -> None:
        """Stop the background thread, and write each of these records to its trial's run."""
        self.tracker.connect()
        self._stop()
        self._ended = list(ended)
        with self._tolerate_errors(), self._write_lock():
            self._send_ended()

    def close(self, sweep: StoredSweep) -> None:
        """Write the parent run's table and status, and leave no run RUNNING."""
        failed = any(record.status == "failed" for record in sweep.records.values())
        with self._tolerate_errors(), self._write_lock():
            self._send_ended()  # An error may have kept `settle` from sending some runs.
            self._abandon_runs()
            if sweep.complete:
                self.tracker.close("FAILED" if failed else "FINISHED")
            else:
                self.tracker.close("KILLED")

    def abandon(self) -> None:
        """Mark the open runs as KILLED after an interruption.

        Do nothing if MLflow is failing or hanging, so that the command exits promptly.
        """
        self._stop(RETRY_SECONDS)
        if self.tracker.is_connected and not (self._behind or self._thread.is_alive()):
            with self._tolerate_errors(), self._write_lock():
                self._abandon_runs()

    @contextmanager
    def abandoned_on_error(self) -> Iterator[None]:
        """Call `abandon` if the block raises or is interrupted."""
        try:
            yield
        except BaseException:
            self.abandon()
            raise

    def _abandon_runs(self) -> None:
        """Mark the open runs as KILLED, unless another live command is running this sweep."""
        leases, owner = live_leases(self._claims.store), self._claims.owner
        if not any(lease.sweep == self._sweep_id and lease.owner != owner for lease in leases):
            self.tracker.abandon()

    def _stop(self, timeout: float | None = None) -> None:
        self._done.set()
        if self._thread.is_alive():
            self._thread.join(timeout)

    def _sync_loop(self) -> None:
        while not self._done.wait(RETRY_SECONDS if self._behind else SEND_EVERY_SECONDS):
            if self._ended or self._points:
                with self._tolerate_errors(), self._write_lock():
                    self._send()

    def _send_ended(self) -> None:
        while self._ended:
            self.tracker.end(*self._ended[0])
            self._ended.pop(0)

    def _send(self) -> None:
        """Send the queued records and points. Whatever fails to send stays queued."""
        for _ in range(len(self._ended)):
            if self._done.is_set():
                return
            self.tracker.end(*self._ended[0])
            self._ended.pop(0)
        with self._queue_lock:
            waiting = [(trial, points, len(points)) for trial, points in self._points.values()]
        for trial, points, count in waiting:
            self.tracker.log(trial, points[:count])
            with self._queue_lock:
                del points[:count]
                if not points:
                    self._points.pop(trial.id, None)

    @contextmanager
    def _write_lock(self) -> Iterator[None]:
        """Hold the claim on the sweep's runs, and reload them if another command wrote last.

        Commands that run the same sweep at once must take turns, or each would create its own
        runs.
        """
        files, last_writer = self._claims.store.files, f"writers/{self._name}"
        with self._claims.held(self._name):
            owner = self._claims.owner.encode()
            if files.read(last_writer) != owner:
                self._tracker_is_current = False
                files.write(last_writer, owner, replace=True)
            if not self._tracker_is_current:
                self.tracker.open()
            self._tracker_is_current = False  # If the block raises, the runs must be reloaded.
            yield
            self._tracker_is_current = True

    @contextmanager
    def _tolerate_errors(self) -> Iterator[None]:
        """Log and suppress any error. Notify the user once per outage, and on recovery."""
        try:
            yield
        except Exception as error:
            cause = without_password(f"{type(error).__name__}: {error}")
            logger.warning("MLflow: %s", cause)
            if not self._behind:
                self._say(
                    f"MLflow is behind ({cause.splitlines()[0][:200]}). The results are in the "
                    "store. MLflow will catch up when it responds, or when this sweep next runs."
                )
            self._behind = True
        else:
            if self._behind:
                self._say("MLflow is responding again.")
            self._behind = False


def rebuild(store: Store, uri: str, home: Path, say: Say) -> None:
    """Write the stored sweeps that MLflow is missing, except those that are running.

    This reads only the store, so it works even if the sweeps' code has changed or is gone.
    """
    for entry in filter(lambda each: each.verdict, store.tries()):
        tries.add(entry, uri, home)
    running = {lease.sweep for lease in live_leases(store)}
    for record in store.sweeps():
        if record.id in running:
            continue
        tracker = Tracker(uri, home, record, store)
        tracker.connect()
        if tracker.concluded:
            continue
        say(f"Writing {title_of(record)} from the store to MLflow.")
        sweep = StoredSweep(store, record)
        with skipping_newer(), leased(store) as lease:
            schema.stored(record)  # Skips a newer sweep before any of its runs is created.
            mlflow_sync = MlflowSync(tracker, Claims(store, lease.owner), record.id, say)
            pairs = [(sweep.trials[id_], ended) for id_, ended in sweep.records.items()]
            mlflow_sync.settle(pair for pair in pairs if pair[1].status != "stopped")
            if tracker.place["parent"]:
                run_ids = {id_: tracker.run_id(trial) for id_, trial in sweep.trials.items()}
                artifacts.relink(sweep, run_ids, tracker.place)
            mlflow_sync.close(sweep)
