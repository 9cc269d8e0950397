"""The output layer and its loss in one operation, which never holds all of a batch's logits."""

import math
from typing import Any

import torch
from torch import Tensor

CHUNK = 1024
"""The tokens whose logits exist at one time."""
TILE = 1024
"""The words of one product on a CPU, which is up to twice as slow on a whole vocabulary."""
GPU_ALIGNMENT = 64
"""A GPU's fastest matrix kernels need such sizes, which GPT-2's and BART's vocabularies lack."""


def product(hidden: Tensor, matrix: Tensor) -> Tensor:
    """`hidden @ matrix.T`, for a matrix of hidden states that needs no gradient."""
    if not _plain_cpu(hidden):
        return hidden @ matrix.T
    scores = hidden.new_empty(len(hidden), len(matrix))
    for words, columns in zip(matrix.split(TILE), scores.split(TILE, 1), strict=True):
        torch.mm(hidden, words.T, out=columns)
    return scores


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
            scores = product(hidden[rows], table)
            scores[:, words:] = -math.inf
            if bias is not None:
                scores[:, :words] += bias
            into = scores if _plain_cpu(hidden) else None  # Fresh memory costs more than the sums.
            scores = torch.log_softmax(scores, 1, dtype=torch.float32, out=into)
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


def _plain_cpu(hidden: Tensor) -> bool:
    return hidden.is_cpu and not torch.is_autocast_enabled("cpu")


def _for_products(matrix: Tensor) -> Tensor:
    if torch.is_autocast_enabled(matrix.device.type):
        matrix = matrix.to(torch.get_autocast_dtype(matrix.device.type))
    if matrix.is_cuda:
        matrix = torch.nn.functional.pad(matrix, (0, 0, 0, -len(matrix) % GPU_ALIGNMENT))
    return matrix
