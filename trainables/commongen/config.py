"""The settings of a trial. The defaults are the paper's method."""

from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt

from trainables.commongen.masking import Layout, Selection
from trainables.commongen.settings import Decoding, Training
from trainables.commongen.study import Data
from trainables.training.config import AdamW, Engine
from trialtree import Config

LOWEST_16_BIT_RATE = 1e-5
"""The learning rate below which stage one computes in fp32, whatever the engine's precision.

BART's published weights have 16 bits, so one in eight lies exactly between two bf16 numbers. The
smallest update then decides how it is rounded, and moves it by thousands of times the paper's
rate. In fp16, such an update would be rounded away.
"""


class Pretraining(Training):
    """The training settings of stage one."""

    optimiser: AdamW = AdamW(lr=1e-7)


class Finetuning(Training):
    """The training settings of stage two."""

    optimiser: AdamW = AdamW(lr=2e-5)
    warmup_steps: NonNegativeInt = 10_000


class CommonGenConfig(Config):
    """The settings of two-stage BART, its ablations and plain fine-tuning."""

    model: str = "facebook/bart-large"
    """The Hub id or folder of a BART, T5 or GPT-2, or one of tiny-bart, tiny-t5 and tiny-gpt2."""
    data: Data = Data()
    """The data to train and score on."""
    n: PositiveInt | None = None
    """The number of rows to fine-tune on, drawn by the seed, or null for all rows.

    A continual run draws this many rows of each size.
    """

    pretrain: bool = True
    """Whether stage one runs."""
    pretrain_on: Literal["all", "sampled"] = "all"
    """Whether stage one sees all training sentences, or only those sampled for stage two."""
    mask_probability: float = Field(default=0.5, ge=0, le=1)
    """The probability that stage one masks a word."""
    masking: Selection = "independent"
    """Whether to mask each word independently, or a fixed count as the authors' code does."""
    pretraining: Pretraining = Pretraining()
    """The training settings of stage one."""
    share_every: PositiveInt | None = 1
    """The number of epochs after which stage one stores its state, or null for never.

    At a constant rate, trials that differ only in stage one's length share these states. Each
    takes 12 bytes per parameter. The setting changes no result.
    """

    masks: Layout = "around"
    """Where the masks go in the input of stage two.

    "around" puts one before each concept and one at the end. "before" omits the last one, as the
    authors' code does. "none" uses no masks. "spaced" has none either, but a space before the
    first concept, which is then tokenised as it is after a mask. "random" is the paper's Random
    Mask, which applies to both stages.
    """
    finetuning: Finetuning = Finetuning()
    """The training settings of stage two."""
    validate_every: PositiveInt = 1
    """The number of epochs between validations. The weights that validate best are kept."""

    decoding: Decoding = Decoding()
    """The decoding settings, for both validation and scoring."""
    engine: Engine = Engine()
    """The DeepSpeed, precision and speed settings."""
    ratings: tuple[str, ...] | None = None
    """The paths of filled-in rating sheets. Any list, even an empty one, reports `human`."""

    def pretraining_engine(self) -> Engine:
        """Return the engine of stage one, whose updates may be too small for 16 bits."""
        if self.pretraining.optimiser.lr >= LOWEST_16_BIT_RATE:
            return self.engine
        return self.engine.model_copy(update={"precision": "fp32"})

    def shortened(self) -> Self:
        """Return the config for a smoke run, which trains each stage for one epoch.

        `n` is unset because a smoke run keeps few rows anyway. The warm-up is removed because it
        would hide a learning rate at which training diverges.
        """
        short = {"epochs": 1, "warmup_steps": 0}
        stages = {name: getattr(self, name) for name in ("pretraining", "finetuning")}
        changes = {name: stage.model_copy(update=short) for name, stage in stages.items()}
        return self.model_copy(update=changes | {"n": None})
