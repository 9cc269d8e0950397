"""Settings of the training loop. They have their own module so that they load without torch."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from trialtree import Config

Precision = Literal["fp32", "bf16"]


class Engine(Config):
    """How DeepSpeed computes a step. These settings change neither the batch nor the loss."""

    zero_stage: Literal[0, 1, 2] = 0
    """The ZeRO stage. Stage 1 shards the optimiser's state across a trial's workers, and stage 2
    also shards the gradients."""
    precision: Precision = "fp32"
    """With bf16, the forward pass runs under autocast. Trained weights stay in fp32."""
    gradient_accumulation: PositiveInt = 1
    """The number of micro-batches that each worker splits its part of a batch into. More
    micro-batches use less memory."""
    pack: bool | None = None
    """Whether lifelong methods and BART skip the computation on padding. Null means true on a CPU
    and false on a GPU. Packing changes the dropout masks, so the same seed gives a different
    result."""
    compile: bool = False
    """Whether lifelong methods and BART use CUDA graphs on a GPU. Batches are padded to a few
    lengths, and each length's forward and backward pass is replayed as one graph. This overrides
    `pack`."""

    def packs(self, device: str) -> bool:
        """Return whether batches are packed on `device`, which is `cpu` or `cuda`."""
        if device == "cuda":
            return bool(self.pack) and not self.compile
        return self.pack is not False


class AdamW(Config):
    """Settings of the optimiser. Biases, layer norms and other vectors get no weight decay."""

    lr: PositiveFloat
    """The peak learning rate."""
    eps: PositiveFloat = 1e-8
    weight_decay: NonNegativeFloat = 0.0
    clip: PositiveFloat | None = None
    """The maximum gradient norm, or null for no clipping."""
