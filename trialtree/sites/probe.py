"""Checks the worker nodes that are up, before a sweep starts."""

import socket

from trialtree.environment import torch_build
from trialtree.errors import InputError
from trialtree.execution.context import SweepContext
from trialtree.execution.ray.preflight import find_problem
from trialtree.sites.detect import visible_gpus
from trialtree.store.backends.s3 import Bucket, Keys


def check_workers(sweep_context: SweepContext) -> None:
    """Raise `InputError` if the cluster's workers can't run the sweep.

    This runs before any node is started, so it probes only the nodes that are up. A new node
    checks itself when its first worker group starts.
    """
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    files, this_node = sweep_context.store.files, ray.get_runtime_context().get_node_id()
    keys = files.keys() if isinstance(files, Bucket) else {}
    probe = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(_probe)
    results = []
    for node in ray.nodes():
        if node["Alive"] and node["NodeID"] != this_node and node["Resources"].get("CPU"):
            strategy = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            results.append(probe.options(scheduling_strategy=strategy).remote(sweep_context, keys))
    for result in results:
        try:
            if cause := ray.get(result):
                raise InputError(cause)
        except ray.exceptions.RayTaskError as error:
            raise InputError(f"a worker can't load the sweep: {error.cause!r}") from None
        except ray.exceptions.RayError:
            continue  # The node has left the cluster since it was listed.


def _probe(sweep_context: SweepContext, keys: Keys) -> str | None:
    """Run the checks on a worker node, as a Ray task."""
    sweep_context.enter()
    if isinstance(sweep_context.store.files, Bucket):
        sweep_context.store.files.borrow(lambda: keys)
    if sweep_context.group_spec.gpus and visible_gpus():
        try:
            torch_build.check()
        except InputError as error:
            return f"on the worker {socket.gethostname()}, {error}"
    return find_problem(sweep_context)
