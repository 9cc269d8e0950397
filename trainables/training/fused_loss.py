"""The output layer fused with its loss, so that logits are computed one chunk at a time."""

import math
from typing import Any

import torch
from torch import Tensor

CHUNK = 1024
"""The number of tokens whose logits are in memory at one time."""
TILE = 1024
"""The number of vocabulary entries in one matrix product on a CPU. A single product over the whole
vocabulary is up to twice as slow."""
GPU_ALIGNMENT = 64
"""On a GPU, the vocabulary is padded to a multiple of this size. The fastest matrix kernels need
that, and the vocabularies of GPT-2 and BART are not aligned."""


def product(hidden: Tensor, matrix: Tensor) -> Tensor:
    """Return `hidden @ matrix.T` in fp32, even under autocast, for the reason given in `head`.

    `hidden` must be a matrix that needs no gradient.
    """
    hidden = hidden.float()
    if not hidden.is_cpu:
        with torch.autocast(hidden.device.type, enabled=False):
            return hidden @ matrix.T
    # Autocast leaves an operation with `out` alone.
    scores = hidden.new_empty(len(hidden), len(matrix))
    for words, columns in zip(matrix.split(TILE), scores.split(TILE, 1), strict=True):
        torch.mm(hidden, words.T, out=columns)
    return scores


def weighted_nll(
    hidden: Tensor, matrix: Tensor, labels: Tensor, weights: Tensor, bias: Tensor | None = None
) -> Tensor:
    """Return the sum of `weights * cross_entropy(hidden @ matrix.T + bias, labels)` over tokens.

    Only `hidden` and `matrix` receive gradients. Autocast applies to those, and not to the logits.
    """
    loss: Tensor = _WeightedNll.apply(hidden, matrix, labels[:, None], weights[:, None], bias)
    return loss


class _WeightedNll(torch.autograd.Function):
    """Computes the gradients in the forward pass, while each chunk's logits are in memory."""

    @staticmethod
    def forward(
        context: Any,
        hidden: Tensor,
        matrix: Tensor,
        labels: Tensor,
        weights: Tensor,
        bias: Tensor | None,
    ) -> Tensor:
        words, aligned = len(matrix), _align(matrix)
        table = _cast(aligned)
        loss, hidden_grad = weights.new_zeros(()), torch.empty_like(hidden)
        matrix_grad = None
        for start in range(0, len(hidden), CHUNK):
            rows = slice(start, start + CHUNK)
            scores = product(hidden[rows], aligned)
            scores[:, words:] = -math.inf
            if bias is not None:
                scores[:, :words] += bias
            # On a CPU, work in place: allocating memory costs more than the arithmetic.
            out = scores if hidden.is_cpu else None
            scores = torch.log_softmax(scores, 1, dtype=torch.float32, out=out)
            loss -= (scores.gather(1, labels[rows]) * weights[rows]).sum()
            # The gradient with respect to the logits is the softmax minus the one-hot label.
            scores.exp_().mul_(weights[rows]).scatter_add_(1, labels[rows], -weights[rows])
            scores = scores.to(table.dtype)
            hidden_grad[rows] = scores @ table
            if context.needs_input_grad[1]:
                part = (scores.T @ hidden[rows])[:words].to(matrix.dtype)
                matrix_grad = part if matrix_grad is None else matrix_grad.add_(part)
        context.save_for_backward(hidden_grad, matrix_grad)
        return loss

    @staticmethod
    def backward(context: Any, factor: Tensor) -> tuple[Tensor | None, ...]:
        scaled = (None if grad is None else grad.mul_(factor) for grad in context.saved_tensors)
        return *scaled, None, None, None


def _cast(matrix: Tensor) -> Tensor:
    """Cast `matrix` to the autocast type, if any."""
    kind = matrix.device.type
    return matrix.to(torch.get_autocast_dtype(kind)) if torch.is_autocast_enabled(kind) else matrix


def _align(matrix: Tensor) -> Tensor:
    """On a GPU, pad `matrix` to an aligned size."""
    if matrix.is_cuda:
        matrix = torch.nn.functional.pad(matrix, (0, 0, 0, -len(matrix) % GPU_ALIGNMENT))
    return matrix
