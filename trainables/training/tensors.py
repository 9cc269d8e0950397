"""Copying lists to a device as tensors, without waiting for the device's queued work."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

IGNORED = -100
"""The label that torch's loss functions ignore."""


def upload(values: Sequence[Any], device: torch.device) -> Tensor:
    """Return `values` as a tensor on `device`.

    Unlike `torch.tensor(values, device=device)`, this does not wait until a GPU is idle.
    """
    tensor = torch.tensor(values)
    if device.type != "cuda":
        return tensor.to(device)
    return tensor.pin_memory().to(device, non_blocking=True)


def padded(
    rows: Sequence[Sequence[int]],
    fill: int,
    device: torch.device,
    *,
    left: bool = False,
    width: int | None = None,
) -> Tensor:
    """Return the rows as a matrix, padded with `fill` on the right or on the `left`.

    The matrix is as wide as the longest row, unless `width` is given.
    """
    width = width or max(map(len, rows))
    matrix = []
    for row in rows:
        padding = [fill] * (width - len(row))
        matrix.append([*padding, *row] if left else [*row, *padding])
    return upload(matrix, device)
