"""Runs a sweep's trials as Ray Tune trials, each a light driver beside the shared workers."""

import _thread
import signal
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.execution.tune_controller import TuneController
from ray.tune.search import Searcher

from trialtree.execution import events
from trialtree.execution.context import SweepContext
from trialtree.execution.ray.bootstrap import HEAD
from trialtree.execution.ray.stage_queue import StageQueue
from trialtree.execution.ray.trial_actor import drive
from trialtree.execution.ray.worker_pool import WorkerPool
from trialtree.execution.trial_source import Decisions
from trialtree.store.backends.s3 import Bucket

IDLE_SECONDS = 120.0
POLL_SECONDS = 0.25
LEND_SECONDS = 60.0
TRIALS_A_TUNER = 500
"""Each of Tune's steps goes over all the trials that it has ever had."""


class RayExecutor:
    """The hub and the worker groups, which stay warm from one `run` to the next."""

    def __init__(self, sweep_context: SweepContext, scratch: Path) -> None:
        self._sweep_context, self._scratch, self._runs = sweep_context, scratch, 0
        self._stage_queue = ray.remote(num_cpus=0, resources=HEAD, max_concurrency=100_000)(
            StageQueue
        ).remote(sweep_context.group_spec.workers, IDLE_SECONDS)
        self._pool = WorkerPool(sweep_context, self._stage_queue, scratch)
        self._lend_at = 0.0

    def run(
        self,
        first: Decisions,
        observe: Callable[[list[events.Event], int], Decisions],
        judged: bool,
    ) -> None:
        """Return when every trial has ended.

        From another thread, `observe` gets the news and the number of worker groups. What it
        raises ends the trials, and is raised here. Trials that are `judged` start no stage until
        it has answered their scores so far.
        """
        stage_queue = self._stage_queue
        searcher, done = _Proposals(), threading.Event()

        def pass_on(decisions: Decisions) -> None:
            self._lend_keys()
            ray.get(stage_queue.answer.remote(decisions.start, decisions.prune))
            searcher.ready.extend(trial.id for trial in decisions.start)
            searcher.exhausted = decisions.last

        def watch() -> None:
            decisions, last = first, False
            while not last:
                last = done.wait(POLL_SECONDS)
                lost = [searcher.lost.popleft() for _ in range(len(searcher.lost))]
                new_events, waiting, running = ray.get(stage_queue.poll.remote())
                self._pool.tend(0 if last else waiting, running, decisions.open)
                decisions = observe([*new_events, *map(events.TrialLost, lost)], len(self._pool))
                pass_on(decisions)

        def guarded() -> None:
            try:
                watch()
            except BaseException:
                if not done.is_set():
                    _thread.interrupt_main(signal.SIGTERM)  # Tune then ends as after Ctrl-C.
                raise

        pass_on(first)
        with ThreadPoolExecutor(1) as thread:
            watcher = thread.submit(guarded)
            try:
                while searcher.more():
                    self._tuner(searcher, judged).fit()
                done.set()
                watcher.result()
            except BaseException as interruption:
                done.set()
                raise watcher.exception() or interruption from None

    def _lend_keys(self) -> None:
        files = self._sweep_context.store.files
        if isinstance(files, Bucket) and time.monotonic() >= self._lend_at:
            ray.get(self._stage_queue.lend.remote(files.keys()))
            self._lend_at = time.monotonic() + LEND_SECONDS

    def _tuner(self, searcher: Searcher, judged: bool) -> tune.Tuner:
        self._runs += 1
        return tune.Tuner(
            tune.with_resources(
                tune.with_parameters(
                    drive,
                    sweep_context=self._sweep_context,
                    stage_queue=self._stage_queue,
                    judged=judged,
                ),
                tune.PlacementGroupFactory([HEAD]),
            ),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                num_samples=-1,
                max_concurrent_trials=self._sweep_context.group_spec.drivers,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(
                name=f"sweep-{self._runs}",
                storage_path=str(self._scratch / "tune"),
                failure_config=tune.FailureConfig(max_failures=1),
                verbose=0,
            ),
        )


_reuse_driver = TuneController._maybe_reuse_cached_actor


def _reuse_unless_one_is_starting(controller: Any, trial: Any) -> bool:
    """Tune would give up a driver that is still starting for one that has come free. With quick
    trials none then ever gets ready, and each leaves a process behind."""
    if trial in controller._trial_to_actor and trial not in controller._resetting_trials:
        return False
    return bool(_reuse_driver(controller, trial))


TuneController._maybe_reuse_cached_actor = _reuse_unless_one_is_starting


class _Proposals(Searcher):
    """Hands Tune the trials that the sweep has ready. Their state is Optuna's and the store's."""

    def __init__(self) -> None:
        super().__init__(metric="done", mode="max")
        self.ready: deque[str] = deque()
        self.lost: deque[str] = deque()
        self.exhausted = False
        self._ours: dict[str, str] = {}
        self._left = 0

    def more(self) -> bool:
        """Wait until there is a trial for another Tuner, or none will come."""
        while not (self.ready or self.exhausted):
            time.sleep(POLL_SECONDS)
        self._left = TRIALS_A_TUNER
        return bool(self.ready)

    def suggest(self, trial_id: str) -> Any:
        exhausted = self.exhausted  # Read first: it is set after the last trials are added.
        if not (self.ready and self._left):
            return Searcher.FINISHED if exhausted or not self._left else None
        self._left -= 1
        self._ours[trial_id] = self.ready.popleft()
        return {"trial": self._ours[trial_id]}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        if (ours := self._ours.pop(trial_id, None)) and error:
            self.lost.append(ours)

    def save_to_dir(self, checkpoint_dir: str, session_str: str = "") -> None:
        pass
