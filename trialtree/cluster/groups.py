"""Warm Ray Train worker groups. The sweep owns them, and each serves stage after stage."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
import ray.train
import torch.distributed
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer, get_device

from trialtree.cluster.workers import serve
from trialtree.job import Job


def run_group(job: Job, hub: Any, scratch: Path, name: str) -> None:
    """Return when the group has been idle for a while, and raise if it dies."""
    slot, meeting = job.slot, scratch / f"{name}.rendezvous"
    _Trainer(
        serve,
        train_loop_config={"job": job, "hub": hub, "group": name},
        torch_config=_OneMachine(
            backend="nccl" if slot.gpus else "gloo", init_method=meeting.as_uri()
        ),
        scaling_config=ray.train.ScalingConfig(
            num_workers=slot.workers,
            use_gpu=bool(slot.gpus),
            resources_per_worker={"CPU": slot.cpus, "GPU": slot.gpus},
        ),
        run_config=ray.train.RunConfig(name=name, storage_path=str(scratch / "train")),
    ).fit()


class _Trainer(TorchTrainer):
    def _create_default_callbacks(self) -> list[Any]:
        # The cleaner needs the dashboard, which a private Ray doesn't run, and every second it
        # would search the machine for one. Here nothing outlives the command anyway.
        callbacks = super()._create_default_callbacks()
        return [c for c in callbacks if type(c).__name__ != "PlacementGroupCleanerCallback"]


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


def _join(backend: str, meeting: str) -> None:
    context = ray.train.get_context()
    rank, size = context.get_world_rank(), context.get_world_size()
    # DeepSpeed takes LOCAL_RANK for the index of its GPU.
    local = get_device().index if backend == "nccl" else rank
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(size), LOCAL_RANK=str(local))
    torch.distributed.init_process_group(backend, init_method=meeting, rank=rank, world_size=size)
