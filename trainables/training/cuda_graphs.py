"""CUDA graphs. At small batches a GPU waits for kernel launches, and a graph is one launch."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

T = TypeVar("T")


def bucket(size: int) -> int:
    """The length to pad to, so that shapes recur: a multiple of 8, and four to each doubling."""
    step = max(8, 1 << max(size.bit_length() - 3, 0))
    return -(-size // step) * step


def record(function: Callable[[], T], pool: Any = None) -> Callable[[], T]:
    """A replay of the kernels of `function`, which rewrites and returns the same tensors.

    `function` is called twice here, and never again. It must not wait for the GPU.
    """
    graph, stream = torch.cuda.CUDAGraph(), _stream(torch.cuda.current_device())
    # A weight's cached cast would lie outside the graph, and go stale at the next update.
    uncached = torch.autocast(
        "cuda", torch.bfloat16, enabled=torch.is_autocast_enabled("cuda"), cache_enabled=False
    )
    with uncached:
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            function()  # Libraries set themselves up on a first call, which can't be recorded.
        # By default, a call from any other thread, such as NCCL's watchdog, ends the recording.
        with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
            result = function()

    def replay() -> T:
        graph.replay()
        return result

    return replay


@cache
def _stream(device: int) -> torch.cuda.Stream:
    """Just one, since cuBLAS keeps a workspace for every stream that it has seen."""
    return torch.cuda.Stream(device)


@dataclass(frozen=True)
class _Recording:
    inputs: list[Tensor]
    replay: Callable[[], tuple[Tensor, list[nn.Parameter]]]
    """Returns the gradients and the loss as one vector, and the parameters that they are of."""


class LossGraphs:
    """Replays the forward and backward pass of a model's losses, one graph for each shape.

    While this lives, parameters may change in place, but not move, freeze or thaw.
    """

    def __init__(self, model: nn.Module) -> None:
        self._caller = _Caller(model)
        self._trained = {n: p for n, p in self._caller.named_parameters() if p.requires_grad}
        first = next(iter(self._trained.values()))
        self._result = first.new_empty(sum(p.numel() for p in self._trained.values()) + 1)
        # No graph leaves anything in the pool, so all can share it and run in any order.
        self._pool = torch.cuda.graph_pool_handle()
        self._recordings: dict[Hashable, _Recording] = {}

    def __len__(self) -> int:
        return len(self._recordings)

    def loss(self, name: str, function: Callable[..., Tensor], inputs: Sequence[Tensor]) -> Tensor:
        """`function(*inputs)`, a scalar. One `name` must always stand for the same function."""
        key = (name, self._caller.model.training, *(tensor.shape for tensor in inputs))
        if key not in self._recordings:
            self._recordings[key] = self._record(function, [t.clone() for t in inputs])
        recording = self._recordings[key]
        for fixed, tensor in zip(recording.inputs, inputs, strict=True):
            fixed.copy_(tensor)
        result, reached = recording.replay()
        # A copy, as a step may add up several losses before its backward pass.
        loss: Tensor = _Differentiated.apply(result.clone(), *reached)
        return loss

    def clear(self) -> None:
        """Free the graphs now. The garbage collector might do it during another recording."""
        self._recordings.clear()

    def _record(self, function: Callable[..., Tensor], inputs: list[Tensor]) -> _Recording:
        def both_passes() -> tuple[Tensor, list[nn.Parameter]]:
            # The parameters themselves carry ZeRO's hooks, and tie autograd to the main stream.
            aliases = {name: p.detach().requires_grad_() for name, p in self._trained.items()}
            loss = torch.func.functional_call(self._caller, aliases, (function, *inputs))
            with torch.autocast("cuda", enabled=False):
                gradients = torch.autograd.grad(loss, list(aliases.values()), allow_unused=True)
            pairs = zip(self._trained.values(), gradients, strict=True)
            reached = {p: gradient.flatten() for p, gradient in pairs if gradient is not None}
            result = self._result[: sum(p.numel() for p in reached) + 1]
            return torch.cat([*reached.values(), loss.detach()[None]], out=result), list(reached)

        return _Recording(inputs, record(both_passes, self._pool))


class _Caller(nn.Module):
    """Lets `functional_call` run any function of the model."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        return function(*inputs)


class _Differentiated(torch.autograd.Function):
    """Hands autograd a loss whose gradients are already known."""

    @staticmethod
    def forward(context: Any, result: Tensor, *parameters: Tensor) -> Tensor:
        context.save_for_backward(result)
        context.shapes = [p.shape for p in parameters]
        return result[-1].clone()

    @staticmethod
    def backward(context: Any, factor: Tensor) -> tuple[Tensor | None, ...]:
        (result,) = context.saved_tensors
        pieces = result[:-1].mul_(factor).split([shape.numel() for shape in context.shapes])
        return None, *(p.view(shape) for p, shape in zip(pieces, context.shapes, strict=True))
