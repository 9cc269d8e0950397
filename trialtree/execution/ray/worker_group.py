"""Warm Ray Train worker groups, which belong to the sweep and each run many stages.

The launcher and each group's controller import this module, so it must not import torch.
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


def run_group(
    sweep_context: SweepContext, stage_queue: Any, launcher: Any, scratch: Path, name: str
) -> None:
    """Run a worker group until it has been idle for a while. Raise if it dies."""
    group_spec = sweep_context.group_spec
    Trainer(
        _work,
        train_loop_config={
            "sweep_context": sweep_context,
            "stage_queue": stage_queue,
            "launcher": launcher,
            "group": name,
        },
        backend_config=_backend(sweep_context, scratch / f"{name}.rendezvous"),
        scaling_config=ray.train.ScalingConfig(
            num_workers=group_spec.workers,
            use_gpu=bool(group_spec.gpus),
            resources_per_worker={"CPU": group_spec.cpus, "GPU": group_spec.gpus},
        ),
        run_config=ray.train.RunConfig(name=name, storage_path=str(scratch / "train")),
    ).fit()


def _backend(sweep_context: SweepContext, rendezvous: Path) -> BackendConfig:
    backend = "nccl" if sweep_context.group_spec.gpus else "gloo"
    if sweep_context.scale == "machine":
        return OneMachine(backend, rendezvous.as_uri())
    from trialtree.execution.ray.backend_cluster import ManyMachines

    return ManyMachines(backend)


def _work(config: dict[str, Any]) -> None:
    """Run one worker. On a cluster, first check the node and report the result to the launcher."""
    sweep_context = config["sweep_context"]
    if sweep_context.scale != "machine":
        join(sweep_context, config["stage_queue"])
        problem = preflight.find_problem(sweep_context)
        ray.get(config["launcher"].register.remote(config["group"], problem))
        if problem:
            return
    serve(config)


class Trainer(DataParallelTrainer):
    """The base class of `TorchTrainer`, without the Ray Train services that a sweep doesn't need.

    `TorchTrainer` itself adds only a default backend and an import of torch.
    """

    def _create_default_callbacks(self) -> list[Any]:
        # The cleaner needs the dashboard, which a private Ray doesn't run, and would search the
        # machine for one every second. No placement group outlives the command anyway.
        # Data comes from the store, so Ray Data's process would only slow a group's start.
        unneeded = ("PlacementGroupCleanerCallback", "DatasetsCallback")
        return [c for c in super()._create_default_callbacks() if type(c).__name__ not in unneeded]

    def _initialize_and_run_controller(self, **parts: Any) -> Any:
        parts["scaling_policy"] = _NoReservation(self.scaling_config)
        return super()._initialize_and_run_controller(**parts)


class _NoReservation(FixedScalingPolicy):
    """A scaling policy that reserves no resources with the autoscaler.

    The autoscaler already sees the group's placement group, which ends with the sweep. Ray Train's
    additional reservation would keep the nodes for three more minutes.
    """

    def after_controller_start(self, train_run_context: Any) -> None:
        pass

    def _maybe_send_resource_request(self) -> None:
        pass
