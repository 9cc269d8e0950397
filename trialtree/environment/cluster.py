"""A cluster's hardware: the nodes that it has, and those that its autoscaler can start."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import psutil

from trialtree.core.console import tell
from trialtree.environment import head_node
from trialtree.environment.machine import Machine

HEAD_BYTES_A_GROUP = 1_500_000_000
"""Each worker group has a controller and two trials' drivers on the head."""
JOINING_SECONDS = 600
"""After `ray up`, a lab's machines still have to install the project."""
_MODEL = "accelerator_type:"


@dataclass(frozen=True)
class Kind:
    name: str
    node: Machine
    count: int
    is_head: bool = False

    @classmethod
    def of(cls, name: str, resources: Mapping[str, float], count: int, is_head: bool) -> "Kind":
        model = next((key.removeprefix(_MODEL) for key in resources if _MODEL in key), "GPU")
        node = Machine(int(resources.get("CPU", 0)), (model,) * int(resources.get("GPU", 0)))
        return cls(name, node, count, is_head)


@dataclass(frozen=True)
class ClusterResources(Machine):
    """Its `cpus` and `gpus` are those of all the nodes that can train."""

    kinds: tuple[Kind, ...] = ()
    most_workers: int | None = None
    """Nodes, of all kinds together."""
    most_groups: int | None = None
    noun: ClassVar[str] = "the cluster"

    @classmethod
    def of(cls, kinds: Iterable[Kind], **limits: Any) -> "ClusterResources":
        kinds = tuple(kind for kind in kinds if kind.node.cpus)
        cpus = sum(kind.node.cpus * kind.count for kind in kinds)
        gpus = tuple(gpu for kind in kinds for gpu in kind.node.gpus * kind.count)
        return cls(cpus, gpus, kinds=kinds, **limits)

    def room(self, cpus: int, gpus: float) -> int:
        heads, workers = 0, []
        for kind in self.kinds:
            if kind.is_head:
                heads += kind.node.room(cpus, gpus)
            else:
                workers += [kind.node.room(cpus, gpus)] * kind.count
        return heads + sum(sorted(workers, reverse=True)[: self.most_workers])

    def models(self) -> set[str]:
        """Also of the nodes that have died, so that their loss changes no stage's key."""
        return {gpu for kind in self.kinds for gpu in kind.node.gpus}

    def groups(self, fitting: int) -> int:
        return min(fitting, self.most_groups or fitting)

    def described(self) -> str:
        most = "up to " if self.scale == "elastic" else ""
        kinds = [
            f"{most}{kind.count} × {kind.name} ({kind.node.described()})"
            for kind in self.kinds
            if kind.count
        ]
        return ", ".join(kinds) or "no node that can train"


@cache
def survey() -> ClusterResources:
    """On the head."""
    launch = head_node.config() or {}
    # A lab's config has one type of node, for its head too, and tells nothing of its hardware.
    own = launch.get("available_node_types", {}).get(launch.get("head_node_type"), {})
    return fleet_of(launch, _nodes(own.get("min_workers", 0)), psutil.virtual_memory().total)


def fleet_of(launch: head_node.Launch, nodes: Iterable[Any], head_bytes: int) -> ClusterResources:
    """Where the config declares the workers, it alone counts, whichever of them are up."""
    declared = [
        Kind.of(name, about["resources"], count, False)
        for name, about in launch.get("available_node_types", {}).items()
        if about.get("resources") and (count := about.get("max_workers", launch["max_workers"]))
    ]
    seen = [
        Kind.of(node.node_ip, node.resources_total, int(node.state == "ALIVE"), node.is_head_node)
        for node in nodes
        if node.is_head_node or not declared
    ]
    return ClusterResources.of(
        [*seen, *declared],
        most_workers=launch["max_workers"] if declared else None,
        most_groups=max(head_bytes // HEAD_BYTES_A_GROUP, 1),
        scale="elastic" if declared else "fixed",
    )


def _nodes(expected: int) -> list[Any]:
    """Waits for the `expected` workers, while the cluster is young."""
    from ray.util.state import list_nodes

    told = None
    while True:
        nodes = list_nodes(detail=True, limit=10_000)
        joined = len({node.node_ip for node in nodes if not node.is_head_node})
        age = time.time() - min(node.start_time_ms for node in nodes) / 1000
        if joined >= expected:
            return nodes
        if told != joined or age > JOINING_SECONDS:
            then = "Going on without the rest" if age > JOINING_SECONDS else "Waiting for the rest"
            tell(f"{joined} of {expected} workers have joined. {then}.")
        if age > JOINING_SECONDS:
            return nodes
        told = joined
        time.sleep(3)
