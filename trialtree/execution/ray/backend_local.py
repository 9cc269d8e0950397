"""How a group's ranks meet on one machine. Only the workers import torch."""

import os
from dataclasses import dataclass
from typing import Any

import ray.train
from ray.train.backend import Backend, BackendConfig


class _FileBackend(Backend):
    """Joins the ranks through a file. Ray's own way listens on every network interface."""

    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        worker_group.execute(_join, backend_config.backend, backend_config.init_method)


@dataclass
class OneMachine(BackendConfig):
    backend: str
    init_method: str

    @property
    def backend_cls(self) -> type[Backend]:
        return _FileBackend


def _join(backend: str, meeting: str) -> None:
    import torch.distributed

    context = ray.train.get_context()
    rank, size = context.get_world_rank(), context.get_world_size()
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(size), LOCAL_RANK=str(rank))
    torch.distributed.init_process_group(backend, init_method=meeting, rank=rank, world_size=size)
