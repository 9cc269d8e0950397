"""Checks that both sides of a pair compute the same result. Only then does a ratio count."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from benchmarks.setting import Setting
from trainables.training.cuda_graphs import LossGraphs
from trainables.training.loop import Shard, autocast

TOLERANCE = {"fp32": 1e-3, "bf16": 5e-2}
"""The largest relative error allowed, by precision. bf16 has under three significant digits."""


@dataclass(frozen=True)
class Comparison:
    """The measurements of both sides of a pair, and how closely their results agree."""

    ours: dict[str, float]
    baseline: dict[str, float]
    agreement: dict[str, float]
    """The result of the agreement check. Its `error` must be within the tolerance."""

    @property
    def ratio(self) -> float:
        """The speed-up: the baseline's time per round divided by ours."""
        return self.baseline["round_seconds"] / self.ours["round_seconds"]


def gradient(
    model: nn.Module,
    loss: Callable[[Shard], Tensor],
    parameters: Sequence[Tensor],
    setting: Setting,
) -> Tensor:
    """Return the gradient of `loss`, without dropout, as one vector on the CPU.

    It is computed with a CUDA graph if training would use one.
    """
    graphs = LossGraphs(model) if setting.engine.compile else None
    model.eval()
    with autocast(setting.device, setting.precision):
        value = loss(Shard(graphs=graphs, pack=setting.engine.packs(setting.device)))
    return torch.cat([part.flatten() for part in torch.autograd.grad(value, parameters)]).cpu()


def same_gradient(ours: Tensor, baseline: Tensor) -> dict[str, float]:
    """Return the relative L2 error between two gradients, under the key `error`."""
    return {"error": ((ours - baseline).square().sum() / baseline.square().sum()).sqrt().item()}


def same_text(
    prompts: Sequence[list[int]],
    ours: Sequence[list[int]],
    baseline: Sequence[list[int]],
    end: int,
    next_logits: Callable[[list[int]], Tensor],
) -> dict[str, float]:
    """Compare greedily decoded texts, and return the error and the share of identical rows.

    Rounding can break a tie either way, and two texts differ from then on. The error therefore
    looks only at the first token where they differ: it is the gap between the two tokens' logits
    relative to the largest logit, in the worst row.
    """
    gaps = []
    for prompt, our_text, baseline_text in zip(prompts, ours, baseline, strict=True):
        for position, (a, b) in enumerate(
            zip([*our_text, end], [*baseline_text, end], strict=False)
        ):
            if a != b:
                logits = next_logits(prompt + our_text[:position]).float()
                gaps.append(((logits[a] - logits[b]).abs() / logits.abs().max()).item())
                break
    return {"error": max(gaps, default=0.0), "same_rows": 1 - len(gaps) / len(prompts)}
