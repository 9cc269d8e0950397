"""The Ray Train backend that sets up a worker group's torch process group on a cluster."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

from ray.train.backend import Backend
from ray.train.torch import TorchConfig

from trialtree.environment import torch_build

_TorchBackend: Any = TorchConfig().backend_cls


class _NetworkBackend(_TorchBackend):
    """Ray's torch backend, with Gloo and NCCL bound to the network interface that Ray uses."""

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        worker_group.execute(backend_config.on_arrival)
        if backend_config.backend == "nccl":
            worker_group.execute(torch_build.check)
        super().on_start(worker_group, backend_config)


@dataclass
class ManyMachines(TorchConfig):
    """The backend config for a worker group that may span several nodes."""

    on_arrival: Callable[[], None] = field(kw_only=True)
    """What each worker runs first."""

    @property
    def backend_cls(self) -> type[Backend]:
        """The backend class that Ray Train instantiates."""
        return _NetworkBackend

    @property
    def train_func_context(self) -> Any:
        """Nothing. Ray's would select the GPU, and so make a CUDA context in every worker."""
        return nullcontext
