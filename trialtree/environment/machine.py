"""The available hardware, and how many worker groups fit on it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

from pydantic import PositiveInt, model_validator

from trialtree.core.config import Config
from trialtree.core.console import size
from trialtree.core.needs import Gpus, Memory, Needs, bytes_of, check_gpus
from trialtree.core.stage import Placement
from trialtree.errors import InputError

Scale = Literal["machine", "fixed", "elastic"]
"""Where a sweep runs: on one machine, on a cluster of fixed size, or on one that autoscales."""
BYTES_PER_PROCESS = 500_000_000
"""The memory allowed for a group's controller, a driver, or a worker before it loads a model."""
BYTES_PER_GROUP = 3 * BYTES_PER_PROCESS
"""The memory allowed for each worker group's controller and two trial drivers."""
RESERVED_BYTES = 4_000_000_000
"""The head's memory that is left to the system, Ray, MLflow's server and the command itself."""


def usable_on_head(memory_bytes: int) -> int:
    """Return how much of a head's memory the controllers and the drivers may take."""
    return max(memory_bytes - RESERVED_BYTES, BYTES_PER_GROUP)


class Resources(Config):
    """The `resources` section of a sweep file: the hardware of stages that ask for no other."""

    workers: PositiveInt = 1
    """The number of data-parallel processes of a `group` stage."""
    cpus: PositiveInt = 1
    """The number of cores, and so of threads, of each worker."""
    gpus: Gpus | None = None
    """Each worker's GPUs, or its share of one. The default is 1 if there is a GPU, or else 0.

    Any other number needs `workers: 1`.
    """
    memory: Memory | None = None
    """The memory that is set aside for each worker, such as `16GB`. It is not a limit."""

    @model_validator(mode="after")
    def _check_gpus(self) -> Self:
        check_gpus(self.gpus or 0, self.workers)
        return self


@dataclass(frozen=True)
class WorkerGroupSpec:
    """The size of one worker group, and the number of groups that can run at once."""

    workers: int
    cpus: int
    gpus: float
    device: str
    """The GPU model, or `"cpu"`. Several models are joined by commas."""
    capacity: int
    """The number of groups that can run at once."""
    memory: int = 0
    """The bytes that are set aside for each worker."""

    def host(self, default: "WorkerGroupSpec", scale: Scale) -> "WorkerGroupSpec":
        """Return the groups that are started for stages of this size, if `default` is the sweep's.

        Each rank of the sweep's own groups can run a stage of one worker, which saves regrouping.
        But a cluster that autoscales would then keep the nodes of the idle ranks.
        """
        is_one_rank = (self.workers, self.cpus, self.gpus, self.memory) == (
            (1, default.cpus, default.gpus, default.memory)
        )
        return default if is_one_rank and scale != "elastic" else self

    @property
    def drivers(self) -> int:
        """The most trials to run at once.

        It exceeds the number of groups, because several trials often wait for the same stage.
        """
        return 2 * self.capacity + 1

    def variables(self) -> dict[str, str]:
        """Return the environment variables that give a worker's libraries its cores and GPUs."""
        threads = {f"{name}_NUM_THREADS": str(self.cpus) for name in ("OMP", "MKL", "OPENBLAS")}
        # DeepSpeed uses any GPU that it can see.
        return threads | ({} if self.gpus else {"CUDA_VISIBLE_DEVICES": ""})

    def numerics(self, on: Placement) -> dict[str, Any]:
        """Return the hardware settings that enter a stage's key.

        The GPU model is left out, because a stage may run on any of a fleet's, and a new one would
        have everything computed again. A result records the model instead.
        """
        is_on_gpu = on != "cpu" and self.gpus
        return self.hardware(on) | {"device": "gpu" if is_on_gpu else "cpu"}

    def hardware(self, on: Placement) -> dict[str, Any]:
        """Return `numerics` with the GPU models, on which timings depend."""
        several = {"gpus": int(self.gpus)} if on != "cpu" and self.gpus > 1 else {}
        return several | {
            "threads": self.cpus,
            "device": "cpu" if on == "cpu" else self.device,
            "workers": self.workers if on == "group" else 1,
        }


@dataclass(frozen=True)
class Machine:
    """The CPUs and GPUs that a command can use."""

    cpus: int
    gpus: tuple[str, ...]
    """The model of each GPU."""
    scale: Scale = "machine"
    cpu_quota: float | None = None
    """How many cores' worth of time the command may use, if a container limits that."""
    memory_bytes: int | None = None
    """The memory that the command may use. On a cluster, it is the head's."""
    capabilities: Mapping[str, float] = field(default_factory=dict, hash=False)
    """The compute capability of each GPU model, as far as it is known."""
    noun: ClassVar[str] = "this machine"
    """What error messages call this hardware."""

    def group_spec(self, resources: Resources) -> WorkerGroupSpec:
        """Return the worker groups that trials with these `resources` get.

        A trial that does not fit raises `InputError`, because Ray would wait for it for ever.
        """
        gpus = float(bool(self.gpus)) if resources.gpus is None else resources.gpus
        memory = bytes_of(resources.memory) if resources.memory else 0
        return self._sized(resources.workers, resources.cpus, gpus, memory, None)

    def stage_spec(
        self, default: WorkerGroupSpec, name: str, on: Placement, needs: Needs
    ) -> WorkerGroupSpec:
        """Return the workers of one stage, in a sweep whose `resources` give `default`.

        If they don't fit, raise `InputError` with `name`, such as `stage train`.
        """
        workers = (needs.workers or default.workers) if on == "group" else 1
        gpus = 0.0 if on == "cpu" else default.gpus if needs.gpus is None else needs.gpus
        if workers > 1 and needs.gpus not in (None, 0, 1):
            cause = "can't share a GPU" if gpus < 1 else "can have at most one GPU each"
            raise InputError(f"{name}: its {workers} workers {cause}. Give it `workers: 1`.")
        gpus = float(bool(gpus) if workers > 1 else gpus)
        memory = bytes_of(needs.memory) if needs.memory else default.memory
        wanted = workers, needs.cpus or default.cpus, gpus, memory
        if wanted == (default.workers, default.cpus, default.gpus, default.memory):
            return default
        return self._sized(*wanted, name)

    def _sized(
        self, workers: int, cpus: int, gpus: float, memory: int, name: str | None
    ) -> WorkerGroupSpec:
        """Return the groups of this size for the stage `name`, or else for the whole sweep."""
        fitting = self.workers_that_fit(cpus, gpus, memory)
        if fitting < workers:
            each = f"{cpus} CPU, {gpus:g} GPU" + (f", {size(memory)}" if memory else "")
            has = self.described() + (f", with {self.described_memory()}" if memory else "")
            names = ["workers", "cpus", *(["memory"] if memory else []), "gpus"]
            *keys, last = (key if name else f"resources.{key}" for key in names)
            listed = f"{', '.join(keys)} or {last}"
            raise InputError(
                f"{name or 'resources: a trial'} needs {workers} × ({each}), but {self.noun} has "
                f"{has}. Lower {f'its {listed}' if name else f'{listed} with --set'}."
            )
        if gpus * workers > 1 and any(" MIG " in model for model in self.gpus):
            key = "workers" if workers > 1 else "gpus"
            fix = f"Give it `{key}: 1`" if name else f"Add --set resources.{key}=1"
            raise InputError(
                f"{name or 'resources'}: NCCL can't connect MIG instances, so each can run only a "
                f"trial of one worker. {fix}, or use whole GPUs."
            )
        device = ", ".join(sorted(self.gpu_models())) if gpus else "cpu"
        capacity = min(fitting // workers, self.max_groups(workers, cpus))
        return WorkerGroupSpec(workers, cpus, gpus, device, capacity, memory)

    def workers_that_fit(self, cpus: int, gpus: float, memory: int = 0) -> int:
        """Return how many workers fit if each needs these cores, share of a GPU and bytes."""
        workers = self.cpus // cpus
        if memory:
            workers = min(workers, (self.memory_bytes or 0) // memory)
        return min(workers, self._gpu_places(gpus)) if gpus else workers

    def _gpu_places(self, gpus: float) -> int:
        return len(self.gpus) * int(1 / gpus + 1e-9) if gpus < 1 else len(self.gpus) // int(gpus)

    def max_groups(self, workers: int, cpus: int) -> int:
        """Return how many worker groups the CPU quota and the memory suffice for, at least 1."""
        limits = [(self.cpu_quota or self.cpus) // (workers * cpus)]
        if self.memory_bytes:
            local_workers = workers if self.scale == "machine" else 0
            needed = BYTES_PER_GROUP + local_workers * BYTES_PER_PROCESS
            limits.append(self.memory_bytes // needed)
        return max(int(min(limits)), 1)

    def max_groups_in_all(self, default: WorkerGroupSpec) -> float:
        """Return how many groups of all sizes together fit in memory, beside the drivers."""
        if not self.memory_bytes:
            return math.inf
        processes = self.memory_bytes // BYTES_PER_PROCESS - default.drivers
        local_workers = default.workers if self.scale == "machine" else 0
        return max(processes // (1 + local_workers), default.capacity)

    def gpu_models(self) -> set[str]:
        """Return the distinct GPU models."""
        return set(self.gpus)

    def described_memory(self) -> str:
        """Describe the most memory that one worker could have."""
        return f"{size(self.memory_bytes or 0)} of memory"

    def described(self) -> str:
        """Describe the hardware, as in `8 CPU and 1 GPU`."""
        quota = f" (with a quota of {self.cpu_quota:g})" if self.cpu_quota else ""
        return f"{self.cpus} CPU{quota} and {len(self.gpus)} GPU"
