"""Checks that worker nodes have a sweep's store, input files and library versions."""

import os
import socket
from importlib import metadata

from trialtree.environment import torch_build
from trialtree.errors import InputError, StorageError
from trialtree.execution.context import SweepContext
from trialtree.sites.cluster import head_node
from trialtree.sites.detect import visible_gpus
from trialtree.store.backends.s3 import Bucket, Keys

_SHARED_STORE_HINT = "Set --store to an s3:// URI, or to a folder that every node mounts."


def find_problem(sweep_context: SweepContext) -> str | None:
    """Return the reason why this node can't work for the sweep, or None if it can."""
    node, store = f"the worker {socket.gethostname()}", sweep_context.store
    try:
        # This node may have another folder at the same path. Only the real store holds the
        # sweep's lease.
        leases = [entry.name for entry in store.files.list("leases")]
    except StorageError as error:
        return f"{node} {error}"
    if sweep_context.claims and not any(sweep_context.claims.owner in name for name in leases):
        return f"{node} can't reach the store {store.uri}. {_SHARED_STORE_HINT}"
    for path in sweep_context.needs:
        if not os.path.exists(path):
            return f"{node} can't find {path}. Mount it on every node, or add it to file_mounts."
    snapshot = sweep_context.snapshot
    for name, version in snapshot.versions(snapshot.add(snapshot.root)[1]).items():
        if (found := _version(name)) != version:
            installed = f"{name} {found}" if found else f"no {name}"
            return (
                f"{node} has {installed}, but the head has {name} {version}. "
                "Install the same version on every node."
            )
    return None


def check_workers(sweep_context: SweepContext) -> None:
    """Raise `InputError` if the cluster's workers can't run the sweep.

    This runs before any node is started, so it probes only the nodes that are up. A new node
    checks itself when its first worker group starts.
    """
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    files, this_node = sweep_context.store.files, ray.get_runtime_context().get_node_id()
    if (
        sweep_context.scale == "elastic"
        and head_node.is_cloud(head_node.config())
        and head_node.on_own_disk(files.uri)
    ):
        raise InputError(
            f"workers can't reach {files.uri} because it is on the head's own disk. "
            f"{_SHARED_STORE_HINT}"
        )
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


def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None
