"""The set-up that each driver and worker runs before it works for a sweep."""

import os
from typing import Any

import ray

from trialtree.execution.context import SweepContext

HEAD = {"node:__internal_head__": 0.001}
"""The resource that the sweep's actors request instead of a CPU.

It places them on the head node, which is never preempted.
"""


def join(sweep_context: SweepContext, stage_queue: Any) -> None:
    """Enter the sweep's context. For an S3 store, get the credentials from the stage queue."""
    sweep_context.enter()
    os.environ.update(sweep_context.group_spec.variables())
    sweep_context.borrow_keys(lambda: ray.get(stage_queue.credentials.remote()))
