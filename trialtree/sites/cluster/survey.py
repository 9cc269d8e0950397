"""A cluster's hardware: the nodes that it has, and those that its autoscaler can start."""

import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

from trialtree.core.console import print_status
from trialtree.environment import gpus
from trialtree.environment.machine import usable_on_head
from trialtree.environment.nodes import ClusterResources, NodeType
from trialtree.sites import cgroups
from trialtree.sites.cluster import head_node

JOIN_TIMEOUT_SECONDS = 600
"""How long nodes may take to join. After `ray up`, a lab's machines still install the project."""


@cache
def survey() -> ClusterResources:
    """Return the resources of the cluster. This must run on its head node."""
    launch = head_node.config() or {}
    # A lab's config has a single node type, shared with the head, and declares no hardware.
    # So its nodes must join before they can be counted.
    head_type = launch.get("available_node_types", {}).get(launch.get("head_node_type"), {})
    nodes = _wait_for_nodes(head_type.get("min_workers", 0))
    found = resources_of(launch, nodes, cgroups.memory_bytes())
    # On a cluster that autoscales, the answer would depend on which nodes happen to be up.
    if found.gpus and found.scale == "fixed":
        return replace(found, capabilities=capabilities_of(nodes))
    return found


def capabilities_of(nodes: Iterable[Any]) -> dict[str, float]:
    """Ask the living nodes for their GPUs' lowest compute capability, by Ray's name for them.

    That name may stand for several models, as `RTX-6000` does.
    """
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    found: dict[str, float] = {}
    with ray.init(address="auto", logging_level="error", log_to_driver=False):
        ask, answers = ray.remote(num_cpus=0, max_retries=0)(gpus.capabilities), []
        for node in (node for node in nodes if node.state == "ALIVE"):
            for model in NodeType.of("", node.resources_total, 1, False).node.gpus[:1]:
                there = NodeAffinitySchedulingStrategy(node.node_id, soft=False)
                answers.append((model, ask.options(scheduling_strategy=there).remote()))
        for model, answer in answers:
            with suppress(ray.exceptions.RayError):  # The node has left since it was listed.
                for capability in ray.get(answer).values():
                    found[model] = min(capability, found.get(model, capability))
    return found


def resources_of(
    launch: head_node.Launch, nodes: Iterable[Any], head_bytes: int
) -> ClusterResources:
    """Return a cluster's resources, given its config, its nodes and the head's memory.

    If the config declares the worker nodes' resources, these count, whichever nodes are up now.
    Otherwise the nodes that have joined count.
    """
    declared = []
    for name, entry in launch.get("available_node_types", {}).items():
        if entry.get("resources") and (count := entry.get("max_workers", launch["max_workers"])):
            declared.append(NodeType.of(name, entry["resources"], count, is_head=False))
    observed = [
        NodeType.of(
            node.node_ip, node.resources_total, int(node.state == "ALIVE"), node.is_head_node
        )
        for node in nodes
        if node.is_head_node or not declared
    ]
    return ClusterResources.of(
        [*observed, *declared],
        max_workers=launch["max_workers"] if declared else None,
        memory_bytes=usable_on_head(head_bytes),
        scale="elastic" if declared else "fixed",
    )


def _wait_for_nodes(expected: int) -> list[Any]:
    """Return the cluster's nodes once `expected` worker nodes have joined.

    Stop waiting when the cluster is more than `JOIN_TIMEOUT_SECONDS` old.
    """
    from ray.util.state import list_nodes

    last_reported = None
    while True:
        nodes = list_nodes(detail=True, limit=10_000)
        joined = len({node.node_ip for node in nodes if not node.is_head_node})
        age = time.time() - min(node.start_time_ms for node in nodes) / 1000
        if joined >= expected:
            return nodes
        if age > JOIN_TIMEOUT_SECONDS:
            print_status(
                f"{joined} of {expected} workers have joined. Continuing without the rest."
            )
            return nodes
        if joined != last_reported:
            print_status(f"{joined} of {expected} workers have joined. Waiting for the rest.")
        last_reported = joined
        time.sleep(3)
