"""Hardware of several nodes: those that are up, and those that can be started."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from trialtree.core.console import size
from trialtree.environment.machine import Machine

END_LABEL = "trialtree/ends"
"""The label of a node that has a time limit. It holds the end, in seconds since the epoch."""
_GPU_MODEL_PREFIX = "accelerator_type:"


@dataclass(frozen=True)
class NodeType:
    """A set of identical nodes: an autoscaler's node type, or one node that has joined."""

    name: str
    node: Machine
    """The hardware of one such node."""
    count: int
    """The maximum number of such nodes. It is 0 for a node that has died."""
    is_head: bool = False

    @classmethod
    def of(
        cls, name: str, resources: Mapping[str, float], count: int, is_head: bool
    ) -> "NodeType":
        """Return the node type whose nodes have these Ray resources."""
        model = next(
            (key.removeprefix(_GPU_MODEL_PREFIX) for key in resources if _GPU_MODEL_PREFIX in key),
            "GPU",
        )
        cpus, gpus, memory = (int(resources.get(key, 0)) for key in ("CPU", "GPU", "memory"))
        node = Machine(cpus, (model,) * gpus, memory_bytes=memory)
        return cls(name, node, count, is_head)


@dataclass(frozen=True)
class ClusterResources(Machine):
    """A cluster's hardware. `cpus` and `gpus` are totals over all the nodes that can train."""

    node_types: tuple[NodeType, ...] = ()
    max_workers: int | None = None
    """The autoscaler's limit on the number of worker nodes, over all node types."""
    noun: ClassVar[str] = "the cluster"

    @classmethod
    def of(cls, node_types: Iterable[NodeType], **limits: Any) -> "ClusterResources":
        """Add up the resources of these node types. A node without CPUs can't train."""
        node_types = tuple(node_type for node_type in node_types if node_type.node.cpus)
        cpus = sum(node_type.node.cpus * node_type.count for node_type in node_types)
        gpus = tuple(
            gpu for node_type in node_types for gpu in node_type.node.gpus * node_type.count
        )
        return cls(cpus, gpus, node_types=node_types, **limits)

    def workers_that_fit(self, cpus: int, gpus: float, memory: int = 0) -> int:
        """Return how many workers of this size fit, counting node by node up to `max_workers`."""
        on_head, per_node = 0, []
        for node_type in self.node_types:
            workers = node_type.node.workers_that_fit(cpus, gpus, memory)
            if node_type.is_head:
                on_head += workers
            else:
                per_node += [workers] * node_type.count
        return on_head + sum(sorted(per_node, reverse=True)[: self.max_workers])

    def gpu_models(self) -> set[str]:
        """Return the cluster's GPU models.

        Dead nodes count too, so that losing one does not discard the stages' timings.
        """
        return {gpu for node_type in self.node_types for gpu in node_type.node.gpus}

    def described_memory(self) -> str:
        """Describe the most memory that one worker could have."""
        most = max((entry.node.memory_bytes or 0 for entry in self.node_types), default=0)
        return f"at most {size(most)} on a node" if most else "no memory in its node types"

    def described(self) -> str:
        """Describe the node types, as in `up to 8 × gpu (8 CPU and 1 GPU)`."""
        prefix = "up to " if self.scale == "elastic" else ""
        parts = [
            f"{prefix}{node_type.count} × {node_type.name} ({node_type.node.described()})"
            for node_type in self.node_types
            if node_type.count
        ]
        return ", ".join(parts) or "no node that can train"
