"""The hardware at hand, and how worker groups fit on it."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from trialtree.core.config import Config
from trialtree.core.errors import InputError
from trialtree.core.stage import Placement

Scale = Literal["machine", "fixed", "elastic"]
"""One machine, a cluster whose nodes are all up, or one whose autoscaler starts them."""


class Resources(Config):
    """What one trial's training runs on."""

    workers: PositiveInt = 1
    """Data-parallel processes."""
    cpus: PositiveInt = 1
    """Cores, and so threads, of each worker."""
    gpus: Annotated[float, Field(ge=0, le=1)] | None = None
    """Each worker's share of a GPU. Left out, it is 1 where there is a GPU."""

    @model_validator(mode="after")
    def _whole_gpus_for_several_workers(self) -> Self:
        if self.workers > 1 and self.gpus not in (None, 0, 1):
            raise ValueError("a trial's workers can't share a GPU: set gpus to 1, or workers to 1")
        return self


@dataclass(frozen=True)
class WorkerGroupSpec:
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

    def group_spec(self, resources: Resources) -> WorkerGroupSpec:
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
        return WorkerGroupSpec(resources.workers, resources.cpus, gpus, device, groups)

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
