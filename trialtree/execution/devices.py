"""The GPUs of a worker's stages.

A worker makes no CUDA context until a stage computes in it. A context takes memory, and on a GPU
in exclusive mode it locks out every other process, such as a step's program.
"""

import math
import os
import sys
from collections.abc import Iterable

from trialtree.environment import gpus, torch_build
from trialtree.reuse import supervision


def claim(assigned: Iterable[object]) -> str:
    """Return the first of the GPUs that Ray has assigned to this worker, and tell libraries."""
    os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")  # That of Ray and nvidia-smi.
    visible = os.environ["CUDA_VISIBLE_DEVICES"].split(",")
    index = min(visible.index(str(gpu)) for gpu in assigned)
    os.environ["LOCAL_RANK"] = str(index)  # DeepSpeed uses this as the GPU's index.
    return f"cuda:{index}"


def ids(device: str, share: float) -> list[str]:
    """Return a stage's GPUs from `device` on, as `CUDA_VISIBLE_DEVICES` spells them."""
    if device == "cpu":
        return []
    first, visible = int(device.partition(":")[2]), os.getenv("CUDA_VISIBLE_DEVICES")
    indices = range(first, first + math.ceil(share))
    return visible.split(",")[indices.start : indices.stop] if visible else list(map(str, indices))


def models(device: str, share: float) -> tuple[str, ...]:
    """Return the models of a stage's GPUs."""
    with supervision.paused():  # Under --debug, the trial's recording is open.
        return gpus.models(",".join(ids(device, share))) if device != "cpu" else ()


def admits_one_process(device: str) -> bool:
    """Return whether a context in this worker could lock a later process out of `device`."""
    with supervision.paused():
        return device != "cpu" and gpus.are_exclusive()


def select(device: str) -> None:
    """Make `device` torch's default. That makes a context, so do nothing if it is already."""
    has_started = (cuda := sys.modules.get("torch.cuda")) and cuda.is_initialized()
    if device != "cpu" and torch_build.IS_INSTALLED and (device != "cuda:0" or has_started):
        import torch.cuda

        torch.cuda.set_device(device)
