"""Starts worker groups when stages wait. A group ends by itself when it has been idle."""

import logging
from pathlib import Path
from typing import Any

import ray

from trialtree.core.errors import InputError
from trialtree.execution.context import SweepContext
from trialtree.execution.ray.bootstrap import HEAD

logger = logging.getLogger(__name__)

MOST_FAILED_STARTS = 3


class WorkerPool:
    def __init__(self, sweep_context: SweepContext, stage_queue: Any, scratch: Path) -> None:
        self._stage_queue, self._capacity = stage_queue, sweep_context.group_spec.capacity
        self._scale = sweep_context.scale
        threads = sweep_context.group_spec.capacity + 1  # Each group keeps one.
        launcher = ray.remote(num_cpus=0, resources=HEAD, max_concurrency=threads)(_Launcher)
        self._launcher = launcher.remote(sweep_context, stage_queue, scratch)
        self._groups: dict[Any, str] = {}
        self._started = 0
        self._failures: list[str] = []
        self._arrived: set[str] = set()
        self._roll_call: Any = None

    def __len__(self) -> int:
        """The groups that hold their resources now: starting, busy or idle.

        On a cluster, a group may wait long for a node, and counts from when it has one.
        """
        if self._scale == "machine":
            return len(self._groups)
        return len(self._arrived.intersection(self._groups.values()))

    def tend(self, waiting: int, running: int, trials: int) -> None:
        """Notice the groups that have ended, and start more for the stages that wait."""
        # Groups are slow to start, so all that the open trials may need start at once. But a
        # node that is rented is started only for a stage that waits.
        needed = waiting + running if self._scale == "elastic" else trials
        wanted = min(self._capacity, needed) if waiting else 0
        if self._scale != "machine":
            self._call_roll()
        ended, _ = ray.wait(list(self._groups), num_returns=len(self._groups) or 1, timeout=0)
        for group in ended:
            name = self._groups.pop(group)
            try:
                ray.get(group)
            except Exception as error:
                logger.warning("%s died: %s", name, error)
                if ray.get(self._stage_queue.lose.remote(name, str(error))):
                    self._failures.clear()  # It had started, so only failures in a row count.
                else:
                    self._failures.append(str(error))
            else:
                self._failures.clear()
        if len(self._failures) < MOST_FAILED_STARTS:
            while len(self._groups) < wanted:
                self._started += 1
                name = f"group-{self._started}"
                self._groups[self._launcher.run.remote(name)] = name
        elif not self._groups:
            ray.get(
                self._stage_queue.fail_queued.remote(f"No worker starts:\n{self._failures[-1]}")
            )

    def _call_roll(self) -> None:
        """Never waits, as the launcher is slow to start."""
        if self._roll_call and ray.wait([self._roll_call], timeout=0)[0]:
            (arrived, faults), self._roll_call = ray.get(self._roll_call), None
            if faults:
                raise InputError(faults[0])
            if arrived - self._arrived:  # Spot nodes may go while they start, now and then.
                self._failures.clear()
            self._arrived = arrived
        self._roll_call = self._roll_call or self._launcher.roll.remote()


class _Launcher:
    """Waits on the groups' trainers.

    Threads of the sweep's own process can't: one that calls Ray while Ray shuts down ends the
    process on the spot, before it has printed its table.
    """

    def __init__(self, sweep_context: SweepContext, stage_queue: Any, scratch: Path) -> None:
        from trialtree.execution.ray.worker_group import run_group

        me = ray.get_runtime_context().current_actor
        self._run = lambda name: run_group(sweep_context, stage_queue, me, scratch, name)
        self._arrived: set[str] = set()
        self._faults: list[str] = []

    def run(self, name: str) -> None:
        self._run(name)

    def arrive(self, name: str, fault: str | None) -> None:
        """For a cluster's workers: they have a node, and this is what it lacks."""
        self._arrived.add(name)
        self._faults += [fault] if fault else []

    def roll(self) -> tuple[set[str], list[str]]:
        return self._arrived.copy(), self._faults.copy()
