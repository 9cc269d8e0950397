"""Detection of this machine's hardware."""

import os

from trialtree.environment import gpus
from trialtree.environment.machine import Machine
from trialtree.sites import cgroups


def this_machine() -> Machine:
    """Return the CPUs, GPUs and memory that this process may use."""
    affinity = getattr(os, "sched_getaffinity", None)
    cpus = len(affinity(0)) if affinity else os.cpu_count() or 1
    limits = cgroups.cpu_quota(), cgroups.memory_bytes()
    return Machine(cpus, visible_gpus(), "machine", *limits, gpus.capabilities())


def visible_gpus() -> tuple[str, ...]:
    """Return the model of each GPU or MIG instance that `CUDA_VISIBLE_DEVICES` allows."""
    return gpus.models(os.environ.get("CUDA_VISIBLE_DEVICES"))
