"""How a driver or worker becomes part of a sweep."""

from typing import Any

import ray

from trialtree.execution.context import SweepContext
from trialtree.store.backends.s3 import Bucket

HEAD = {"node:__internal_head__": 0.001}
"""What the sweep's own actors ask for instead of a CPU. The head is never preempted."""


def join(job: SweepContext, hub: Any) -> None:
    job.enter()
    if isinstance(job.store.files, Bucket):
        job.store.files.borrow(lambda: ray.get(hub.keys.remote()))
