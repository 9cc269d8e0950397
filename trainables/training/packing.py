"""Packing, which concatenates a batch's tokens so that only attention computes on padding."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from trainables.training.tensors import upload


@dataclass(frozen=True)
class Packing:
    """A converter between right-padded (rows, width, ...) and packed (1, tokens, ...) batches."""

    rows: int
    width: int
    places: Tensor
    """The indices of the real tokens in the flattened padded batch."""

    @classmethod
    def of(cls, lengths: Sequence[int], device: torch.device) -> "Packing":
        """Return the packing for a batch whose rows have these lengths."""
        width = max(lengths)
        places = [row * width + i for row, length in enumerate(lengths) for i in range(length)]
        return cls(len(lengths), width, upload(places, device))

    def pack(self, padded: Tensor) -> Tensor:
        """Remove the padding and concatenate the rows."""
        return padded.flatten(0, 1).index_select(0, self.places)[None]

    def unpack(self, packed: Tensor) -> Tensor:
        """Split the tokens into rows again, and pad the rows with zeros."""
        flat = packed.new_zeros(self.rows * self.width, *packed.shape[2:])
        return flat.index_copy_(0, self.places, packed.squeeze(0)).unflatten(0, (self.rows, -1))


class NoPacking:
    """A replacement for `Packing` that leaves a batch padded."""

    def pack(self, padded: Tensor) -> Tensor:
        """Return the batch unchanged."""
        return padded

    def unpack(self, packed: Tensor) -> Tensor:
        """Return the batch unchanged."""
        return packed
