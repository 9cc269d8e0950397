"""The workers that run one step together, each with a process of the step's program."""

import os
import socket
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

from trialtree.environment.ports import free_port
from trialtree.execution.stage_context import StageContext
from trialtree.values import codec
from trialtree.values.blob import Blob

T = TypeVar("T")

LAUNCHER_VARIABLES = (
    *("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "NODE_RANK", "GROUP_RANK"),
    *("MASTER_ADDR", "MASTER_PORT", "ACCELERATE_TORCH_DEVICE"),
    *("SLURM_NTASKS", "SLURM_NTASKS_PER_NODE", "SLURM_PROCID", "SLURM_LOCALID"),
    *("PMI_RANK", "PMI_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
)
"""A worker's own variables, which would make a lone script believe that it was launched."""


class Team:
    """This worker's place among those of a step. All of them must make the same calls."""

    def __init__(self, context: StageContext) -> None:
        self._context, self.rank, self.size = context, context.rank, context.ranks
        self._hosts = self.gathered(socket.gethostname())
        self.neighbours = [r for r, h in enumerate(self._hosts) if h == self._hosts[self.rank]]
        """The ranks on this machine."""
        self.leads = self.rank == self.neighbours[0]
        """Whether this rank looks after its machine's folders."""

    def gathered(self, value: T) -> list[T]:
        """Return the value of every rank."""
        values = [value] * self.size
        if self.size > 1:
            import torch.distributed

            torch.distributed.all_gather_object(values, value, _group())
        return values

    def variables(self) -> dict[str, str]:
        """Return the variables that select the GPUs and, for several workers, torchrun's."""
        gpus = self.gathered(self._gpu())
        variables: dict[str, Any] = {}
        if gpus[self.rank]:
            variables["CUDA_VISIBLE_DEVICES"] = ",".join(gpus[rank] for rank in self.neighbours)
        else:
            variables["CUDA_VISIBLE_DEVICES"] = ""  # It may be a guest of a worker that has a GPU.
        if self.size > 1:
            hosts = list(dict.fromkeys(self._hosts))
            address = os.environ.get("MASTER_ADDR", hosts[0]) if hosts[1:] else "127.0.0.1"
            variables |= {
                "RANK": self.rank,
                "WORLD_SIZE": self.size,
                "LOCAL_RANK": self.neighbours.index(self.rank),
                "LOCAL_WORLD_SIZE": len(self.neighbours),
                "GROUP_RANK": hosts.index(self._hosts[self.rank]),
                "GROUP_WORLD_SIZE": len(hosts),
                "MASTER_ADDR": address,
                "MASTER_PORT": self.gathered(free_port())[0],
                "TORCHELASTIC_RUN_ID": self._context.key,
            }
        return {name: str(value) for name, value in variables.items()}

    def collected(self, value: T, kind: type[T]) -> list[T]:
        """Return the values of the other machines to rank 0, by way of the store."""
        store, blobs = self._context.sweep_context.store, dict[str, Blob[Any]]()
        encoded = codec.encode(value, blobs) if self.leads and self.rank else None
        store.put_blobs(blobs.values())
        others = filter(None, self.gathered(encoded))
        return [] if self.rank else [codec.decode(other, kind, store.blob) for other in others]

    def _gpu(self) -> str:
        """Return the id of this worker's GPU, as `CUDA_VISIBLE_DEVICES` spells it, or ""."""
        index, visible = self._context.device.partition(":")[2], os.getenv("CUDA_VISIBLE_DEVICES")
        return visible.split(",")[int(index)] if index and visible else index


@cache
def _group() -> Any:
    """Return a process group that leaves the GPUs to the program, and waits for long copies."""
    import torch.distributed

    return torch.distributed.new_group(backend="gloo", timeout=timedelta(days=1))
