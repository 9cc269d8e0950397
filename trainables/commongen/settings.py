"""The settings that stages read. Each stage receives only the ones that it needs."""

from pydantic import Field, NonNegativeInt, PositiveInt

from trainables.training.config import AdamW
from trialtree import Config


class Training(Config):
    """The settings of one training stage."""

    optimiser: AdamW
    epochs: PositiveInt = 10
    batch_size: PositiveInt = 32
    """The number of rows in a batch, summed over all workers."""
    warmup_steps: NonNegativeInt = 0
    """The number of steps for which the learning rate rises before it falls linearly to zero.

    With 0, the learning rate is constant.
    """
    source_tokens: int = Field(default=48, ge=3)
    """The maximum number of tokens in an input. Longer inputs are truncated."""
    target_tokens: int = Field(default=128, ge=3)
    """The maximum number of tokens in a target sentence. Longer sentences are truncated."""


class Decoding(Config):
    """The settings of beam search. The checkpoint's own generation settings are ignored."""

    beams: PositiveInt = 5
    min_tokens: NonNegativeInt = 0
    max_tokens: int = Field(default=128, ge=3)
    no_repeat_ngram: NonNegativeInt = 3
    """The length of the n-grams that may not occur twice. 0 allows all repeats."""
    length_penalty: float = 1.0
    early_stopping: bool = True
    """Whether to stop as soon as there are `beams` finished sentences."""
    batch_size: PositiveInt = 64
