"""Asks Ray which worker groups it has room for."""

import time
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import ray

from trialtree.environment.machine import Machine, WorkerGroupSpec
from trialtree.environment.nodes import NodeType
from trialtree.execution.ray.scheduler import Lack

NEW_NODE_SECONDS = 600.0
"""How long a group waits for the autoscaler, before it counts as having no room."""


class RayRoom:
    """The `Room` of the running Ray instance."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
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
