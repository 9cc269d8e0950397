"""The settings of a lifelong trial.

The defaults are the DMEA paper's. Where the paper gives no value, they come from ACM's code.
"""

import inspect
import pkgutil
import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    Field,
    PositiveInt,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from trainables.common.choices import named_or_function
from trainables.common.explicit import explicit
from trainables.data.declaration import OwnTask
from trainables.data.tasks import NAMES
from trainables.lifelong.learning import Learning
from trainables.lifelong.network import Format, LoRA, Training
from trainables.lifelong.orders import ORDERS, SIMILAR
from trainables.training.config import AdamW, Engine
from trialtree import Config, Function

MethodName = Literal[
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
Method = Annotated[Function | MethodName, named_or_function(*get_args(MethodName))]
Switch = Annotated[Function | bool, named_or_function(True, False)]
Similarity = Annotated[
    Function | str, named_or_function("subspace", "frequency", "representation")
]

WHOLE_MODEL = ("finetune", "ewc", "lamol", "multitask", "real_replay")
"""The methods that train the whole model instead of modules."""
SCENARIOS = ("similar", "random")
SUMMARIES = ("score", "forgetting", "bwt", "fkt")
"""The names of summary metrics. No task may use one, because tasks name metrics too."""
TINY = "tiny"


class Data(Config):
    """Limits on the number and the length of examples."""

    train_rows: PositiveInt | None = None
    """The number of training rows per task. Null means the paper's size for a shipped task, and
    all rows for a user's task."""
    eval_rows: PositiveInt | None = None
    """The number of rows in each task's validation set, and in its test set."""
    allow_partial: bool = False
    """Whether to accept excerpts of WikiSQL, CNN/DailyMail and SQuAD if the full data is
    missing."""
    max_tokens: Annotated[int, Field(ge=16)] = 1014
    """The maximum length of a whole sequence. A longer one loses the end of its context."""
    context_tokens: PositiveInt | None = None
    """The maximum length of a context, or null for no separate limit."""


class Lifelong(Learning):
    """The settings of a lifelong trial: its method, tasks, model and data."""

    method: Method = "dmea"
    """The lifelong learning method: one of `methods.py`, or a user's function that takes the
    `Learner`, the next `Task` and the `options`."""
    options: dict[str, Any] = Field(default_factory=dict)
    """The keyword arguments of a user's method."""
    tasks: dict[str, OwnTask] = Field(default_factory=dict)
    """The user's own tasks, by name."""
    order: str | tuple[str, ...] = "similar-1"
    """The name of an order, or a list of tasks."""
    by_order: dict[str, Learning] = Field(default_factory=dict)
    """Overrides for a scenario (`similar` or `random`) or for an order (its name, or its tasks as
    `a+b+c`). Those of the scenario apply first."""
    by_task: dict[str, Learning] = Field(default_factory=dict)
    """Overrides for single tasks. They apply after those of `by_order`."""
    first_tasks: PositiveInt | None = None
    """Stop after this many tasks."""
    model: str = "openai-community/gpt2"
    """A causal language model on the Hub or in a folder. `tiny` selects the demo's model and
    synthetic tasks."""
    revision: str | None = None
    """The model's commit on the Hub. Null means the cached commit, or the latest if none is."""
    data: Data = Data()
    engine: Engine = Engine()
    fkt: bool = False
    """Whether to also learn each task alone, in order to report forward transfer (eq. 10)."""

    transfer: bool = True
    """Whether DMEA fuses the modules of the most similar old tasks (eq. 4 and 5)."""
    similarity: Similarity = "subspace"
    """The measure of task similarity. A user's function takes the `Traits` of the new task and of
    an old task, and returns a number."""
    scaling: Switch = True
    """Whether DMEA scales the replay loss by eta (eq. 8). A function replaces `scaling.eta`."""
    initialization: Switch = True
    """Whether DMEA initialises the coefficients from word frequencies (eq. 3) instead of ±c. A
    function replaces `initialise.initial_coefficients`."""
    replay: bool = True
    """Whether methods that replay old tasks do so."""
    representations: PositiveInt = 500
    """The number of examples to compute representations for. Each `n` up to this number uses the
    first n of them, so trials that differ in `n` share the stage."""
    centre: bool = False
    """Whether to subtract the mean representation before finding the subspace. The paper
    doesn't."""
    remeasure: bool = False
    """Whether to measure the norms of eq. 8 before every epoch instead of only the first."""
    top_k: PositiveInt = 20
    """The number of most likely tokens that sampling chooses from."""
    decoding: Literal["greedy", "top_k"] = "greedy"
    """How validation and test answers are decoded. With `top_k`, the final model's greedy score is
    also reported. Pseudo samples are always sampled."""

    module: Literal["houlsby", "lora"] = "houlsby"
    """The kind of module that is added to each layer."""
    lora: LoRA = LoRA()
    reduction_factor: PositiveInt = 16
    """The model's width divided by the width of an adapter's bottleneck."""
    new_tokens: Literal["random", "matched"] = "random"
    """How the embeddings of added tokens are drawn. `random` uses N(0, 0.02), as ACM does, and
    `matched` uses the mean and standard deviation of the model's own embeddings."""
    single_pass: bool = False
    """Whether to always prefix the task token and compute both losses in one forward pass. Only
    the `small` profile allows this."""

    @field_validator("tasks")
    @classmethod
    def _check_task_names(cls, tasks: dict[str, OwnTask]) -> dict[str, OwnTask]:
        for name in tasks:
            if not re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII):
                raise ValueError(
                    f"the name {name!r} must start with a letter and contain only letters, "
                    "digits, _ and -"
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
    def _serialise_set_fields(self, changes: dict[str, Learning]) -> dict[str, dict[str, Any]]:
        return {name: change.model_dump(exclude_unset=True) for name, change in changes.items()}

    @model_validator(mode="after")
    def _enough_representations(self) -> Self:
        n = max(self.for_task(task).n for task in self.sequence)
        if n > self.representations:
            raise ValueError(
                f"n is {n}, but representations is only {self.representations}. "
                f"Set representations to at least {n}"
            )
        return self

    @model_validator(mode="after")
    def _method_takes_the_options(self) -> Self:
        if isinstance(self.method, Function):
            signature = inspect.signature(pkgutil.resolve_name(self.method.path))
            try:
                signature.bind("learner", "task", **self.options)
            except TypeError as error:
                raise ValueError(
                    f"the method {self.method} can't be called with the learner, the task and "
                    f"the options {self.options}: {error}"
                ) from None
        return self

    @model_validator(mode="after")
    def _method_suits_zero_3(self) -> Self:
        reads_weights = self.method == "ewc" or isinstance(self.method, Function)
        remeasures = self.method == "dmea" and self.remeasure
        if self.engine.zero_stage == 3 and (reads_weights or remeasures):
            raise ValueError(
                "ewc, remeasure and a method of your own may read weights outside the forward "
                "pass, where ZeRO 3 has split them. Use zero_stage 2"
            )
        return self

    @property
    def low_rank(self) -> LoRA | None:
        """The settings of LoRA, if that is the kind of module and the method may use modules."""
        unused = self.module != "lora" or self.method in (*WHOLE_MODEL, "untrained", "copy_input")
        return None if unused else explicit(self.lora)

    @property
    def sequence(self) -> tuple[str, ...]:
        """The tasks to learn, in order, limited to `first_tasks`."""
        return self._whole_order[: self.first_tasks]

    @property
    def similar(self) -> bool:
        """Whether the scenario is `similar`: the order has no tasks besides the five NLG ones."""
        return SIMILAR.issuperset(self._whole_order)

    @property
    def generates(self) -> bool:
        """Whether the method uses the data generation loss, and therefore task tokens."""
        return self.method not in ("finetune", "ewc", "multitask")

    @property
    def format(self) -> Format:
        """The settings that turn an example into tokens."""
        data = self.data
        return Format(data.max_tokens, data.context_tokens, self.single_pass and self.generates)

    @property
    def fixed_start(self) -> float:
        """The value of `c`, or the scenario's default if `c` is null."""
        if self.c is not None:
            return self.c
        return 0.15 if self.similar else 0.05

    def for_task(self, task: str | None) -> Self:
        """Return a copy with this order's overrides applied, and those of `task` if given."""
        order = self.order if isinstance(self.order, str) else "+".join(self.order)
        names = ("similar" if self.similar else "random", order)
        overrides = [*map(self.by_order.get, names), self.by_task.get(task or "")]
        changes = [override.model_dump(exclude_unset=True) for override in overrides if override]
        return self.model_copy(update={k: v for change in changes for k, v in change.items()})

    def expansion(self) -> Training:
        """Return the training settings of the expansion stage."""
        return self._training(self.expansion_lr, self.expansion_epochs, eps=1e-6)

    def adaptation(self, task: str) -> Training:
        """Return the training settings of the adaptation stage for `task`."""
        lr = self.lr or (3e-4 if task == "sql" else 1.75e-4)
        epochs = self.epochs or (9 if self.similar or task == "cnn" else 12)
        return self._training(lr, epochs, eps=1e-6)

    def finetuning(self) -> Training:
        """Return the training settings of the methods that train the whole model."""
        return self._training(self.whole_lr, self.epochs or 9, eps=1e-4)

    def shortened(self) -> Self:
        """Return a copy for a smoke run, in which every training stage lasts one epoch."""
        short = {"epochs": 1, "expansion_epochs": 1}

        def shorten(changes: dict[str, Learning]) -> dict[str, Learning]:
            return {name: change.model_copy(update=short) for name, change in changes.items()}

        by_name = {"by_order": shorten(self.by_order), "by_task": shorten(self.by_task)}
        return self.model_copy(update=short | by_name)

    @property
    def _whole_order(self) -> tuple[str, ...]:
        return ORDERS[self.order] if isinstance(self.order, str) else self.order

    def _training(self, lr: float, epochs: int, eps: float) -> Training:
        optimiser = AdamW(lr=lr, eps=eps, weight_decay=0.01, clip=1.0)
        mu = self.mu if self.generates else 0.0
        return Training(optimiser, explicit(self.engine), epochs, self.batch_size, mu)


def _check_tasks(names: Iterable[Any], info: ValidationInfo) -> None:
    if "tasks" not in info.data:  # `tasks` itself is invalid, so report only that error.
        return
    known = (*NAMES, *info.data["tasks"])
    for name in names:
        if name not in known:
            raise ValueError(f"unknown task {name!r}. Choose from: {', '.join(known)}")
