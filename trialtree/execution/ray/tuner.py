"""Runs a sweep's trials as Ray Tune trials: lightweight drivers that share the worker groups."""

import _thread
import logging
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.search import Searcher

from trialtree.core.trial import Trial
from trialtree.errors import Failure, TrialtreeError
from trialtree.execution import events
from trialtree.execution.context import SweepContext
from trialtree.execution.ray import internals
from trialtree.execution.ray.bootstrap import HEAD
from trialtree.execution.ray.trial_actor import drive
from trialtree.execution.ray.watchdog import ray_stopped
from trialtree.execution.ray.worker_pool import WorkerPool
from trialtree.execution.request import Request
from trialtree.execution.trial_source import Decisions
from trialtree.store.backends.s3 import Bucket

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.25
CREDENTIALS_REFRESH_SECONDS = 60.0
TRIALS_PER_TUNER = 500
"""The number of trials after which a new `Tuner` takes over.

Each step of Tune's loop iterates over every trial that the `Tuner` has ever had.
"""


@contextmanager
def _actors_may_die() -> Iterator[None]:
    """Turn the death of the stage queue or the launcher into an error that needs no traceback."""
    try:
        yield
    except ray.exceptions.RayActorError:
        logger.exception("One of the sweep's actors has died")
        raise TrialtreeError(ray_stopped("one of the sweep's actors died")) from None


class RayExecutor:
    """Runs trials on Ray. Its stage queue and worker groups stay warm between calls of `run`."""

    def __init__(self, sweep_context: SweepContext, scratch: Path, pool: WorkerPool) -> None:
        self._sweep_context, self._scratch, self._runs = sweep_context, scratch, 0
        self._pool, self._stage_queue = pool, pool.stage_queue
        self._next_refresh = 0.0
        internals.keep_starting_drivers()

    @_actors_may_die()
    def run(
        self,
        first: Decisions,
        observe: Callable[[list[events.Event], float, float], Decisions],
        prunable: bool,
    ) -> None:
        """Run the trials of `first` and of later decisions, and return when all have ended.

        A background thread calls `observe` with each batch of events and the numbers of GPUs
        held and busy. If `observe` raises, the trials stop and the exception is raised here. If
        `prunable` is true, a trial starts no stage until `observe` has answered its metrics.
        """
        stage_queue = self._stage_queue
        searcher, done = _Proposals(self._sweep_context.group_spec.capacity), threading.Event()

        def apply(decisions: Decisions) -> None:
            self._refresh_credentials()
            ray.get(stage_queue.answer.remote(decisions.start, decisions.prune))
            searcher.ready.extend(decisions.start)
            searcher.exhausted = decisions.last

        def watch() -> None:
            decisions, last = first, False
            while not last:
                last = done.is_set()
                lost = [searcher.lost.popleft() for _ in range(len(searcher.lost))]
                wait = 0.0 if last or not decisions.open else POLL_SECONDS
                poll = self._pool.poll(0 if last else decisions.open, wait)
                searcher.drivers = poll.drivers
                decisions = observe(
                    [*poll.events, *map(events.TrialLost, lost)], poll.gpus, poll.busy_gpus
                )
                apply(decisions)
                if not decisions.open:
                    done.wait(POLL_SECONDS)

        def watch_or_interrupt() -> None:
            try:
                watch()
            except BaseException:
                if not done.is_set():
                    _thread.interrupt_main(signal.SIGTERM)  # Tune then ends as after Ctrl-C.
                raise

        apply(first)
        with ThreadPoolExecutor(1) as thread:
            watcher = thread.submit(watch_or_interrupt)
            try:
                while searcher.wait_for_trials():
                    self._tuner(searcher, prunable).fit()
                done.set()
                watcher.result()
            except BaseException as interruption:
                done.set()
                raise watcher.exception() or interruption from None

    @_actors_may_die()
    def compute(self, requests: Iterable[Request]) -> list[Failure | None]:
        """Compute stages that no trial waits for, and return the error of each, or None."""
        self._refresh_credentials()
        results = [self._stage_queue.compute.remote("", request) for request in requests]
        while pending := ray.wait(results, num_returns=len(results), timeout=POLL_SECONDS)[1]:
            self._refresh_credentials()
            self._pool.poll(len(pending))
        return list(ray.get(results))

    def _refresh_credentials(self) -> None:
        """Periodically pass the S3 store's current credentials to the stage queue."""
        files = self._sweep_context.store.files
        if isinstance(files, Bucket) and time.monotonic() >= self._next_refresh:
            ray.get(self._stage_queue.set_credentials.remote(files.keys()))
            self._next_refresh = time.monotonic() + CREDENTIALS_REFRESH_SECONDS

    def _tuner(self, searcher: Searcher, prunable: bool) -> tune.Tuner:
        self._runs += 1
        return tune.Tuner(
            tune.with_resources(
                tune.with_parameters(
                    drive,
                    sweep_context=self._sweep_context,
                    stage_queue=self._stage_queue,
                    prunable=prunable,
                ),
                tune.PlacementGroupFactory([HEAD]),
            ),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                num_samples=-1,
                # Without this, Tune would start only one driver at a time.
                max_concurrent_trials=self._sweep_context.group_spec.drivers,
                reuse_actors=True,
                trial_name_creator=lambda trial: trial.config["name"],
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name=f"sweep-{self._runs}",
                storage_path=str(self._scratch / "tune"),
                failure_config=tune.FailureConfig(max_failures=1),
                verbose=0,
            ),
        )


class _Proposals(Searcher):
    """A Tune searcher that hands out the trials that the sweep has ready.

    It saves no state, because Optuna and the store hold all of it.
    """

    def __init__(self, drivers: int) -> None:
        super().__init__(metric="done", mode="max")
        self.drivers = drivers
        """The number of trials that may run at once."""
        self.ready: deque[Trial] = deque()
        self.lost: deque[str] = deque()
        self.exhausted = False
        self._trial_ids: dict[str, str] = {}
        self._remaining = 0

    def wait_for_trials(self) -> bool:
        """Wait for a trial for the next `Tuner`, and return False if no more will come."""
        while not (self.ready or self.exhausted):
            time.sleep(POLL_SECONDS)
        self._remaining = TRIALS_PER_TUNER
        return bool(self.ready)

    def suggest(self, trial_id: str) -> Any:
        exhausted = self.exhausted  # Read first: it is set after the last trials are added.
        if not (self.ready and self._remaining):
            return Searcher.FINISHED if exhausted or not self._remaining else None
        if len(self._trial_ids) >= self.drivers:
            return None
        self._remaining -= 1
        trial = self.ready.popleft()
        self._trial_ids[trial_id] = trial.id
        return {"trial": trial.id, "name": trial.name, "axes": trial.axes, "config": trial.config}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        if (lost_id := self._trial_ids.pop(trial_id, None)) and error:
            self.lost.append(lost_id)

    def save_to_dir(self, checkpoint_dir: str, session_str: str = "") -> None:
        pass
