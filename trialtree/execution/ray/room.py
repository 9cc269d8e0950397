"""Asks Ray which worker groups it has room for, and for how long."""

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import ray

from trialtree.environment.machine import WorkerGroupSpec
from trialtree.environment.nodes import END_LABEL, NodeType
from trialtree.errors import StorageError
from trialtree.execution.context import SweepContext
from trialtree.execution.ray import internals
from trialtree.execution.ray.scheduler import Lack
from trialtree.execution.request import Request
from trialtree.store.records import Timing
from trialtree.store.timings import KEPT, Timings

NEW_NODE_SECONDS = 600.0
"""How long a group waits for the autoscaler, before it counts as having no room."""


class RayRoom:
    """The `Room` of the running Ray instance."""

    def __init__(self, sweep_context: SweepContext) -> None:
        self._sweep_context, self._machine = sweep_context, sweep_context.machine
        self._lifetimes: dict[str, float] = {}
        """The seconds that each node had left when it was offered its first stage."""
        self._timings: dict[str, list[Timing]] = {}
        """The timings of each kind of workload that has been looked up."""
        self._pending_since: dict[str, float] = {}

    def fits(self, shape: WorkerGroupSpec, avoid: Iterable[str]) -> bool:
        """Return whether a group could run outside these places, once other groups have ended."""
        places = set(avoid)
        if self._machine.scale == "machine":
            # Ray can't be told to avoid a GPU, so groups must fill it before one gets another.
            return not places or (
                shape.workers == 1
                and len(places) * int(1 / min(shape.gpus, 1) + 1e-9) < shape.capacity
            )
        up = _workers_by_node(shape)
        total = self._most_workers(shape) if self._machine.scale == "elastic" else sum(up.values())
        return total - sum(up.get(node, 0) for node in places) >= shape.workers

    def lacks(self, shape: WorkerGroupSpec) -> Lack | None:
        """Return what is missing if a group of this shape waits for others to end."""
        now = time.monotonic()
        _, placement_groups, available = _state(int(now))
        waits = [
            now - self._pending_since.setdefault(id_, now)
            for id_, entry in placement_groups.items()
            if entry["state"] == "PENDING" and _has_shape(entry["bundles"], shape)
        ]
        # Ray also takes a moment to place a group for which it has room.
        if max(waits, default=0.0) < 1.0:
            return None
        can_grow = sum(_workers_by_node(shape).values()) < self._most_workers(shape)
        if self._machine.scale == "elastic" and can_grow and max(waits) < NEW_NODE_SECONDS:
            return None
        return "GPUs" if available.get("GPU", 0) < shape.workers * shape.gpus else "other"

    def leaving(self) -> dict[str, bool]:
        """Return the nodes that take no more groups, and whether each is about to be ended."""
        return {node: bool(deadline) for node, deadline in internals.draining_nodes().items()}

    def ends_too_soon(self, place: str, request: Request) -> bool:
        """Return whether the stage is known to outlast this node, but may not a new one.

        It is known if even the fastest of the comparable calls would.
        """
        if self._machine.scale != "elastic" or not (load := request.load):
            return False
        labels = {node["NodeID"]: node["Labels"] for node in _state(int(time.monotonic()))[0]}
        if not (end := labels.get(place, {}).get(END_LABEL)):
            return False
        if load.kind not in self._timings:
            self._timings[load.kind] = self._recorded(request.stage, load.kind)
        left = float(end) - time.time()
        known = [timing.scaled_to(load.work) for timing in self._timings[load.kind]]
        lifetime = self._lifetimes.setdefault(place, left)
        return left < min(known, default=lifetime) < lifetime

    def timed(self, request: Request, seconds: float) -> None:
        """Note how long a stage took. The store has its timing only later."""
        if (load := request.load) and (timings := self._timings.get(load.kind)) is not None:
            timings.append(Timing(request.key, *load, seconds, 0.0, 0, False))
            del timings[:-KEPT]

    def retire(self, place: str) -> None:
        """Make a node leave once its groups have ended, so that the autoscaler replaces it."""
        internals.drain(place)

    def _recorded(self, stage: str, kind: str) -> list[Timing]:
        self._sweep_context.enter()  # The user's home may hold the store's credentials.
        with suppress(StorageError):  # The drivers report it.
            timings = Timings(self._sweep_context.store).of(stage)
            return [timing for timing in timings if timing.kind == kind and not timing.smoke]
        return []

    def _most_workers(self, shape: WorkerGroupSpec) -> int:
        return self._machine.workers_that_fit(shape.cpus, shape.gpus, shape.memory)


def resources_of(shape: WorkerGroupSpec) -> dict[str, float]:
    """Return what each worker of a group reserves, by Ray's names."""
    amounts = {"CPU": shape.cpus, "GPU": shape.gpus, "memory": shape.memory}
    return {name: amount for name, amount in amounts.items() if amount}


def _has_shape(bundles: Mapping[int, Mapping[str, float]], shape: WorkerGroupSpec) -> bool:
    reserved = [{name: round(n, 3) for name, n in b.items() if n} for b in bundles.values()]
    own = {name: round(amount, 3) for name, amount in resources_of(shape).items()}
    return reserved == [own] * shape.workers


def _workers_by_node(shape: WorkerGroupSpec) -> dict[str, int]:
    """Return how many workers fit on each node that is up, by the node's id."""
    nodes = (node for node in _state(int(time.monotonic()))[0] if node["Alive"])
    machines = {n["NodeID"]: NodeType.of("", n["Resources"], 1, False).node for n in nodes}
    return {
        id_: machine.workers_that_fit(shape.cpus, shape.gpus, shape.memory)
        for id_, machine in machines.items()
    }


@lru_cache(maxsize=1)
def _state(second: int) -> tuple[list[Any], dict[str, Any], dict[str, float]]:
    """Return Ray's nodes, placement groups and free resources, asking once for each `second`."""
    return ray.nodes(), ray.util.placement_group_table(), ray.available_resources()
