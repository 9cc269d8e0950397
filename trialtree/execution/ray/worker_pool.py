"""Starts the worker groups that the stage queue asks for, and tells it when they end."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import ray
from ray.util.placement_group import PlacementGroup

from trialtree.environment.machine import WorkerGroupSpec
from trialtree.errors import InputError
from trialtree.execution import signals
from trialtree.execution.context import SweepContext
from trialtree.execution.ray import lone_worker
from trialtree.execution.ray.bootstrap import HEAD
from trialtree.execution.ray.room import RayRoom
from trialtree.execution.ray.stage_queue import Poll, StageQueue
from trialtree.store.checkpoints import request_of

logger = logging.getLogger(__name__)


class WorkerPool:
    """The worker groups of one sweep, and their stage queue."""

    def __init__(self, sweep_context: SweepContext, scratch: Path, early: int) -> None:
        """Start the stage queue, and `early` of the sweep's own groups, without waiting."""
        self._sweep_context, self._scratch = sweep_context, scratch
        shape, room = sweep_context.group_spec, RayRoom(sweep_context)
        names = [f"early-group-{number + 1}" for number in range(early)]
        actor = ray.remote(num_cpus=0, resources=HEAD, max_concurrency=100_000)(StageQueue)
        most = sweep_context.machine.max_groups_in_all(shape)
        self.stage_queue: Any = actor.remote(shape, sweep_context.scale, room, names, most)
        self._groups: dict[Any, str] = {}
        self._places: dict[str, PlacementGroup] = {}
        self._saving: set[str] = set()
        for name in names:
            self._start(name, shape, frozenset())

    def poll(self, trials: int, wait: float = 0.0) -> Poll:
        """Poll the stage queue and start the groups that it needs for `trials` open trials.

        Wait up to `wait` seconds for urgent news. Raise `InputError` if a node is unusable.
        """
        ended, _ = ray.wait(list(self._groups), num_returns=len(self._groups) or 1, timeout=0)
        for group in ended:
            name = self._groups.pop(group)
            if error := _error_of(group):
                logger.warning("%s died: %s", name, error)
            if place := self._places.pop(name, None):
                ray.util.remove_placement_group(place)
            ray.get(self.stage_queue.end.remote(name, error))
        answer = self.stage_queue.poll.remote(trials, wait)
        while not ray.wait([answer], timeout=1.0)[0]:
            if signals.received.is_set():  # A scheduler's SIGTERM ends Ray too.
                raise KeyboardInterrupt
        poll: Poll = ray.get(answer)
        if poll.problem:
            raise InputError(poll.problem)
        for name, (shape, avoid) in poll.start.items():
            self._start(name, shape, avoid)
        if claims := self._sweep_context.claims:
            for key in poll.doomed - self._saving:
                claims.take(request_of(claims.owner, key))
            for key in self._saving - poll.doomed:
                claims.release(request_of(claims.owner, key))
            self._saving = poll.doomed
        return poll

    def _start(self, name: str, shape: WorkerGroupSpec, avoid: frozenset[str]) -> None:
        sweep_context, queue = self._sweep_context, self.stage_queue
        if lone_worker.suffices(sweep_context, shape):
            group, self._places[name] = lone_worker.start(sweep_context, queue, name, shape)
        else:
            group = self._launcher.run.remote(name, shape, avoid)
        self._groups[group] = name

    @cached_property
    def _launcher(self) -> Any:
        launcher = ray.remote(num_cpus=0, resources=HEAD, max_concurrency=100_000)(_Launcher)
        return launcher.remote(self._sweep_context, self.stage_queue, self._scratch)


def _error_of(group: Any) -> str | None:
    """Return why a group has died, or None if it ended well. The launcher's death is raised."""
    try:
        error: str | None = ray.get(group)
    except ray.exceptions.RayActorError:
        raise
    except ray.exceptions.RayError as death:
        return str(death)
    return error


class _Launcher:
    """A Ray actor that runs each group's trainer and waits for it.

    Threads of the main process can't do this. A thread that calls Ray during Ray's shutdown ends
    the process immediately, before it has printed its table.
    """

    def __init__(self, sweep_context: SweepContext, stage_queue: Any, scratch: Path) -> None:
        from trialtree.execution.ray.worker_group import run_group

        self._run = partial(run_group, sweep_context, stage_queue, scratch)

    async def run(self, name: str, shape: WorkerGroupSpec, avoid: frozenset[str]) -> str | None:
        """Run a group until it ends, and return its error if it died."""
        with ThreadPoolExecutor(1) as thread:
            try:
                await asyncio.wrap_future(thread.submit(self._run, name, shape, avoid))
            except Exception as error:
                return str(error) or repr(error)
        return None
