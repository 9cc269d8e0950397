"""The settings that stages read. Each stage receives only the ones that it needs."""

from typing import Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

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


class NeuroLogic(Config):
    """The settings of NeuroLogic decoding. The defaults are those of its authors for BART."""

    beams: PositiveInt = 20
    min_tokens: NonNegativeInt = 5
    max_tokens: int = Field(default=32, ge=3)
    length_penalty: float = 0.1
    prune: PositiveInt = 50
    """The number of likeliest continuations, over the whole beam, that each step chooses from."""
    tolerance: NonNegativeInt = 2
    """The number of concepts by which a hypothesis may trail the one that has the most."""

    @model_validator(mode="after")
    def _check_prune(self) -> Self:
        if self.prune < self.beams:
            raise ValueError(f"prune must be at least beams ({self.beams}) to fill the beam")
        return self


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
    neurologic: NeuroLogic | None = None
    """The settings with which NeuroLogic writes the scored sentences, or null for beam search.

    It shares only `no_repeat_ngram` and `batch_size`. Validation always uses beam search, so
    trials that differ only in this setting share their training.
    """
