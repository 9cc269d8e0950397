"""Lists as tensors on a device, without waiting for the work that it has queued."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

IGNORED = -100
"""The label that torch's losses pass over."""


def upload(values: Sequence[Any], device: torch.device) -> Tensor:
    """`torch.tensor(values, device=device)`, which on a GPU would wait until it is idle."""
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
    """The rows as a matrix, as wide as the longest unless a `width` is given."""
    width = width or max(map(len, rows))
    pads = ([fill] * (width - len(row)) for row in rows)
    return upload(
        [[*p, *r] if left else [*r, *p] for r, p in zip(rows, pads, strict=True)], device
    )
