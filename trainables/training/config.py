"""Settings of the training loop. They have their own module so that they load without torch."""

from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from trainables.training.gpus import has_bf16
from trialtree import Config, Setup

Precision = Literal["fp32", "bf16", "fp16"]

_SET_ELSEWHERE = {
    "train_batch_size": "the batches that the steps take",
    "train_micro_batch_size_per_gpu": "engine.gradient_accumulation",
    "gradient_accumulation_steps": "engine.gradient_accumulation",
    "gradient_clipping": "the optimiser's clip",
    "optimizer": "the optimiser's settings",
    "scheduler": "the steps' rate",
    **dict.fromkeys(("fp16", "bf16", "bfloat16", "amp", "torch_autocast"), "engine.precision"),
    "zero_optimization.stage": "engine.zero_stage",
    "zero_optimization.offload_optimizer": "engine.offload",
    "zero_optimization.cpu_offload": "engine.offload",
}
"""DeepSpeed's settings that the loop relies on, each with what decides it."""


class Engine(Config):
    """How DeepSpeed computes a step. These settings change neither the batch nor the loss."""

    zero_stage: Literal[0, 1, 2, 3] = 0
    """The ZeRO stage. Stage 1 shards the optimiser's state across a trial's workers, stage 2 also
    the gradients, and stage 3 also the weights."""
    precision: Precision = "fp32"
    """With bf16 or fp16, the forward pass runs under autocast. Trained weights stay in fp32."""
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
    offload: bool = False
    """Whether the optimiser's state is kept and updated in the host's memory. It needs ZeRO."""
    gradient_checkpointing: bool = False
    """Whether the backward pass recomputes each layer's activations, which saves their memory."""
    deepspeed: dict[str, Any] | None = None
    """Further settings for DeepSpeed, which are merged into the loop's own."""
    auto: bool = False
    """Whether the GPUs' abilities decide `precision` and `compile`, where those are not given."""

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.offload and not self.zero_stage:
            raise ValueError("offload needs a zero_stage of 1, 2 or 3")
        if self.plain and (self.compile or self.pack):
            raise ValueError(
                "compile and pack can't be used with ZeRO 3, gradient checkpointing or fp16"
            )
        for key, value in _entries(self.deepspeed or {}):
            if key in _SET_ELSEWHERE:
                raise ValueError(f"remove deepspeed.{key}, and use {_SET_ELSEWHERE[key]} instead")
            if value == "auto":
                raise ValueError(
                    f"deepspeed.{key} is `auto`, which only transformers' Trainer fills in. Give "
                    "it a value, or remove it"
                )
        return self

    def __hash__(self) -> int:
        return hash(tuple(value for name, value in self if name != "deepspeed"))

    @property
    def plain(self) -> bool:
        """Whether losses must call the model's own forward pass, and take no fast path.

        ZeRO 3 and gradient checkpointing hook into that pass. In fp16, gradients that are computed
        ahead of the backward pass would miss the loss scale.
        """
        return self.zero_stage == 3 or self.gradient_checkpointing or self.precision == "fp16"

    def choose(self, setup: Setup, *, graphs: bool = True) -> tuple[Self, tuple[str, ...]]:
        """Return the engine with the choices of `auto` made, and notes that state them.

        Call it in `prepare`, so that stages get the choices as arguments. `graphs` says whether
        the loss can use CUDA graphs. Only what has passed the tests on a GPU is chosen, which
        rules out fp16, and graphs with offload or with several workers.
        """
        if not self.auto:
            return self, ()
        known = setup.compute_capabilities
        unable = [model for model in setup.gpus if not has_bf16(model, known.get(model))]
        able = bool(setup.gpus) and not unable
        tested = setup.workers == 1 and not (self.plain or self.pack or self.offload)
        choices = {"precision": "bf16" if able else "fp32", "compile": able and graphs and tested}
        choices = {k: v for k, v in choices.items() if k not in self.model_fields_set}
        engine = self.model_copy(update=choices | {"auto": False})
        note = (
            f"With engine.auto, training on {' and '.join(setup.gpus) or 'the CPU'} uses "
            f"{engine.precision} {'with' if engine.compile else 'without'} CUDA graphs."
        )
        if unable and "precision" in choices:
            note += (
                f" {unable[0]} is not known to have bf16. Set engine.precision to overrule that."
            )
        return engine, (note,)

    def packs(self, device: str) -> bool:
        """Return whether batches are packed on `device`, which is `cpu` or `cuda`."""
        if self.plain:
            return False
        if device == "cuda":
            return bool(self.pack) and not self.compile
        return self.pack is not False


def _entries(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield every entry of nested settings, under its dotted key."""
    for key, value in settings.items():
        yield f"{prefix}{key}", value
        if isinstance(value, dict):
            yield from _entries(value, f"{prefix}{key}.")


class AdamW(Config):
    """Settings of the optimiser. Biases, layer norms and other vectors get no weight decay."""

    lr: PositiveFloat
    """The peak learning rate."""
    eps: PositiveFloat = 1e-8
    weight_decay: NonNegativeFloat = 0.0
    clip: PositiveFloat | None = None
    """The maximum gradient norm, or null for no clipping."""
