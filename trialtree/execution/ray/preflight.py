"""Checks that a worker node has a sweep's store, input files and library versions."""

import os
import socket
from importlib import metadata

from trialtree.errors import StorageError
from trialtree.execution.context import SweepContext

SHARED_STORE_HINT = "Set --store to an s3:// URI, or to a folder that every node mounts."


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
        return f"{node} can't reach the store {store.uri}. {SHARED_STORE_HINT}"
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


def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None
