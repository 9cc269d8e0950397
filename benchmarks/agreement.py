"""A ratio counts only if both sides compute the same thing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from benchmarks.setting import Setting
from trainables.training.cuda_graphs import LossGraphs
from trainables.training.loop import Shard, autocast

TOLERANCE = {"fp32": 1e-3, "bf16": 5e-2}
"""Of relative errors. bf16 keeps under three digits."""


@dataclass(frozen=True)
class Comparison:
    ours: dict[str, float]
    baseline: dict[str, float]
    agreement: dict[str, float]
    """Its `error` must be within the tolerance."""

    @property
    def ratio(self) -> float:
        return self.baseline["round_seconds"] / self.ours["round_seconds"]


def gradient(
    model: nn.Module,
    loss: Callable[[Shard], Tensor],
    parameters: Sequence[Tensor],
    setting: Setting,
) -> Tensor:
    """As one vector on the CPU, without dropout, and from a graph where training uses those."""
    graphs = LossGraphs(model) if setting.engine.compile else None
    model.eval()
    with autocast(setting.device, setting.precision):
        value = loss(Shard(graphs=graphs, pack=setting.engine.packs(setting.device)))
    return torch.cat([part.flatten() for part in torch.autograd.grad(value, parameters)]).cpu()


def same_gradient(ours: Tensor, baseline: Tensor) -> dict[str, float]:
    return {"error": ((ours - baseline).square().sum() / baseline.square().sum()).sqrt().item()}


def same_text(
    prompts: Sequence[list[int]],
    ours: Sequence[list[int]],
    baseline: Sequence[list[int]],
    end: int,
    next_logits: Callable[[list[int]], Tensor],
) -> dict[str, float]:
    """Rounding can break a tie either way, after which two texts part for good.

    So the error is the largest gap between the two tokens' logits where texts part, as a share
    of the largest logit.
    """
    gaps = []
    for prompt, mine, theirs in zip(prompts, ours, baseline, strict=True):
        for place, (a, b) in enumerate(zip([*mine, end], [*theirs, end], strict=False)):
            if a != b:
                logits = next_logits(prompt + mine[:place]).float()
                gaps.append(((logits[a] - logits[b]).abs() / logits.abs().max()).item())
                break
    return {"error": max(gaps, default=0.0), "same_rows": 1 - len(gaps) / len(prompts)}
