"""The worker loop, which runs stages from the stage queue until it has been idle for a while."""

import os
import re
import signal
import socket
import sys
from contextlib import nullcontext
from typing import Any

import ray

from trialtree.core import tracebacks
from trialtree.environment import torch_build
from trialtree.environment.machine import WorkerGroupSpec
from trialtree.errors import DamageError, Failure, ProcessError, Pruned, StorageError
from trialtree.execution import devices, events, peers, ranks
from trialtree.execution.batches import Batches
from trialtree.execution.context import SweepContext
from trialtree.execution.ray.bootstrap import join
from trialtree.execution.ray.stage_queue import LOST, PRUNED
from trialtree.execution.request import Request
from trialtree.execution.stage_runner import ran_out_of_memory, run_stage, warm_up
from trialtree.processes.own_process import kill_descendants

_ALIKE_EVERYWHERE = re.compile(
    r"\b(Name|UnboundLocal|Attribute|Type|Key|Index|Value|Syntax|NotImplemented|ZeroDivision"
    r"|FloatingPoint|Overflow)Error\b"
)
"""The errors that come from a stage's code or settings, and not from its node or GPU."""


def runtime_env(sweep_context: SweepContext, shape: WorkerGroupSpec) -> dict[str, Any] | None:
    """Return what the workers of this shape need beyond the environment of Ray's processes.

    Those have the sweep's number of threads, and libraries read it on import.
    """
    return {"env_vars": shape.variables()} if shape.cpus != sweep_context.group_spec.cpus else None


def arrive(sweep_context: SweepContext, stage_queue: Any, group: str, rank: int) -> None:
    """Tell the stage queue where this worker is, before anything can go wrong there."""
    os.environ.update(sweep_context.group_spec.variables())
    if sweep_context.scale == "machine":
        place = "".join(f"GPU {gpu}" for gpu in ray.get_gpu_ids())
    else:
        place = ray.get_runtime_context().get_node_id()
    ray.get(stage_queue.arrive.remote(group, rank, place))


def serve(sweep_context: SweepContext, stage_queue: Any, group: str, rank: int) -> None:
    """Run stages until the stage queue tells this worker's group to shut down.

    If a stage of several ranks fails, raise, because the others may be stuck in a collective.
    """
    join(sweep_context, stage_queue)
    device = devices.claim(ray.get_gpu_ids()) if sweep_context.group_spec.gpus else "cpu"
    # Import now, so that a worker that waits for a shared stage is ready when that stage ends.
    # But a module may use the default GPU as it is imported, and only a stage selects that.
    if device in ("cpu", "cuda:0") and not devices.admits_one_process(device):
        warm_up(sweep_context)
    done = None
    while request := ray.get(stage_queue.take.remote(group, rank, done)):
        done = None
        multi_rank = request.group_spec.workers > 1
        own_rank = rank if multi_rank else 0
        is_apart = request.group_spec.workers < sweep_context.group_spec.workers
        try:
            with (
                ranks.alone()
                if is_apart and torch_build.IS_INSTALLED and not sweep_context.project.runs_steps
                else nullcontext()
            ):
                seconds = _run(sweep_context, stage_queue, group, request, device, own_rank)
            done = None if own_rank else (request.key, seconds)
        except Pruned:
            ray.get(stage_queue.finish.remote(group, request.key, None, PRUNED))
            if multi_rank:
                raise RuntimeError(
                    "Stopping the group because no trial needs its stage."
                ) from None
        except Exception as error:
            _report_failure(stage_queue, group, request.key, error)
            if multi_rank:
                raise


def _run(
    sweep_context: SweepContext,
    stage_queue: Any,
    group: str,
    request: Request,
    device: str,
    rank: int,
) -> float | None:
    """Run a stage and return its duration in seconds.

    Return None if it was committed between the driver's lookup in the store and its request.
    """
    is_stored = rank == 0 and sweep_context.store.stage(request.key) is not None
    if peers.gathered(is_stored, request.group_spec.workers)[0]:
        return None

    def wanted() -> bool:
        return rank > 0 or bool(ray.get(stage_queue.wanted.remote(request.key)))

    def give_up(error: str) -> None:
        try:
            kill_descendants(os.getpid())
            ray.get(stage_queue.finish.remote(group, request.key, None, Failure(error)))
        finally:
            os.kill(os.getpid(), signal.SIGKILL)

    with Batches(stage_queue.emit.remote) as emit:
        return run_stage(
            sweep_context, request, emit, device=device, rank=rank, wanted=wanted, give_up=give_up
        )


def _report_failure(stage_queue: Any, group: str, key: str, error: Exception) -> None:
    """Report a stage's error to the stage queue, and ask for a retry if it may be transient."""
    text = str(failure := tracebacks.describe(error))
    if isinstance(error, StorageError):
        ray.get(stage_queue.emit.remote(events.Halted(str(error))))
    if isinstance(error, DamageError):
        ray.get(stage_queue.finish.remote(group, key, None, Failure(str(error), "damaged")))
    elif ran_out_of_memory(error):
        ray.get(stage_queue.retry.remote(group, key, text, "ran out of memory"))
    elif failure.is_lost or _lost_a_peer(error):
        ray.get(stage_queue.retry.remote(group, key, text, LOST))
    elif isinstance(error, StorageError) or _ALIKE_EVERYWHERE.search(failure.cause):
        ray.get(stage_queue.finish.remote(group, key, None, failure))
    else:
        cause = f"failed on {socket.gethostname()} with {failure.cause}"
        ray.get(stage_queue.retry.remote(group, key, text, cause, only_elsewhere=True))


def _lost_a_peer(error: Exception) -> bool:
    """Return whether `error` comes from a collective that failed because another rank died."""
    distributed = sys.modules.get("torch.distributed")
    return isinstance(error, distributed.DistError if distributed else ()) or (
        isinstance(error, RuntimeError | ProcessError)
        and "gloo" in str(error)
        and "peer" in str(error)
    )
