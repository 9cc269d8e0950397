"""The workers that run one step together, each with a process of the step's program."""

import os
import socket
from typing import Any, TypeVar

from trialtree.environment.ports import free_port
from trialtree.execution import devices, peers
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
ALONE = dict.fromkeys(("RANK", "LOCAL_RANK", "GROUP_RANK"), "0") | {"MASTER_ADDR": "127.0.0.1"}
ALONE |= dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE", "GROUP_WORLD_SIZE"), "1")
"""What a launcher gives its only process, and so what a `distributed` step of one worker gets."""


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
        return peers.gathered(value, self.size)

    def variables(self) -> dict[str, str]:
        """Return the variables for the GPUs, a free port and, with several workers, torchrun's."""
        own = devices.ids(self._context.device, self._context.sweep_context.group_spec.gpus)
        gpus, port = self.gathered(own), self.gathered(free_port())[0]
        # It is empty for a step without GPUs, which may be the guest of a worker that has one.
        visible = ",".join(gpu for rank in self.neighbours for gpu in gpus[rank])
        variables: dict[str, Any] = {"CUDA_VISIBLE_DEVICES": visible, "MASTER_PORT": port}
        variables["PET_MASTER_PORT"] = port  # The default of a torchrun that the program starts.
        if self.size > 1:
            hosts = list(dict.fromkeys(self._hosts))
            variables |= {
                "RANK": self.rank,
                "WORLD_SIZE": self.size,
                "LOCAL_RANK": self.neighbours.index(self.rank),
                "LOCAL_WORLD_SIZE": len(self.neighbours),
                "GROUP_RANK": hosts.index(self._hosts[self.rank]),
                "GROUP_WORLD_SIZE": len(hosts),
                "MASTER_ADDR": os.environ["MASTER_ADDR"] if hosts[1:] else "127.0.0.1",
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
