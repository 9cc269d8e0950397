"""The hardware at hand, and how worker groups fit on it."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from trialtree.errors import InputError
from trialtree.remote import order
from trialtree.stages import Placement
from trialtree.sweepfile import Resources

Scale = Literal["machine", "fixed", "elastic"]
"""One machine, a cluster whose nodes are all up, or one whose autoscaler starts them."""


@dataclass(frozen=True)
class Slot:
    """One worker group's size, and how many of them fit."""

    workers: int
    cpus: int
    gpus: float
    device: str
    """"cpu", or the GPU's model."""
    capacity: int

    @property
    def drivers(self) -> int:
        """Trials at once. More than the groups, since trials often wait for the same stage."""
        return 2 * self.capacity + 1

    def numerics(self, on: Placement) -> dict[str, Any]:
        """What of this can change a stage's numbers, and so enters its key."""
        return {
            "threads": self.cpus,
            "device": "cpu" if on == "cpu" else self.device,
            "workers": self.workers if on == "group" else 1,
        }


@dataclass(frozen=True)
class Machine:
    cpus: int
    gpus: tuple[str, ...]
    scale: Scale = "machine"
    noun: ClassVar[str] = "this machine"

    @staticmethod
    def detect() -> "Machine":
        """Within a cluster's job, that is the cluster."""
        if order.current():
            from trialtree.cluster.fleet import survey

            return survey()
        affinity = getattr(os, "sched_getaffinity", None)
        return Machine(len(affinity(0)) if affinity else os.cpu_count() or 1, _visible_gpus())

    def slot(self, resources: Resources) -> Slot:
        """Refuses a trial that doesn't fit, for which Ray would wait for ever."""
        gpus = float(bool(self.gpus)) if resources.gpus is None else resources.gpus
        workers = self.room(resources.cpus, gpus)
        if workers < resources.workers:
            raise InputError(
                f"resources: a trial needs {resources.workers} × ({resources.cpus} CPU, {gpus:g} "
                f"GPU), but {self.noun} has {self.described()}. Lower resources.workers, "
                "resources.cpus or resources.gpus with --set."
            )
        device = ", ".join(sorted(self.models())) if gpus else "cpu"
        groups = self.groups(workers // resources.workers)
        return Slot(resources.workers, resources.cpus, gpus, device, groups)

    def room(self, cpus: int, gpus: float) -> int:
        """How many workers of this size fit."""
        workers = self.cpus // cpus
        return min(workers, len(self.gpus) * int(1 / gpus + 1e-9)) if gpus else workers

    def groups(self, fitting: int) -> int:
        """How many of those that fit may run at once."""
        return fitting

    def models(self) -> set[str]:
        return set(self.gpus)

    def described(self) -> str:
        return f"{self.cpus} CPU and {len(self.gpus)} GPU"


def _visible_gpus() -> tuple[str, ...]:
    """Asks nvidia-smi, which takes a moment where importing torch takes seconds."""
    if not shutil.which("nvidia-smi"):
        return ()
    query = ["nvidia-smi", "--query-gpu=index,uuid,name", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    if answer.returncode:
        return ()
    gpus = [line.split(", ", 2) for line in answer.stdout.splitlines()]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return tuple(name for _, _, name in gpus)
    ids = [part.strip() for part in visible.split(",") if part.strip()]
    return tuple(
        name
        for index, uuid, name in gpus
        if any(i == index or (i.startswith("GPU-") and uuid.startswith(i)) for i in ids)
    )
