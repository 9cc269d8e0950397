"""How a group's ranks meet on a cluster."""

import os
from dataclasses import dataclass
from typing import Any

import psutil
import ray
from ray.train.backend import Backend
from ray.train.torch import TorchConfig
from ray.train.torch.config import _TorchBackend


class _NetworkBackend(_TorchBackend):
    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        worker_group.execute(_use_rays_interface)
        super().on_start(worker_group, backend_config)


@dataclass
class ManyMachines(TorchConfig):
    @property
    def backend_cls(self) -> type[Backend]:
        return _NetworkBackend


def _use_rays_interface() -> None:
    """Gloo goes by the host's name, which Debian and Ubuntu resolve to loopback."""
    ours = ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if any(address.address == ours for address in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
