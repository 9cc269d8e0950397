"""An output layer that stays in fp32 under autocast.

Pretrained GPT-2's logits are about 100 in size, where bf16 moves in steps of 0.5. Rounding them
would change the likeliest token at several positions in a hundred.
"""

import torch
from torch import Tensor, nn


class Fp32Linear(nn.Linear):
    """A linear layer that ignores autocast."""

    def forward(self, hidden: Tensor) -> Tensor:
        """Return the layer's output in fp32."""
        with torch.autocast(hidden.device.type, enabled=False):
            return super().forward(hidden.float())


def keep_in_fp32(head: nn.Linear) -> None:
    """Make `head` ignore autocast. It keeps its parameters, and so any tie to the embeddings."""
    head.__class__ = Fp32Linear
