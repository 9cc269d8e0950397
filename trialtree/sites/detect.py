"""Detection of this machine's hardware."""

import os
import re
import shutil
import subprocess

from trialtree.environment.machine import Machine
from trialtree.sites import cgroups

_GPU = re.compile(r"GPU (\d+): (.+) \(UUID: (.+)\)")
_MIG_INSTANCE = re.compile(r"\s+MIG (\S+)\s+Device\s+\d+: \(UUID: (.+)\)")
"""A line of `nvidia-smi -L`, below that of the instance's GPU."""


def this_machine() -> Machine:
    """Return the CPUs, GPUs and memory that this process may use."""
    affinity = getattr(os, "sched_getaffinity", None)
    cpus = len(affinity(0)) if affinity else os.cpu_count() or 1
    return Machine(cpus, visible_gpus(), "machine", cgroups.cpu_quota(), cgroups.memory_bytes())


def visible_gpus() -> tuple[str, ...]:
    """Return the model of each GPU or MIG instance that `CUDA_VISIBLE_DEVICES` allows.

    This asks nvidia-smi, which is quick, because importing torch takes seconds.
    """
    if not shutil.which("nvidia-smi"):
        return ()
    result = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=False)
    if result.returncode:
        return ()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    ids = [part.strip() for part in (visible or "").split(",")]
    uuids = tuple(id_ for id_ in ids if id_.startswith(("GPU-", "MIG-")))  # Prefixes count too.
    found, model = [], ""
    for line in result.stdout.splitlines():
        if gpu := _GPU.match(line):
            index, model, uuid = gpu.groups()
            if visible is None or index in ids or uuid.startswith(uuids):
                found.append(model)
        elif (instance := _MIG_INSTANCE.match(line)) and instance[2].startswith(uuids):
            found.append(f"{model} MIG {instance[1]}")
    return tuple(found)
