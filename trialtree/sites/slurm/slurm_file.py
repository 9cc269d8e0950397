"""The file that describes a SLURM job. Its keys are those of submitit."""

import math
import os
import re
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from trialtree.core.config import Config
from trialtree.core.validation import checked
from trialtree.environment.machine import BYTES_PER_GROUP, RESERVED_BYTES, Machine, usable_on_head
from trialtree.environment.nodes import NodeType
from trialtree.errors import InputError
from trialtree.sites.slurm import client
from trialtree.sites.slurm.allocation import Allocation
from trialtree.sweep_file import strict_yaml

_PASSED_ON = (
    *("partition", "account", "qos", "constraint", "exclude", "nodelist", "comment"),
    *("mail_user", "mail_type", "exclusive", "nodes", "gpus_per_node", "gres", "cpus_per_task"),
    *("mem_per_cpu", "mem_per_gpu"),
)
"""The keys that are also options of sbatch."""
_USE_INSTEAD = {
    "time": "timeout_min",
    "mem": "mem_gb",
    "job-name": "name",
    "signal": "signal_delay_s",
    "gpus": "gpus_per_node",
    "gpus-per-task": "gpus_per_node",
    "cpus-per-gpu": "cpus_per_task",
} | {key.replace("_", "-"): key for key in _PASSED_ON}
_RESERVED = (
    *("output", "error", "open-mode", "chdir", "export", "array", "wrap", "wait"),
    *("ntasks", "ntasks-per-node"),
)
"""The options of sbatch that trialtree sets, or with which it could not follow the job."""
_HYPHENATED = """
    acctg-freq cluster-constraint container-id core-spec cores-per-socket cpu-freq delay-boot
    export-file extra-node-info get-user-env gpu-bind gpu-freq gpus-per-socket gres-flags
    ignore-pbs kill-on-invalid-dep mcs-label mem-bind no-kill no-requeue ntasks-per-core
    ntasks-per-gpu ntasks-per-socket oom-kill-step resv-ports sockets-per-node spread-job
    thread-spec threads-per-core time-min tres-bind tres-per-task use-min-nodes wait-all-nodes
"""
"""sbatch's own options, which submitit lets one spell with underscores. A site's go as written."""
_OF_WORKERS = (
    *("max_jobs", "coordinator", "gpus_per_node", "gres", "constraint", "nodelist", "exclusive"),
    *("mem_gb", "mem_per_cpu", "mem_per_gpu"),
)
"""The keys that the coordinating job does not take over."""
_OF_THE_FIRST_JOB = ("mail-user", "mail-type", "dependency", "begin", "hold", "requeue")
"""The options that the jobs which it submits do not get."""


class SlurmFile(Config):
    """What to ask SLURM for. docs/slurm.md describes each key."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: Annotated[str, Field(pattern=r"^[\w.-]+$")] | None = None
    partition: str | None = None
    account: str | None = None
    qos: str | None = None
    constraint: str | None = None
    exclude: str | None = None
    nodelist: str | None = None
    comment: str | None = None
    mail_user: str | None = None
    mail_type: str | None = None
    exclusive: bool = False
    max_jobs: PositiveInt | None = None
    coordinator: dict[str, Any] = Field(default_factory=dict)
    nodes: PositiveInt = 1
    gpus_per_node: Annotated[str, Field(pattern=r"^([\w.-]+:)?\d+$")] | None = None
    gres: str | None = None
    cpus_per_task: PositiveInt = 1
    mem_gb: PositiveFloat | None = None
    mem_per_cpu: str | None = None
    mem_per_gpu: str | None = None
    timeout_min: PositiveInt = 60
    signal_delay_s: Annotated[int, Field(ge=30, le=65535)] = client.SIGNAL_DELAY_SECONDS
    max_num_timeout: NonNegativeInt = client.MAX_TIMEOUTS
    setup: tuple[str, ...] = ()
    additional_parameters: dict[str, bool | str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check(self) -> Self:
        # SLURM may send its warning a minute early.
        if self.timeout_min * 60 <= self.signal_delay_s + 60:
            raise ValueError(
                f"timeout_min is {self.timeout_min}, which leaves no time to work, because the "
                f"job stops up to {self.signal_delay_s + 60} s before its limit"
            )
        if self.max_jobs and self.nodes > 1:
            raise ValueError("nodes must be 1 with max_jobs. For more nodes, raise max_jobs")
        if self.coordinator and not self.max_jobs:
            raise ValueError("coordinator needs max_jobs. Remove the one, or set the other")
        if own := self.coordinator.keys() & {"max_jobs", "coordinator", "nodes", "name"}:
            raise ValueError(f"coordinator.{min(own)} can't be set. Remove it")
        for key in self.additional_parameters:
            if (option := key.replace("_", "-")) in _USE_INSTEAD:
                raise ValueError(
                    f"additional_parameters.{key}: use the key {_USE_INSTEAD[option]}"
                )
            if option in _RESERVED or not re.fullmatch(r"[a-zA-Z][\w-]+", option):
                raise ValueError(f"additional_parameters.{key} can't be set. Remove it")
        return self

    def first_job(self, source: str = "coordinator") -> "SlurmFile":
        """Return the job that runs the command. With `max_jobs`, it is small and has no GPU."""
        if not self.max_jobs:
            return self
        given = {key: value for key, value in self.coordinator.items() if value is not None}
        sizes: dict[str, Any] = {"cpus_per_task": 2}
        if not given.keys() & {"mem_per_cpu", "mem_per_gpu"}:
            groups = self.max_jobs * (len(self.node().gpus) or self.cpus_per_task)
            sizes["mem_gb"] = math.ceil((RESERVED_BYTES + groups * BYTES_PER_GROUP) / 2**30)
        values = self.model_dump(exclude=set(_OF_WORKERS)) | sizes | given
        return checked(SlurmFile, values, source)

    def cleaning(self) -> "SlurmFile":
        """Return the job that cancels the worker jobs if the coordinating one has died."""
        first = self.first_job()
        others = {k: v for k, v in first.additional_parameters.items() if _option(k) != "time-min"}
        sizes = {"cpus_per_task": 1, "mem_gb": first.mem_gb and 0.25, "timeout_min": 5}
        return first.model_copy(update=sizes | {"additional_parameters": others})

    @property
    def clusters(self) -> str:
        """The clusters that may run the job, if the file names any."""
        return str(self.additional_parameters.get("clusters") or "")

    def options(self, *, is_helper: bool = False) -> list[str]:
        """Return the options of sbatch for these resources. A helper is submitted by a job."""
        values: dict[str, Any] = {key.replace("_", "-"): getattr(self, key) for key in _PASSED_ON}
        values |= {
            "gpus-per-node": None if self.gpus_per_node == "0" else self.gpus_per_node,
            "mem": self.mem_gb and f"{round(self.mem_gb * 1024)}M",
            "time": self.timeout_min,
            "signal": f"B:USR2@{self.signal_delay_s}",
            "ntasks-per-node": 1,
            "requeue": True,
        }
        values |= {_option(key): value for key, value in self.additional_parameters.items()}
        values["clusters"] = None  # Every command needs them, so they go in a variable.
        if is_helper:
            values |= dict.fromkeys(_OF_THE_FIRST_JOB) | {"no-requeue": True}
        return [
            f"--{key}" + ("" if value is True else f"={value}")
            for key, value in values.items()
            if value is not None and value is not False
        ]

    def script(self, *lines: str) -> bytes:
        """Return a job's script, which runs `setup` and then these lines."""
        start = [
            "#!/bin/bash",
            "trap '' USR2",  # A warning must not end the job before trialtree can handle it.
            "trap 'exit $?' ERR",
            f"export {client.DELAY_VARIABLE}={self.signal_delay_s}",
            f"export {client.TIMEOUTS_VARIABLE}={self.max_num_timeout}",
        ]
        return os.fsencode("\n".join([*start, *self.setup, *lines]) + "\n")

    def node(self) -> Machine:
        """Return what the job asks of each node. A GPU's model is SLURM's type for it, if any."""
        gpus: tuple[str, ...] = ()
        for entry in f"gpu:{self.gpus_per_node or 0},{self.gres or ''}".split(","):
            kind, *rest = entry.split(":")
            count = int(rest.pop()) if rest and rest[-1].isdecimal() else 1
            model = rest[0].replace("_", " ").upper() if rest else "GPU"
            gpus += (model,) * count if kind == "gpu" else ()
        memory = int((self.mem_gb or 0) * 2**30)
        memory = memory or _bytes(self.mem_per_cpu) * self.cpus_per_task
        memory = memory or _bytes(self.mem_per_gpu) * len(gpus)
        return Machine(self.cpus_per_task, gpus, memory_bytes=memory)

    def hardware(self) -> Machine:
        """Return the hardware of the job, or that of all the worker jobs that there may be."""
        node = self.node()
        memory = self.first_job().node().memory_bytes or sys.maxsize  # The job checks it.
        if self.max_jobs:
            jobs = [NodeType("worker job", node, self.max_jobs)]
            return Allocation.of(jobs, scale="elastic", memory_bytes=usable_on_head(memory))
        nodes = [NodeType("node", replace(node, memory_bytes=memory), self.nodes)]
        return Allocation.of(nodes, scale="fixed", memory_bytes=memory)


def _option(key: str) -> str:
    return option if (option := key.replace("_", "-")) in _HYPHENATED.split() else key


def _bytes(amount: str | None) -> int:
    """Return the bytes in one of sbatch's amounts, which it checks itself."""
    found = re.match(r"(\d+)([KMGT]?)", (amount or "").upper())
    return int(found[1]) << 10 * (1 + "KMGT".index(found[2] or "M")) if found else 0


def read(file: Path) -> SlurmFile | None:
    """Return the file's contents, or None if it is not about SLURM, as `ray up`'s configs aren't.

    As in submitit's `AutoExecutor`, a key may start with `slurm_`.
    """
    data = None
    with suppress(OSError, InputError):  # The reader of `ray up`'s configs reports these.
        data = strict_yaml.parse(file.expanduser().read_bytes(), str(file))
    if not isinstance(data, dict) or "provider" in data:
        return None
    values = {str(key).removeprefix("slurm_"): value for key, value in data.items()}
    if not values.keys() & SlurmFile.model_fields.keys() - {"name"}:
        return None
    if len(values) < len(data):
        raise InputError(f"{file} has a key both with and without `slurm_`. Keep one.")
    config = checked(SlurmFile, {k: v for k, v in values.items() if v is not None}, str(file))
    config.first_job(f"{file}: coordinator")
    return config
