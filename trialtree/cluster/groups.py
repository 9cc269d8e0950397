"""Warm Ray Train worker groups. The sweep owns them, and each serves stage after stage."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import ray
import ray.train
import torch.distributed
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.train.torch.config import _TorchBackend
from ray.train.v2._internal.execution.scaling_policy import FixedScalingPolicy

from trialtree.cluster import reach
from trialtree.cluster.joining import join
from trialtree.cluster.workers import serve
from trialtree.job import Job


def run_group(job: Job, hub: Any, launcher: Any, scratch: Path, name: str) -> None:
    """Return when the group has been idle for a while, and raise if it dies."""
    slot, meeting = job.slot, scratch / f"{name}.rendezvous"
    backend = "nccl" if slot.gpus else "gloo"
    _Trainer(
        _work,
        train_loop_config={"job": job, "hub": hub, "launcher": launcher, "group": name},
        torch_config=_OneMachine(backend=backend, init_method=meeting.as_uri())
        if job.scale == "machine"
        else _ManyMachines(backend=backend),
        scaling_config=ray.train.ScalingConfig(
            num_workers=slot.workers,
            use_gpu=bool(slot.gpus),
            resources_per_worker={"CPU": slot.cpus, "GPU": slot.gpus},
        ),
        run_config=ray.train.RunConfig(name=name, storage_path=str(scratch / "train")),
    ).fit()


def _work(config: dict[str, Any]) -> None:
    job = config["job"]
    if job.scale != "machine":
        join(job, config["hub"])
        fault = reach.fault(job)
        ray.get(config["launcher"].arrive.remote(config["group"], fault))
        if fault:
            return
    serve(config)


class _Trainer(TorchTrainer):
    def _create_default_callbacks(self) -> list[Any]:
        # The cleaner needs the dashboard, which a private Ray doesn't run, and every second it
        # would search the machine for one. Here nothing outlives the command anyway.
        # Data comes from the store, so Ray Data's process would only slow a group's start.
        idle = ("PlacementGroupCleanerCallback", "DatasetsCallback")
        return [c for c in super()._create_default_callbacks() if type(c).__name__ not in idle]

    def _initialize_and_run_controller(self, **parts: Any) -> Any:
        parts["scaling_policy"] = _NoReservation(self.scaling_config)
        return super()._initialize_and_run_controller(**parts)


class _NoReservation(FixedScalingPolicy):
    """The autoscaler sees the group's placement group, which ends with the sweep.

    Ray Train's reservation on top of that would hold on to nodes for three minutes more.
    """

    def after_controller_start(self, train_run_context: Any) -> None:
        pass

    def _maybe_send_resource_request(self) -> None:
        pass


class _FileBackend(Backend):
    """Joins the ranks through a file. Ray's own way listens on every network interface."""

    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        worker_group.execute(_join, backend_config.backend, backend_config.init_method)


@dataclass
class _OneMachine(TorchConfig):
    @property
    def backend_cls(self) -> type[Backend]:
        return _FileBackend


class _NetworkBackend(_TorchBackend):
    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        worker_group.execute(_use_rays_interface)
        super().on_start(worker_group, backend_config)
        worker_group.execute(_name_gpu, backend_config.backend)


@dataclass
class _ManyMachines(TorchConfig):
    @property
    def backend_cls(self) -> type[Backend]:
        return _NetworkBackend


def _join(backend: str, meeting: str) -> None:
    context = ray.train.get_context()
    rank, size = context.get_world_rank(), context.get_world_size()
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(size), LOCAL_RANK=str(rank))
    _name_gpu(backend)
    torch.distributed.init_process_group(backend, init_method=meeting, rank=rank, world_size=size)


def _name_gpu(backend: str) -> None:
    """DeepSpeed takes LOCAL_RANK for the index of its GPU."""
    if backend == "nccl":
        os.environ["LOCAL_RANK"] = str(get_device().index)


def _use_rays_interface() -> None:
    """Gloo goes by the host's name, which Debian and Ubuntu resolve to loopback."""
    ours = ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if any(address.address == ours for address in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
