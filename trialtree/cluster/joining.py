"""How a driver or worker becomes part of a sweep."""

from typing import Any

import ray

from trialtree.job import Job
from trialtree.storage.bucket import Bucket

HEAD = {"node:__internal_head__": 0.001}
"""What the sweep's own actors ask for instead of a CPU. The head is never preempted."""


def join(job: Job, hub: Any) -> None:
    job.enter()
    if isinstance(job.store.files, Bucket):
        job.store.files.borrow(lambda: ray.get(hub.keys.remote()))
