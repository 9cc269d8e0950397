"""Warm Ray Train worker groups, which belong to the sweep and each run many stages.

The launcher and each group's controller import this module, so it must not import torch.
"""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import psutil
import ray
import ray.train
from ray.train.backend import BackendConfig
from ray.train.collective import broadcast_from_rank_zero

from trialtree.environment import torch_build
from trialtree.environment.machine import WorkerGroupSpec
from trialtree.execution import peers
from trialtree.execution.context import SweepContext
from trialtree.execution.ray import internals, preflight
from trialtree.execution.ray.backend_local import Plain, init_process_group
from trialtree.execution.ray.bootstrap import join
from trialtree.execution.ray.room import resources_of
from trialtree.execution.ray.worker import arrive, runtime_env, serve


def run_group(
    sweep_context: SweepContext,
    stage_queue: Any,
    scratch: Path,
    name: str,
    shape: WorkerGroupSpec,
    avoid: frozenset[str],
) -> None:
    """Run a worker group, outside the places in `avoid`, until it is idle. Raise if it dies."""
    own = replace(sweep_context, group_spec=shape)
    nodes = ",".join(sorted(avoid)) if own.scale != "machine" else ""

    def on_arrival() -> None:
        arrive(own, stage_queue, name, ray.train.get_context().get_world_rank())
        if own.scale != "machine":
            use_rays_interface()

    def on_controller() -> None:
        controller = ray.get_runtime_context().current_actor
        stage_queue.requested.remote(name, partial(internals.end_controller, controller))

    trainer = internals.lean_trainer()(
        _work,
        train_loop_config={"sweep_context": own, "stage_queue": stage_queue, "group": name},
        backend_config=_backend(own, scratch / f"{name}.rendezvous", on_arrival),
        scaling_config=ray.train.ScalingConfig(
            num_workers=shape.workers,
            use_gpu=bool(shape.gpus),
            resources_per_worker=resources_of(shape),
            label_selector={"ray.io/node-id": f"!in({nodes})"} if nodes else None,
        ),
        run_config=ray.train.RunConfig(
            name=name,
            storage_path=str(scratch / "train"),
            worker_runtime_env=runtime_env(sweep_context, shape),
            # If Ray Train restarted a group itself, nobody would queue its stage again or count
            # its failed starts.
            failure_config=ray.train.FailureConfig(
                controller_failure_limit=0, max_preemption_failures=0
            ),
        ),
    )
    trainer.on_controller = on_controller if own.scale == "elastic" else None
    trainer.fit()


def _backend(
    sweep_context: SweepContext, rendezvous: Path, on_arrival: Callable[[], None]
) -> BackendConfig:
    if not torch_build.IS_INSTALLED:
        return Plain((on_arrival,))
    if sweep_context.project.runs_steps:  # Their programs form process groups of their own.
        checks_node = sweep_context.group_spec.gpus and sweep_context.scale != "machine"
        return Plain((on_arrival, torch_build.check_in_child) if checks_node else (on_arrival,))
    backend = "nccl" if sweep_context.group_spec.gpus else "gloo"
    if sweep_context.scale == "machine":
        return Plain((on_arrival, partial(init_process_group, backend, rendezvous.as_uri())))
    from trialtree.execution.ray.backend_cluster import ManyMachines

    return ManyMachines(backend, on_arrival=on_arrival)


def _work(config: dict[str, Any]) -> None:
    """Run one worker. On a cluster, first check its node."""
    sweep_context, stage_queue = config["sweep_context"], config["stage_queue"]
    rank, size = ray.train.get_context().get_world_rank(), sweep_context.group_spec.workers
    host = ray.util.get_node_ip_address() if sweep_context.scale != "machine" else None
    if size > 1:
        peers.connect(rank, size, host, broadcast_from_rank_zero)
        os.environ["MASTER_ADDR"] = peers.gathered(host, size)[0] or "127.0.0.1"
    if host:
        join(sweep_context, stage_queue)
        if problem := preflight.find_problem(sweep_context):
            ray.get(stage_queue.refuse.remote(problem))
            return
    serve(sweep_context, stage_queue, config["group"], rank)


def use_rays_interface() -> None:
    """Point Gloo and NCCL at the network interface that has this node's Ray address.

    By default Gloo resolves the host name, which Debian and Ubuntu map to loopback. NCCL may
    pick an interface that the other nodes can't reach. It only uses this one to connect, if the
    nodes have InfiniBand.
    """
    node_ip = ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if any(address.address == node_ip for address in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
            # Without `=`, NCCL takes the name as a prefix, and eth1 would match eth10.
            os.environ.setdefault("NCCL_SOCKET_IFNAME", f"={interface}")
