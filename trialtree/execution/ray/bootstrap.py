"""How a driver or worker becomes part of a sweep."""

from typing import Any

import ray

from trialtree.execution.context import SweepContext
from trialtree.store.backends.s3 import Bucket

HEAD = {"node:__internal_head__": 0.001}
"""What the sweep's own actors ask for instead of a CPU. The head is never preempted."""


def join(sweep_context: SweepContext, stage_queue: Any) -> None:
    sweep_context.enter()
    if isinstance(sweep_context.store.files, Bucket):
        sweep_context.store.files.borrow(lambda: ray.get(stage_queue.keys.remote()))
