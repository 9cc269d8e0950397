"""Connects a sweep to a running Ray cluster, from within its job on the head node."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trialtree.execution import signals
from trialtree.execution.context import SweepContext
from trialtree.execution.ray.preflight import check_workers
from trialtree.sites.private_ray import environment


@contextmanager
def shared_ray(sweep_context: SweepContext) -> Iterator[Path]:
    """Connect to the cluster, check its workers, and yield a scratch folder on the head.

    Enter this context before importing Ray Tune.
    """
    settings = environment(sweep_context.group_spec)
    os.environ.update(settings)
    import ray

    with tempfile.TemporaryDirectory(prefix="tt-", ignore_cleanup_errors=True) as name:
        try:
            ray.init(address="auto", runtime_env={"env_vars": settings})
            signals.stop_cleanly()
            check_workers(sweep_context)
            yield Path(name)
        finally:
            ray.shutdown()
