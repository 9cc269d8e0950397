"""What a worker does: it takes stages from the hub, until there are none for a while."""

import os
import traceback
from typing import Any

import ray
import ray.train

from trialtree.core.errors import DamageError, Pruned, StorageError
from trialtree.execution import events
from trialtree.execution.context import SweepContext
from trialtree.execution.ray.bootstrap import join
from trialtree.execution.ray.stage_queue import DAMAGED, PRUNED
from trialtree.execution.stage_runner import Request, ran_out_of_memory, run_stage


def serve(config: dict[str, Any]) -> None:
    sweep_context, stage_queue, group = (
        config["sweep_context"],
        config["stage_queue"],
        config["group"],
    )
    join(sweep_context, stage_queue)
    rank = ray.train.get_context().get_world_rank()
    device = _take_gpu() if sweep_context.group_spec.gpus else "cpu"
    # At once, or a worker that waits for a shared stage would still have this before it.
    sweep_context.snapshot.preload(sweep_context.trainable.partition(":")[0])
    done = None
    while request := ray.get(stage_queue.take.remote(group, rank, done)):
        done = None
        together = request.on == "group" and sweep_context.group_spec.workers > 1
        try:
            done = request.key, _run(sweep_context, stage_queue, request, device, rank, together)
        except Pruned:
            ray.get(stage_queue.finish.remote(group, request.key, None, PRUNED))
            if together:  # The other ranks wait in a collective.
                raise RuntimeError("The group ends, as no trial needs its stage.") from None
        except Exception as error:
            _report(stage_queue, group, request.key, error)
            if sweep_context.group_spec.gpus or together:
                raise  # The other ranks may be stuck in a collective, or the GPU in a bad state.


def _take_gpu() -> str:
    """Makes the GPU that Ray has assigned this thread's default, and DeepSpeed's."""
    import torch
    from ray.train.torch import get_device

    device = get_device()
    torch.cuda.set_device(device)
    os.environ["LOCAL_RANK"] = str(device.index)  # DeepSpeed takes it for the GPU's index.
    return str(device)


def _run(
    sweep_context: SweepContext,
    stage_queue: Any,
    request: Request,
    device: str,
    rank: int,
    together: bool,
) -> float | None:
    """None if the stage was committed between a driver's look at the store and its request."""
    stored = [rank == 0 and sweep_context.store.stage(request.key) is not None]
    if together:
        import torch.distributed

        torch.distributed.broadcast_object_list(stored, device=torch.device(device))
    if stored[0]:
        return None

    def wanted() -> bool:
        return rank > 0 or bool(ray.get(stage_queue.wanted.remote(request.key)))

    return run_stage(
        sweep_context, request, stage_queue.emit.remote, device=device, rank=rank, wanted=wanted
    )


def _report(stage_queue: Any, group: str, key: str, error: Exception) -> None:
    text = traceback.format_exc()
    if isinstance(error, StorageError):
        ray.get(stage_queue.emit.remote(events.Halted(str(error))))
    if isinstance(error, DamageError):
        ray.get(stage_queue.finish.remote(group, key, None, f"{DAMAGED}{error}"))
    elif ran_out_of_memory(error):
        ray.get(stage_queue.retry.remote(group, key, text, "ran out of memory"))
    elif _lost_a_peer(error):
        ray.get(stage_queue.retry.remote(group, key, text, "lost a worker"))
    else:
        ray.get(stage_queue.finish.remote(group, key, None, text))


def _lost_a_peer(error: Exception) -> bool:
    """When one rank is killed, the others' collectives raise."""
    import torch.distributed

    return isinstance(error, torch.distributed.DistError) or (
        isinstance(error, RuntimeError) and "gloo" in str(error) and "peer" in str(error)
    )
