"""Starts worker groups when stages wait. A group ends by itself when it has been idle."""

import logging
from pathlib import Path
from typing import Any

import ray

from trialtree.cluster.joining import HEAD
from trialtree.job import Job

logger = logging.getLogger(__name__)

MOST_FAILED_STARTS = 3


class Pool:
    def __init__(self, job: Job, hub: Any, scratch: Path) -> None:
        self._hub, self._capacity = hub, job.slot.capacity
        launcher = ray.remote(num_cpus=0, resources=HEAD, max_concurrency=job.slot.capacity)(
            _Launcher
        )
        self._launcher = launcher.remote(job, hub, scratch)
        self._groups: dict[Any, str] = {}
        self._started = 0
        self._failures: list[str] = []

    def __len__(self) -> int:
        """The groups that hold their resources now: starting, busy or idle."""
        return len(self._groups)

    def tend(self, waiting: int, running: int, trials: int) -> None:
        """Notice the groups that have ended, and start more for the stages that wait."""
        # Groups are slow to start, so all that the open trials may need start at once.
        wanted = min(self._capacity, trials) if waiting else 0
        ended, _ = ray.wait(list(self._groups), num_returns=len(self._groups) or 1, timeout=0)
        for group in ended:
            name = self._groups.pop(group)
            try:
                ray.get(group)
            except Exception as error:
                logger.warning("%s died: %s", name, error)
                if not ray.get(self._hub.lose.remote(name, str(error))):
                    self._failures.append(str(error))
        if len(self._failures) < MOST_FAILED_STARTS:
            while len(self._groups) < wanted:
                self._started += 1
                name = f"group-{self._started}"
                self._groups[self._launcher.run.remote(name)] = name
        elif not self._groups:
            ray.get(self._hub.fail_queued.remote(f"No worker starts:\n{self._failures[-1]}"))


class _Launcher:
    """Waits on the groups' trainers.

    Threads of the sweep's own process can't: one that calls Ray while Ray shuts down ends the
    process on the spot, before it has printed its table.
    """

    def __init__(self, job: Job, hub: Any, scratch: Path) -> None:
        from trialtree.cluster.groups import run_group

        self._run = lambda name: run_group(job, hub, scratch, name)

    def run(self, name: str) -> None:
        self._run(name)
