"""The settings of a lifelong trial. Defaults are the paper's, or ACM's where it is silent."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    PositiveInt,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from trainables.common.choices import named_or_function
from trainables.data.declaration import OwnTask
from trainables.data.tasks import NAMES
from trainables.lifelong.learning import Learning
from trainables.lifelong.network import Format, Training
from trainables.lifelong.orders import ORDERS, SIMILAR
from trainables.training.config import AdamW, Engine
from trialtree import Config, Function

Method = Literal[
    "dmea",
    "acm",
    "adapter_cl",
    "adapter_lamol",
    "finetune",
    "ewc",
    "lamol",
    "multitask",
    "real_replay",
    "untrained",
    "copy_input",
]
Switch = Annotated[Function | bool, named_or_function(True, False)]
Similarity = Annotated[
    Function | str, named_or_function("subspace", "frequency", "representation")
]

WHOLE_MODEL = ("finetune", "ewc", "lamol", "multitask", "real_replay")
SCENARIOS = ("similar", "random")
SUMMARIES = ("score", "forgetting", "bwt", "fkt")
"""These stand beside the tasks' names among a trial's metrics."""
TINY = "tiny"


class Data(Config):
    train_rows: PositiveInt | None = None
    """Of each task. Null takes the paper's sizes, and all of an own task."""
    eval_rows: PositiveInt | None = None
    """Of each task's validation set, and of its test set."""
    allow_partial: bool = False
    """Accept excerpts of WikiSQL, CNN/DailyMail and SQuAD where the whole is missing."""
    max_tokens: Annotated[int, Field(ge=16)] = 1014
    """Of a whole sequence. A longer one loses the end of its context."""
    context_tokens: PositiveInt | None = None
    """Cut every context to this length."""


class Lifelong(Learning):
    method: Method = "dmea"
    """See methods.py."""
    tasks: dict[str, OwnTask] = Field(default_factory=dict)
    """The user's own tasks, by name."""
    order: str | tuple[str, ...] = "similar-1"
    """The name of an order, or a list of tasks."""
    by_order: dict[str, Learning] = Field(default_factory=dict)
    """Changes for the scenario `similar` or `random`, then for an order: its name, or `a+b+c`."""
    by_task: dict[str, Learning] = Field(default_factory=dict)
    """Changes for a task. They apply last."""
    first_tasks: PositiveInt | None = None
    """Stop after this many tasks."""
    model: str = "openai-community/gpt2"
    """A GPT-2 on the Hub or in a folder. `tiny` is the demo's, and brings synthetic tasks."""
    revision: str | None = None
    """The model's commit on the Hub. Null takes the cached or else the latest one."""
    data: Data = Data()
    engine: Engine = Engine()
    fkt: bool = False
    """Also learn each task alone, to report forward transfer (eq. 10)."""

    transfer: bool = True
    """DMEA fuses the modules of the most similar old tasks (eq. 4, 5)."""
    similarity: Similarity = "subspace"
    """A function takes the new and an old task's `Traits`, and returns a number."""
    scaling: Switch = True
    """DMEA scales the replayed loss by eta (eq. 8). A function stands in for `scaling.eta`."""
    initialization: Switch = True
    """DMEA starts the coefficients from word frequencies (eq. 3), and not from ±c. A function
    stands in for `initialise.initial_coefficients`."""
    replay: bool = True
    """False takes replay out of any method that has it."""
    representations: PositiveInt = 500
    """Examples to represent. Every `n` up to this takes the first n, and so shares the stage."""
    centre: bool = False
    """Subtract the mean representation before taking the subspace, which the paper doesn't."""
    remeasure: bool = False
    """Measure the norms of eq. 8 in every epoch, and not just before the first."""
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

    @field_validator("tasks")
    @classmethod
    def _free_names(cls, tasks: dict[str, OwnTask]) -> dict[str, OwnTask]:
        for name in tasks:
            if not re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII):
                raise ValueError(
                    f"the name {name!r} must start with a letter, and hold only letters, digits, "
                    "_ and -"
                )
            if name in (*NAMES, *SUMMARIES, *SCENARIOS, *ORDERS):
                raise ValueError(f"the name {name!r} is taken. Choose another")
        return tasks

    @field_validator("order", mode="before")
    @classmethod
    def _known_order(cls, order: Any, info: ValidationInfo) -> Any:
        if isinstance(order, list | tuple) and order:
            _check_tasks(order, info)
            if len(set(map(str, order))) < len(order):
                raise ValueError("a task is listed twice")
        elif not isinstance(order, str) or order not in ORDERS:
            raise ValueError(
                f"unknown order {order!r}. Give a list of tasks, or one of: {', '.join(ORDERS)}"
            )
        return order

    @field_validator("by_order")
    @classmethod
    def _known_orders(cls, changes: dict[str, Learning], info: ValidationInfo) -> Any:
        for name in changes:
            if "+" in name or name in NAMES or name in info.data.get("tasks", [name]):
                _check_tasks(name.split("+"), info)
            elif name not in (*SCENARIOS, *ORDERS):
                raise ValueError(
                    f"unknown order {name!r}. Give tasks as a+b+c, or one of: "
                    + ", ".join((*SCENARIOS, *ORDERS))
                )
        return changes

    @field_validator("by_task")
    @classmethod
    def _known_tasks(cls, changes: dict[str, Learning], info: ValidationInfo) -> Any:
        _check_tasks(changes, info)
        return changes

    @field_serializer("by_order", "by_task")
    def _just_the_changes(self, changes: dict[str, Learning]) -> dict[str, dict[str, Any]]:
        return {name: change.model_dump(exclude_unset=True) for name, change in changes.items()}

    @model_validator(mode="after")
    def _enough_representations(self) -> Self:
        if (n := max(self.for_task(task).n for task in self.sequence)) > self.representations:
            raise ValueError(f"n is {n}, so raise representations from {self.representations}")
        return self

    @property
    def sequence(self) -> tuple[str, ...]:
        """The tasks to learn."""
        return self._whole_order[: self.first_tasks]

    @property
    def similar(self) -> bool:
        """The scenario. Any order with other tasks than the five NLG ones counts as random."""
        return SIMILAR.issuperset(self._whole_order)

    @property
    def generates(self) -> bool:
        """Whether the method has the data generation loss, and so reads task tokens."""
        return self.method not in ("finetune", "ewc", "multitask")

    @property
    def format(self) -> Format:
        data = self.data
        return Format(data.max_tokens, data.context_tokens, self.single_pass and self.generates)

    @property
    def fixed_start(self) -> float:
        return self.c if self.c is not None else 0.15 if self.similar else 0.05

    def for_task(self, task: str | None) -> Self:
        """With the changes for this order, and for `task` if there is one."""
        order = self.order if isinstance(self.order, str) else "+".join(self.order)
        names = ("similar" if self.similar else "random", order)
        layers = [*map(self.by_order.get, names), self.by_task.get(task or "")]
        changes = [layer.model_dump(exclude_unset=True) for layer in layers if layer]
        return self.model_copy(update={k: v for change in changes for k, v in change.items()})

    def expansion(self) -> Training:
        return self._training(self.expansion_lr, self.expansion_epochs, eps=1e-6)

    def adaptation(self, task: str) -> Training:
        lr = self.lr or (3e-4 if task == "sql" else 1.75e-4)
        epochs = self.epochs or (9 if self.similar or task == "cnn" else 12)
        return self._training(lr, epochs, eps=1e-6)

    def finetuning(self) -> Training:
        return self._training(self.whole_lr, self.epochs or 9, eps=1e-4)

    def shortened(self) -> Self:
        short = {"epochs": 1, "expansion_epochs": 1}

        def cut(changes: dict[str, Learning]) -> dict[str, Learning]:
            return {name: change.model_copy(update=short) for name, change in changes.items()}

        by_name = {"by_order": cut(self.by_order), "by_task": cut(self.by_task)}
        return self.model_copy(update=short | by_name)

    @property
    def _whole_order(self) -> tuple[str, ...]:
        return ORDERS[self.order] if isinstance(self.order, str) else self.order

    def _training(self, lr: float, epochs: int, eps: float) -> Training:
        optimiser = AdamW(lr=lr, eps=eps, weight_decay=0.01, clip=1.0)
        mu = self.mu if self.generates else 0.0
        return Training(optimiser, self.engine, epochs, self.batch_size, mu)


def _check_tasks(names: Iterable[Any], info: ValidationInfo) -> None:
    if "tasks" not in info.data:  # The fault in `tasks` is the one to report.
        return
    known = (*NAMES, *info.data["tasks"])
    for name in names:
        if name not in known:
            raise ValueError(f"unknown task {name!r}. Choose from: {', '.join(known)}")
