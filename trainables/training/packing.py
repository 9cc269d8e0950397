"""A batch's tokens end to end, so that only attention works on padding."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from trainables.training.tensors import upload


@dataclass(frozen=True)
class Packing:
    """Converts between (rows, width, ...), padded on the right, and (1, tokens, ...)."""

    rows: int
    width: int
    places: Tensor
    """Of the tokens, in the flattened padded matrix."""

    @classmethod
    def of(cls, lengths: Sequence[int], device: torch.device) -> "Packing":
        width = max(lengths)
        places = [row * width + i for row, length in enumerate(lengths) for i in range(length)]
        return cls(len(lengths), width, upload(places, device))

    def pack(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self.places)[None]

    def unpack(self, packed: Tensor) -> Tensor:
        """The padding is zeros."""
        flat = packed.new_zeros(self.rows * self.width, *packed.shape[2:])
        return flat.index_copy_(0, self.places, packed.squeeze(0)).unflatten(0, (self.rows, -1))


class NoPacking:
    """Leaves a batch padded."""

    def pack(self, padded: Tensor) -> Tensor:
        return padded

    def unpack(self, packed: Tensor) -> Tensor:
        return packed
