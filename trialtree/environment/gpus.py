"""What nvidia-smi says about this machine's GPUs. Asking it starts no CUDA and needs no torch."""

import re
import shutil
import subprocess
from functools import cache

_GPU = re.compile(r"GPU (\d+): (.+) \(UUID: (.+)\)")
_MIG_INSTANCE = re.compile(r"\s+MIG (\S+)\s+Device\s+\d+: \(UUID: (.+)\)")
"""A line of `nvidia-smi -L`, below that of the instance's GPU."""


def models(visible: str | None) -> tuple[str, ...]:
    """Return the model of each GPU or MIG instance that this `CUDA_VISIBLE_DEVICES` allows."""
    ids = [part.strip() for part in (visible or "").split(",")]
    uuids = tuple(id_ for id_ in ids if id_.startswith(("GPU-", "MIG-")))  # Prefixes count too.
    found, model = [], ""
    for line in _answer(shutil.which("nvidia-smi"), "-L").splitlines():
        if gpu := _GPU.match(line):
            index, model, uuid = gpu.groups()
            if visible is None or index in ids or uuid.startswith(uuids):
                found.append(model)
        elif (instance := _MIG_INSTANCE.match(line)) and instance[2].startswith(uuids):
            found.append(f"{model} MIG {instance[1]}")
    return tuple(found)


def capabilities() -> dict[str, float]:
    """Return the compute capability of each model, if the driver is new enough to tell."""
    query = "--query-gpu=name,compute_cap", "--format=csv,noheader"
    rows = re.findall(r"(?m)^(.+), (\d+\.\d)$", _answer(shutil.which("nvidia-smi"), *query))
    return {model: float(capability) for model, capability in rows}


def are_exclusive() -> bool:
    """Return whether any of the GPUs admits only one process at a time."""
    query = "--query-gpu=compute_mode", "--format=csv,noheader"
    return "Exclusive" in _answer(shutil.which("nvidia-smi"), *query)


@cache
def _answer(program: str | None, *options: str) -> str:
    if not program:
        return ""
    result = subprocess.run([program, *options], capture_output=True, text=True, check=False)
    return "" if result.returncode else result.stdout
