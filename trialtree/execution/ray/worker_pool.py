"""Starts worker groups when stages are waiting. An idle group shuts down by itself."""

import logging
from pathlib import Path
from typing import Any

import ray

from trialtree.core.errors import InputError
from trialtree.execution.context import SweepContext
from trialtree.execution.ray.bootstrap import HEAD

logger = logging.getLogger(__name__)

MAX_FAILED_STARTS = 3
"""The number of consecutive failures to start a group after which the queued stages fail."""


class WorkerPool:
    """The worker groups of one sweep."""

    def __init__(self, sweep_context: SweepContext, stage_queue: Any, scratch: Path) -> None:
        self._stage_queue, self._capacity = stage_queue, sweep_context.group_spec.capacity
        self._scale = sweep_context.scale
        threads = sweep_context.group_spec.capacity + 1  # Each running group blocks one thread.
        launcher = ray.remote(num_cpus=0, resources=HEAD, max_concurrency=threads)(_Launcher)
        self._launcher = launcher.remote(sweep_context, stage_queue, scratch)
        self._groups: dict[Any, str] = {}
        self._started = 0
        self._failures: list[str] = []
        self._registered: set[str] = set()
        self._pending_poll: Any = None

    def __len__(self) -> int:
        """Return the number of groups that hold resources now, whether starting, busy or idle.

        On a cluster, a group may wait a long time for a node, and counts only once it has one.
        """
        if self._scale == "machine":
            return len(self._groups)
        return len(self._registered.intersection(self._groups.values()))

    def update(self, waiting: int, running: int, trials: int) -> None:
        """Remove the groups that have ended, and start more if stages are waiting.

        `waiting` and `running` are numbers of stages, and `trials` is the number of open trials.
        """
        # Groups are slow to start, so start as many as the open trials may need. Cloud nodes cost
        # money, so an elastic cluster starts one only for a stage that is already waiting.
        needed = waiting + running if self._scale == "elastic" else trials
        wanted = min(self._capacity, needed) if waiting else 0
        if self._scale != "machine":
            self._poll_launcher()
        ended, _ = ray.wait(list(self._groups), num_returns=len(self._groups) or 1, timeout=0)
        for group in ended:
            name = self._groups.pop(group)
            try:
                ray.get(group)
            except Exception as error:
                logger.warning("%s died: %s", name, error)
                if ray.get(self._stage_queue.lose.remote(name, str(error))):
                    self._failures.clear()  # It had started. Only consecutive failures count.
                else:
                    self._failures.append(str(error))
            else:
                self._failures.clear()
        if len(self._failures) < MAX_FAILED_STARTS:
            while len(self._groups) < wanted:
                self._started += 1
                name = f"group-{self._started}"
                self._groups[self._launcher.run.remote(name)] = name
        elif not self._groups:
            message = f"No worker group could be started:\n{self._failures[-1]}"
            ray.get(self._stage_queue.fail_queued.remote(message))

    def _poll_launcher(self) -> None:
        """Find out which groups have a node, and raise `InputError` if a node is unusable.

        This never blocks, because the launcher is slow to start.
        """
        if self._pending_poll and ray.wait([self._pending_poll], timeout=0)[0]:
            registered, problems = ray.get(self._pending_poll)
            self._pending_poll = None
            if problems:
                raise InputError(problems[0])
            # Spot nodes are sometimes lost during start-up, so any new group resets the count.
            if registered - self._registered:
                self._failures.clear()
            self._registered = registered
        self._pending_poll = self._pending_poll or self._launcher.registrations.remote()


class _Launcher:
    """A Ray actor that runs each group's trainer and waits for it.

    Threads of the main process can't do this. A thread that calls Ray during Ray's shutdown ends
    the process immediately, before it has printed its table.
    """

    def __init__(self, sweep_context: SweepContext, stage_queue: Any, scratch: Path) -> None:
        from trialtree.execution.ray.worker_group import run_group

        launcher = ray.get_runtime_context().current_actor
        self._run = lambda name: run_group(sweep_context, stage_queue, launcher, scratch, name)
        self._registered: set[str] = set()
        self._problems: list[str] = []

    def run(self, name: str) -> None:
        self._run(name)

    def register(self, name: str, problem: str | None) -> None:
        """Record that a worker on a cluster has a node, and any problem that it found there."""
        self._registered.add(name)
        if problem:
            self._problems.append(problem)

    def registrations(self) -> tuple[set[str], list[str]]:
        """Return the names of the groups that have had a node, and the problems reported."""
        return self._registered.copy(), self._problems.copy()
