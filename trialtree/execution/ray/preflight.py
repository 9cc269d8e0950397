"""Whether workers have what a sweep needs: its store, its files, and its libraries' versions."""

import os
import socket
from importlib import metadata

from trialtree.core.errors import InputError, StorageError
from trialtree.environment import head_node
from trialtree.execution.context import SweepContext
from trialtree.store.backends.s3 import Bucket, Keys

_SHARE = "Give --store an s3:// URI, or a folder that every node mounts."


def fault(sweep_context: SweepContext) -> str | None:
    """Why this node can't work for the sweep."""
    node, store = f"the worker {socket.gethostname()}", sweep_context.store
    try:
        # A folder of the same name is not yet the same folder. The sweep's lease tells.
        leases = [entry.name for entry in store.files.list("leases")]
    except StorageError as error:
        return f"{node} {error}"
    if sweep_context.claims and not any(sweep_context.claims.owner in name for name in leases):
        return f"{node} can't reach the store {store.uri}. {_SHARE}"
    for path in sweep_context.needs:
        if not os.path.exists(path):
            return f"{node} lacks {path}. Mount it on every node, or add it to file_mounts."
    for name, version in sweep_context.snapshot.libraries(
        sweep_context.trainable.partition(":")[0]
    ).items():
        if (found := _version(name)) != version:
            return (
                f"{node} has {f'{name} {found}' if found else f'no {name}'}, but the head has "
                f"{name} {version}. Install the same on every node."
            )
    return None


def refuse_what_workers_lack(sweep_context: SweepContext) -> None:
    """Before any node is started. Each new one checks for itself when its first group starts."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    files, here = sweep_context.store.files, ray.get_runtime_context().get_node_id()
    if (
        sweep_context.scale == "elastic"
        and head_node.is_rented(head_node.config())
        and head_node.on_own_disk(files.uri)
    ):
        raise InputError(f"workers can't reach {files.uri}, on the head's own disk. {_SHARE}")
    keys = files.keys() if isinstance(files, Bucket) else {}
    probe = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(_probe)
    answers = [
        probe.options(scheduling_strategy=there).remote(sweep_context, keys)
        for node in ray.nodes()
        if node["Alive"] and node["NodeID"] != here and node["Resources"].get("CPU")
        for there in [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)]
    ]
    for answer in answers:
        try:
            if cause := ray.get(answer):
                raise InputError(cause)
        except ray.exceptions.RayTaskError as error:
            raise InputError(f"a worker can't load the sweep: {error.cause!r}") from None
        except ray.exceptions.RayError:
            continue  # The node has gone meanwhile.


def _probe(sweep_context: SweepContext, keys: Keys) -> str | None:
    sweep_context.enter()
    if isinstance(sweep_context.store.files, Bucket):
        sweep_context.store.files.borrow(lambda: keys)
    return fault(sweep_context)


def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None
