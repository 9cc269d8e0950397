"""Warm Ray Train worker groups. The sweep owns them, and each serves stage after stage.

The launcher and each group's controller import this, so it leaves torch to the workers.
"""

from pathlib import Path
from typing import Any

import ray
import ray.train
from ray.train.backend import BackendConfig
from ray.train.v2._internal.execution.scaling_policy import FixedScalingPolicy
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from trialtree.execution.context import SweepContext
from trialtree.execution.ray import preflight
from trialtree.execution.ray.backend_local import OneMachine
from trialtree.execution.ray.bootstrap import join
from trialtree.execution.ray.worker import serve


def run_group(job: SweepContext, hub: Any, launcher: Any, scratch: Path, name: str) -> None:
    """Return when the group has been idle for a while, and raise if it dies."""
    slot = job.slot
    Trainer(
        _work,
        train_loop_config={"job": job, "hub": hub, "launcher": launcher, "group": name},
        backend_config=_backend(job, scratch / f"{name}.rendezvous"),
        scaling_config=ray.train.ScalingConfig(
            num_workers=slot.workers,
            use_gpu=bool(slot.gpus),
            resources_per_worker={"CPU": slot.cpus, "GPU": slot.gpus},
        ),
        run_config=ray.train.RunConfig(name=name, storage_path=str(scratch / "train")),
    ).fit()


def _backend(job: SweepContext, meeting: Path) -> BackendConfig:
    backend = "nccl" if job.slot.gpus else "gloo"
    if job.scale == "machine":
        return OneMachine(backend, meeting.as_uri())
    from trialtree.execution.ray.backend_cluster import ManyMachines

    return ManyMachines(backend)


def _work(config: dict[str, Any]) -> None:
    job = config["job"]
    if job.scale != "machine":
        join(job, config["hub"])
        fault = preflight.fault(job)
        ray.get(config["launcher"].arrive.remote(config["group"], fault))
        if fault:
            return
    serve(config)


class Trainer(DataParallelTrainer):
    """`TorchTrainer` adds only a default backend to this base, and an import of torch."""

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
