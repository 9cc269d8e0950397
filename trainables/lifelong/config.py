"""The settings of a lifelong trial. Defaults are the paper's, or ACM's where it is silent."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from trainables.data.tasks import NAMES
from trainables.lifelong.network import Training
from trainables.lifelong.orders import ORDERS, SIMILAR
from trainables.settings import AdamW, Engine
from trialtree import Config, Prepared, Setup

Share = Annotated[float, Field(gt=0, le=1)]

TINY = "tiny"


class Data(Config):
    train_rows: PositiveInt | None = None
    """Of each task. Null takes the paper's sizes."""
    eval_rows: PositiveInt | None = None
    """Of each task's validation set, and of its test set."""
    allow_partial: bool = False
    """Accept excerpts of WikiSQL and CNN/DailyMail where the whole is missing."""
    max_tokens: Annotated[int, Field(ge=16)] = 1014
    """Of a whole sequence. A longer one loses the end of its context."""
    context_tokens: PositiveInt | None = None
    """Cut every context to this length."""


class Lifelong(Config):
    method: Literal["dmea", "untrained", "copy_input"] = "dmea"
    """The last two are floors: GPT-2 as it comes, and answering with the input."""
    order: str | tuple[str, ...] = "similar-1"
    """One of the paper's orders, or a list of tasks."""
    first_tasks: PositiveInt | None = None
    """Stop after this many tasks."""
    model: str = "openai-community/gpt2"
    """A GPT-2 on the Hub or in a folder. `tiny` is the demo's, and brings synthetic tasks."""
    revision: str | None = None
    """The model's commit on the Hub. Null takes the cached or else the latest one."""
    data: Data = Data()
    engine: Engine = Engine()

    transfer: bool = True
    """Fuse the modules of the most similar old tasks (eq. 4, 5)."""
    scaling: bool = True
    """Scale the replayed loss by eta (eq. 8)."""
    initialization: bool = True
    """Start the coefficients from word frequencies (eq. 3), and not from ±c."""
    replay: bool = True
    """Replay pseudo samples of the old tasks that pass through a tuned module."""

    expansion_epochs: PositiveInt = 6
    expansion_lr: PositiveFloat = 1.75e-4
    expansion_warmup: NonNegativeInt = 1000
    """In examples. The rate is constant afterwards."""
    held_share: Annotated[float, Field(ge=0, lt=1)] = 0.5
    """The share of the expansion epochs, rounded down, before the coefficients start to train."""
    c: NonNegativeFloat | None = None
    """Without `initialization`. Null is 0.15 for similar tasks and 0.05 otherwise."""

    n: PositiveInt = 100
    """Examples behind a task's subspace."""
    representations: PositiveInt = 500
    """Examples to represent. Every `n` up to this takes the first n, and so shares the stage."""
    epsilon: Share = 0.95
    """The share of the representations' energy that the subspace keeps."""
    centre: bool = False
    """Subtract the mean representation first, which the paper doesn't."""
    K: PositiveInt = 1
    """Similar tasks to fuse."""

    epochs: PositiveInt | None = None
    """Of adaptation. Null is 9 for similar tasks and for cnn, and 12 otherwise."""
    lr: PositiveFloat | None = None
    """Of adaptation. Null is 1.75e-4, and 3e-4 for sql."""
    batch_size: PositiveInt = 4
    """New examples in a step, over all workers."""
    mu: NonNegativeFloat = 0.25
    """The weight of the data generation loss (eq. 7)."""
    replay_ratio: PositiveFloat = 0.2
    """Pseudo samples for each new example, split equally among the replayed tasks."""
    q: PositiveInt = 100
    """Examples behind each gradient norm of eq. 8."""
    remeasure: bool = False
    """Measure those norms in every epoch, and not just before the first."""
    top_k: PositiveInt = 20
    """For sampling."""
    decoding: Literal["greedy", "top_k"] = "greedy"
    """Of validation and test answers. Pseudo samples are always sampled."""

    reduction_factor: PositiveInt = 16
    """The model's width over an adapter's."""
    new_tokens: Literal["random", "matched"] = "random"
    """Added embeddings: N(0, 0.02) as in ACM, or with the mean and spread of the model's own."""
    single_pass: bool = False
    """Always prefix the task token, and take both losses from one pass. Only for `small`."""

    @field_validator("order", mode="before")
    @classmethod
    def _known(cls, order: Any) -> Any:
        if isinstance(order, list | tuple) and order:
            for task in order:
                if task not in NAMES:
                    raise ValueError(f"unknown task {task!r}. Choose from: {', '.join(NAMES)}")
            if len(set(order)) < len(order):
                raise ValueError("a task is listed twice")
        elif not isinstance(order, str) or order not in ORDERS:
            raise ValueError(
                f"unknown order {order!r}. Give a list of tasks, or one of: {', '.join(ORDERS)}"
            )
        return order

    @model_validator(mode="after")
    def _enough_representations(self) -> Self:
        if self.n > self.representations:
            raise ValueError(
                f"n is {self.n}, so raise representations from {self.representations}"
            )
        return self

    @property
    def tasks(self) -> tuple[str, ...]:
        return self._whole_order[: self.first_tasks]

    @property
    def fixed_start(self) -> float:
        return self.c if self.c is not None else 0.15 if self._similar else 0.05

    def expansion(self) -> Training:
        return self._training(self.expansion_lr, self.expansion_epochs)

    def adaptation(self, task: str) -> Training:
        lr = self.lr or (3e-4 if task == "sql" else 1.75e-4)
        return self._training(lr, self.epochs or (9 if self._similar or task == "cnn" else 12))

    def prepare(self, setup: Setup) -> Prepared:
        from trainables.lifelong.inputs import prepare

        return prepare(self, setup)

    @property
    def _whole_order(self) -> tuple[str, ...]:
        return ORDERS[self.order] if isinstance(self.order, str) else self.order

    @property
    def _similar(self) -> bool:
        return SIMILAR.issuperset(self._whole_order)

    def _training(self, lr: float, epochs: int) -> Training:
        optimiser = AdamW(lr=lr, eps=1e-6, weight_decay=0.01, clip=1.0)
        return Training(optimiser, self.engine, epochs, self.batch_size, self.mu)
