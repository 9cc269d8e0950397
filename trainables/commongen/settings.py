"""The settings that stages read. Each stage is handed only its own."""

from pydantic import Field, NonNegativeInt, PositiveInt

from trainables.training.config import AdamW
from trialtree import Config


class Training(Config):
    """One run of the optimiser."""

    optimiser: AdamW
    epochs: PositiveInt = 10
    batch_size: PositiveInt = 32
    """Over all workers."""
    warmup_steps: NonNegativeInt = 0
    """The rate rises for this many steps, then falls linearly to zero. With 0 it is constant."""
    source_tokens: int = Field(default=48, ge=3)
    """Longer inputs are cut."""
    target_tokens: int = Field(default=128, ge=3)
    """Longer sentences are cut."""


class Decoding(Config):
    """Beam search. Nothing is taken from the checkpoint's own generation settings."""

    beams: PositiveInt = 5
    min_tokens: NonNegativeInt = 0
    max_tokens: int = Field(default=128, ge=3)
    no_repeat_ngram: NonNegativeInt = 3
    """No n-gram of this length occurs twice. 0 allows all."""
    length_penalty: float = 1.0
    early_stopping: bool = True
    """Stop as soon as there are `beams` finished sentences."""
    batch_size: PositiveInt = 64
