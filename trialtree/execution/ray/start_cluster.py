"""The Ray of a cluster, which a sweep joins from within its job on the head."""

import os
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trialtree.execution.context import SweepContext
from trialtree.execution.ray.preflight import refuse_what_workers_lack
from trialtree.execution.ray.start_local import environment


@contextmanager
def shared_ray(sweep_context: SweepContext) -> Iterator[Path]:
    """Yields a scratch folder on the head. Enter before importing Ray Tune."""
    settings = environment(sweep_context.group_spec) | {
        # Ray Train would withdraw its request for a node each minute, and ask anew.
        "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "86400",
    }
    os.environ.update(settings)
    import ray

    with tempfile.TemporaryDirectory(prefix="tt-", ignore_cleanup_errors=True) as name:
        try:
            ray.init(address="auto", runtime_env={"env_vars": settings})
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            refuse_what_workers_lack(sweep_context)
            yield Path(name)
        finally:
            ray.shutdown()
