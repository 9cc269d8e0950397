"""Warm Ray Train worker groups. The sweep owns them, and each serves stage after stage."""

import os
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
import ray.train
import torch.distributed
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer, get_device

from trialtree.cluster.hub import PRUNED
from trialtree.errors import Pruned
from trialtree.execution import run_stage
from trialtree.job import Job


def run_group(job: Job, hub: Any, scratch: Path, name: str) -> None:
    """Return when the group has been idle for a while, and raise if it dies."""
    slot, meeting = job.slot, scratch / f"{name}.rendezvous"
    _Trainer(
        _serve,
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


def _serve(config: dict[str, Any]) -> None:
    job, hub, group = config["job"], config["hub"], config["group"]
    job.enter()
    rank = ray.train.get_context().get_world_rank()
    device = str(get_device()) if job.slot.gpus else "cpu"

    def wanted() -> bool:
        return rank > 0 or bool(ray.get(hub.wanted.remote(request.key)))

    while request := ray.get(hub.take.remote(group, rank)):
        together = request.on == "group" and job.slot.workers > 1
        try:
            seconds = run_stage(
                job, request, hub.emit.remote, device=device, leads=rank == 0, wanted=wanted
            )
        except Pruned:
            ray.get(hub.finish.remote(group, request.key, None, PRUNED))
            if together:  # The other ranks wait in a collective.
                raise RuntimeError("The group ends, as no trial needs its stage.") from None
        except Exception:
            ray.get(hub.finish.remote(group, request.key, None, traceback.format_exc()))
            if job.slot.gpus or together:
                raise  # The other ranks may be stuck in a collective, or the GPU in a bad state.
        else:
            if rank == 0:
                ray.get(hub.finish.remote(group, request.key, seconds, None))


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
