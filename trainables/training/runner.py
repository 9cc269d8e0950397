"""A DeepSpeed engine around one model, which makes one update at a time."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import nullcontext
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from trainables.training.config import AdamW, Engine
from trainables.training.loss_scale import LossScale
from trainables.training.sharding import Sharding

Loss = Callable[[int], Tensor]
"""A function from the index of a shard of the batch to that shard's share of the loss."""


class Runner:
    """Updates the parameters of a model that require a gradient. Call `close` afterwards."""

    def __init__(
        self,
        model: nn.Module,
        optimiser: AdamW,
        engine: Engine,
        parts: Mapping[str, Iterable[nn.Parameter]],
    ) -> None:
        groups = _parameter_groups(model, optimiser, parts)
        self.device, self._lr = next(model.parameters()).device, optimiser.lr
        self._trained = {name: p for name, p in model.named_parameters() if p.requires_grad}
        self.adamw = torch.optim.AdamW(groups, lr=optimiser.lr, eps=optimiser.eps, fused=True)
        self.sharding = Sharding(model) if engine.zero_stage == 3 else None
        self._deepspeed = _start(_Objective(model), self.adamw, optimiser.clip, engine)
        if self.sharding:
            self.sharding.begin(self._deepspeed)
        self._pieces = engine.gradient_accumulation
        self.shards = dist.get_world_size() * self._pieces
        """The number of parts that a batch is split into."""
        self.is_sharded = engine.zero_stage > 0
        """Whether each worker holds only a part of the optimiser's state."""
        self.scale = None
        if engine.precision == "fp16":
            self.scale = LossScale(self._trained.values(), self.adamw, self.device)

    def update(self, loss: Loss, rate: float, hold: Collection[str]) -> list[Tensor]:
        """Update the weights once, and return this worker's shares of the loss."""
        for group in self._deepspeed.optimizer.param_groups:
            group["lr"] = 0.0 if group["part"] in hold else self._lr * rate
        while True:
            shares = [self._accumulate(loss, piece) for piece in range(self._pieces)]
            if self.scale is None or self.scale.accept_update():
                return shares

    def _accumulate(self, loss: Loss, piece: int) -> Tensor:
        """Add the gradients of one micro-batch. After the last one, DeepSpeed makes the update."""
        share: Tensor = self._deepspeed(loss, dist.get_rank() * self._pieces + piece)
        # DeepSpeed averages over the shards, but the shares must be summed.
        with self.scale.applied() if self.scale else nullcontext(1) as factor:
            self._deepspeed.backward(share * (self.shards * factor))
        if self.scale and piece == self._pieces - 1:
            self.scale.skip_update_on_overflow()
        self._deepspeed.step()
        return share.detach()

    def weights(self) -> Mapping[str, Tensor]:
        """Return the trained parameters, whole. All workers must call this."""
        if self.sharding is None:
            return self._trained
        return {name: self.sharding.copy_of(p) for name, p in self._trained.items()}

    def optimised(self) -> list[Tensor]:
        """Return the optimiser's parameters. Under ZeRO, they are this worker's partitions."""
        if self.sharding:  # ZeRO 3 lends each one to the optimiser only for its update.
            return list(self._deepspeed.optimizer.fp32_partitioned_groups_flat)
        return [parameter for group in self.adamw.param_groups for parameter in group["params"]]

    def close(self, *, finished: bool) -> None:
        """Remove DeepSpeed's hooks. If all workers have `finished`, also undo ZeRO 3."""
        if self.sharding and finished:
            self.adamw.state.clear()  # This makes room for the whole model.
            self.sharding.end()
        else:
            self._deepspeed.destroy()


class _Objective(nn.Module):
    """A module that computes a shard's whole loss in one call, so one backward call suffices.

    ZeRO 2 has been seen to keep only the gradients of the last of several backward calls.
    """

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model.train()

    def forward(self, loss: Loss, index: int) -> Tensor:
        return loss(index)


def _parameter_groups(
    model: nn.Module, optimiser: AdamW, parts: Mapping[str, Iterable[nn.Parameter]]
) -> list[dict[str, Any]]:
    """Group the trainable parameters by their part and by whether they get weight decay."""
    part_of = {id(p): name for name, part in parts.items() for p in part}
    groups: dict[tuple[bool, str | None], list[nn.Parameter]] = {}
    for p in model.parameters():
        if p.requires_grad:
            groups.setdefault((p.ndim > 1, part_of.get(id(p))), []).append(p)
    if not groups:
        raise ValueError("nothing to train: every parameter is frozen")
    return [
        {"params": params, "weight_decay": optimiser.weight_decay if decays else 0.0, "part": part}
        for (decays, part), params in groups.items()
    ]


def _start(
    objective: _Objective, adamw: torch.optim.AdamW, clip: float | None, engine: Engine
) -> Any:
    """Return a DeepSpeed engine. Start a one-worker process group if there is none yet."""
    device = next(objective.parameters()).device
    # DeepSpeed reads this on import, and would otherwise use any GPU that it can see.
    # The variable must not stay set, because the trial's later stages would inherit it.
    os.environ["DS_ACCELERATOR"] = device.type
    try:
        import deepspeed

        started_on = deepspeed.get_accelerator().device_name()
    finally:
        del os.environ["DS_ACCELERATOR"]
    if started_on != device.type:
        # DeepSpeed would silently move the model to that device.
        raise RuntimeError(
            f"DeepSpeed has started on {started_on} in this process, so it can't train on "
            f"{device.type}. Use a separate process for each kind of device."
        )
    # This operator only speeds up inference. Building it needs a compiler and half a minute.
    deepspeed.ops.__compatible_ops__.update(deepspeed_shm_comm=False)
    # The process group outlives a stage, but the variables that the stage has set don't.
    os.environ.setdefault("LOCAL_RANK", str(device.index or 0))
    if not dist.is_initialized():
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
        os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
        backend = "nccl" if device.type == "cuda" else "gloo"
        dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
    trained = [p for group in adamw.param_groups for p in group["params"]]
    # A single worker has no gradients to exchange, but DeepSpeed would still copy and clip them
    # one by one and wait for the GPU, so we clip them ourselves. Our clipping rounds differently,
    # so it is not used with `pack: false` on a CPU, which asks for the libraries' own arithmetic.
    clip_locally = dist.get_world_size() == 1 and not engine.zero_stage
    clip_locally &= device.type == "cuda" or engine.packs("cpu")
    if clip_locally:
        adamw.register_step_pre_hook(lambda *_: _finish_gradients(trained, clip))
    size = sum(p.numel() for p in trained)
    settings = _settings(engine, size, None if clip_locally else clip, device)
    runner, *_ = deepspeed.initialize(
        model=objective, optimizer=adamw, dist_init_required=False, config=settings
    )
    runner.enable_backward_allreduce = not clip_locally
    return runner


def _settings(
    engine: Engine, size: int, clip: float | None, device: torch.device
) -> dict[str, Any]:
    """Return DeepSpeed's config for training `size` parameters."""
    # The default buckets take 2 GB each, whatever the size of the model.
    bucket = min(size + 1, 50_000_000)
    zero: dict[str, Any] = {
        "stage": engine.zero_stage,
        "reduce_bucket_size": bucket,
        "allgather_bucket_size": 2 * bucket,
    }
    if engine.offload:
        zero["offload_optimizer"] = {"device": "cpu", "pin_memory": device.type == "cuda"}
    ours = {
        "train_micro_batch_size_per_gpu": 1,  # Only DeepSpeed's own statistics read it.
        "gradient_accumulation_steps": engine.gradient_accumulation,
        "gradient_clipping": clip or 0.0,
        "timers": {"throughput": {"enabled": False}},  # It waits for the GPU twice per step.
        "zero_force_ds_cpu_optimizer": False,  # Unlike torch's, that one needs a compiler.
        "zero_optimization": zero,
    }
    return _merged(ours, engine.deepspeed or {})


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}


def _finish_gradients(parameters: list[nn.Parameter], clip: float | None) -> None:
    """Fill missing gradients with zeros and clip them all, as DeepSpeed does before an update."""
    for p in parameters:
        if p.grad is None:
            p.grad = torch.zeros_like(p)
    if clip:
        nn.utils.clip_grad_norm_(parameters, clip, foreach=True)
