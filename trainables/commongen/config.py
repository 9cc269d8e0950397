"""The settings of a trial. The defaults are the paper's method."""

from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt

from trainables.commongen.masking import Layout, Selection
from trainables.commongen.settings import Decoding, Training
from trainables.commongen.study import Data
from trainables.training.config import AdamW, Engine
from trialtree import Config


class Pretraining(Training):
    optimiser: AdamW = AdamW(lr=1e-7)


class Finetuning(Training):
    optimiser: AdamW = AdamW(lr=2e-5)
    warmup_steps: NonNegativeInt = 10_000


class CommonGenConfig(Config):
    """Two-stage BART, its ablations, and plain fine-tuning."""

    model: str = "facebook/bart-large"
    """A BART, T5 or GPT-2 on the Hub or in a folder; or tiny-bart, tiny-t5 or tiny-gpt2."""
    data: Data = Data()
    n: PositiveInt | None = None
    """Fine-tune on this many rows, drawn by the seed; in a continual run, of each size."""

    pretrain: bool = True
    """Whether stage one runs."""
    pretrain_on: Literal["all", "sampled"] = "all"
    """Stage one sees all training sentences, or only those that stage two is given."""
    mask_probability: float = Field(default=0.5, ge=0, le=1)
    masking: Selection = "independent"
    """Mask each word independently, or a fixed count of them as the authors' code does."""
    pretraining: Pretraining = Pretraining()

    masks: Layout = "around"
    """Where stage two's masks go. "before" lacks the last, as in the authors' code. "random" is
    the paper's Random Mask, and applies to both stages."""
    finetuning: Finetuning = Finetuning()
    validate_every: PositiveInt = 1
    """Epochs between the validations that select the weights."""

    decoding: Decoding = Decoding()
    engine: Engine = Engine()
    ratings: tuple[str, ...] | None = None
    """Paths of filled-in rating sheets. With a list, even an empty one, `human` is reported."""

    def shortened(self) -> Self:
        """Without `n`, since a smoke run keeps few rows anyway, and without a warm-up, in which
        the rate would never reach a value that diverges."""
        short = {"epochs": 1, "warmup_steps": 0}
        stages = {name: getattr(self, name) for name in ("pretraining", "finetuning")}
        changes = {name: stage.model_copy(update=short) for name, stage in stages.items()}
        return self.model_copy(update=changes | {"n": None})
