"""The file that describes a SLURM job. Its keys are those of submitit."""

import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from trialtree.core.config import Config
from trialtree.core.validation import checked
from trialtree.environment.machine import Machine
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
    *("output", "error", "open-mode", "chdir", "export", "array", "wrap", "wait", "clusters"),
    *("ntasks", "ntasks-per-node"),
)
"""The options of sbatch that trialtree sets, or with which it could not follow the job."""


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
        for key in self.additional_parameters:
            if (option := key.replace("_", "-")) in _USE_INSTEAD:
                raise ValueError(
                    f"additional_parameters.{key}: use the key {_USE_INSTEAD[option]}"
                )
            if option in _RESERVED or not re.fullmatch(r"[a-z][a-z-]+", option):
                raise ValueError(f"additional_parameters.{key} can't be set. Remove it")
        return self

    def options(self) -> list[str]:
        """Return the options of sbatch that ask for these resources."""
        values: dict[str, Any] = {key: getattr(self, key) for key in _PASSED_ON}
        values |= {
            "gpus_per_node": None if self.gpus_per_node == "0" else self.gpus_per_node,
            "mem": self.mem_gb and f"{round(self.mem_gb * 1024)}M",
            "time": self.timeout_min,
            "signal": f"B:USR2@{self.signal_delay_s}",
            "ntasks_per_node": 1,
            "requeue": True,
        }
        return [
            f"--{key.replace('_', '-')}" + ("" if value is True else f"={value}")
            for key, value in (values | self.additional_parameters).items()
            if value is not None and value is not False
        ]

    def hardware(self) -> Machine:
        """Return the hardware that the job asks for. Its GPU model is not known before it runs."""
        counts = [self.gpus_per_node.rpartition(":")[2]] if self.gpus_per_node else []
        for kind, *rest in (entry.split(":") for entry in (self.gres or "").split(",")):
            if kind == "gpu":
                counts.append(rest[-1] if rest and rest[-1].isdecimal() else "1")
        memory = int(self.mem_gb * 2**30) if self.mem_gb else sys.maxsize  # The job checks it.
        node = Machine(self.cpus_per_task, ("GPU",) * sum(map(int, counts)), memory_bytes=memory)
        nodes = [NodeType("node", node, self.nodes)]
        return Allocation.of(nodes, scale="fixed", memory_bytes=memory)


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
    return checked(SlurmFile, {k: v for k, v in values.items() if v is not None}, str(file))
