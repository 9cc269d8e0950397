"""The output layer and its loss in one operation, which never holds all of a batch's logits."""

import math
from typing import Any

import torch
from torch import Tensor

CHUNK = 1024
"""The tokens whose logits exist at one time."""
GPU_ALIGNMENT = 64
"""A GPU's fastest matrix kernels need such sizes, which GPT-2's and BART's vocabularies lack."""


def weighted_nll(
    hidden: Tensor, matrix: Tensor, labels: Tensor, weights: Tensor, bias: Tensor | None = None
) -> Tensor:
    """The sum of `weights * cross_entropy(hidden @ matrix.T + bias, labels)` over tokens.

    Only `hidden` and `matrix` get a gradient.
    """
    loss: Tensor = _WeightedNll.apply(hidden, matrix, labels[:, None], weights[:, None], bias)
    return loss


class _WeightedNll(torch.autograd.Function):
    """Finds the gradients in the forward pass, while a chunk's logits are at hand."""

    @staticmethod
    def forward(
        context: Any,
        hidden: Tensor,
        matrix: Tensor,
        labels: Tensor,
        weights: Tensor,
        bias: Tensor | None,
    ) -> Tensor:
        words, table = len(matrix), _for_products(matrix)
        loss, of_hidden = weights.new_zeros(()), torch.empty_like(hidden)
        of_matrix = None
        for start in range(0, len(hidden), CHUNK):
            rows = slice(start, start + CHUNK)
            scores = hidden[rows] @ table.T
            scores[:, words:] = -math.inf
            if bias is not None:
                scores[:, :words] += bias
            scores = scores.log_softmax(1, dtype=torch.float32)
            loss -= (scores.gather(1, labels[rows]) * weights[rows]).sum()
            # By the logits, the loss's slope is the softmax less the label's one-hot vector.
            scores.exp_().mul_(weights[rows]).scatter_add_(1, labels[rows], -weights[rows])
            scores = scores.to(table.dtype)
            of_hidden[rows] = scores @ table
            if context.needs_input_grad[1]:
                part = (scores.T @ hidden[rows])[:words].to(matrix.dtype)
                of_matrix = part if of_matrix is None else of_matrix.add_(part)
        context.save_for_backward(of_hidden, of_matrix)
        return loss

    @staticmethod
    def backward(context: Any, factor: Tensor) -> tuple[Tensor | None, ...]:
        scaled = (None if known is None else known.mul_(factor) for known in context.saved_tensors)
        return *scaled, None, None, None


def _for_products(matrix: Tensor) -> Tensor:
    if torch.is_autocast_enabled(matrix.device.type):
        matrix = matrix.to(torch.get_autocast_dtype(matrix.device.type))
    if matrix.is_cuda:
        matrix = torch.nn.functional.pad(matrix, (0, 0, 0, -len(matrix) % GPU_ALIGNMENT))
    return matrix
