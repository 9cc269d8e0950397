"""The Ray Train backends of worker groups on one machine, and of those that run steps.

Only workers with a process group import torch.
"""

import operator
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ray.train
from ray.train.backend import Backend, BackendConfig


class _Backend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        for function in backend_config.on_start:
            worker_group.execute(operator.call, function)  # Ray wants a function with a name.


@dataclass
class Plain(BackendConfig):
    """The backend config for a worker group that needs nothing of Ray's torch backend."""

    on_start: tuple[Callable[[], None], ...]
    """What the workers run first. All have returned from one function before the next starts."""

    @property
    def backend_cls(self) -> type[Backend]:
        """The backend class that Ray Train instantiates."""
        return _Backend


def init_process_group(backend: str, file_uri: str) -> None:
    """Connect the ranks through a file, because Ray's backend listens on every interface."""
    import torch.distributed

    context = ray.train.get_context()
    rank, size = context.get_world_rank(), context.get_world_size()
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(size), LOCAL_RANK=str(rank))
    torch.distributed.init_process_group(backend, init_method=file_uri, rank=rank, world_size=size)
