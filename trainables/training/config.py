"""Settings of the training loop, apart from it so that reading them imports no torch."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from trialtree import Config

Precision = Literal["fp32", "bf16"]


class Engine(Config):
    """How DeepSpeed computes a step. None of it changes the batch or the loss."""

    zero_stage: Literal[0, 1, 2] = 0
    """1 splits the optimiser's state among a trial's workers, and 2 the gradients too."""
    precision: Precision = "fp32"
    """bf16 runs the forward pass under autocast. Trained weights stay fp32."""
    gradient_accumulation: PositiveInt = 1
    """Each worker takes its part of a batch in this many pieces, to save memory."""
    pack: bool | None = None
    """Do no work on padding, in lifelong methods and BART. Null is true on a CPU and false on a
    GPU. Dropout draws other masks with it than without, so a seed gives another result."""
    compile: bool = False
    """On a GPU, pad batches to a few lengths and replay each length's forward and backward pass
    as a CUDA graph. For lifelong methods and BART; it overrides `pack`."""

    def packs(self, device: str) -> bool:
        """On `cpu` or `cuda`."""
        if device == "cuda":
            return bool(self.pack) and not self.compile
        return self.pack is not False


class AdamW(Config):
    """The optimiser. Biases, layer norms and other vectors have no weight decay."""

    lr: PositiveFloat
    """The peak learning rate."""
    eps: PositiveFloat = 1e-8
    weight_decay: NonNegativeFloat = 0.0
    clip: PositiveFloat | None = None
    """The largest gradient norm, or null for no clipping."""
