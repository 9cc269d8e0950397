"""The settings that may differ by task or order. Defaults are the paper's, or else ACM's."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from trialtree import Config


class Learning(Config):
    """How one task is learnt. A null takes its value from the task and the order's scenario."""

    expansion_epochs: PositiveInt = 6
    """Of DMEA's expansion, and of ACM's decision stage."""
    expansion_lr: PositiveFloat = 1.75e-4
    expansion_warmup: NonNegativeInt = 1000
    """In examples. The rate is constant afterwards."""
    held_share: Annotated[float, Field(ge=0, lt=1)] = 0.5
    """The share of the expansion epochs, rounded down, before the coefficients start to train."""
    c: NonNegativeFloat | None = None
    """ACM's start: +c for old modules, -c for the new. Null is 0.15 if similar, else 0.05."""
    initialization_scale: PositiveFloat = 1.0
    """The factor on DMEA's initial coefficients (eq. 3). Lower it along with `c` when the
    expansion is too short to overcome the differences between them."""
    entropy: NonNegativeFloat = 0.01
    """The weight of ACM's regulariser."""

    n: PositiveInt = 100
    """Examples behind a task's subspace."""
    epsilon: Annotated[float, Field(gt=0, le=1)] = 0.95
    """The share of the representations' energy that the subspace keeps."""
    K: PositiveInt = 1
    """Similar tasks to fuse."""

    epochs: PositiveInt | None = None
    """Null is 9, except that modules get 12 in a random order on tasks other than cnn."""
    lr: PositiveFloat | None = None
    """Of modules. Null is 1.75e-4, and 3e-4 for sql."""
    whole_lr: PositiveFloat = 6.25e-5
    """Of the methods that train the whole model."""
    batch_size: PositiveInt = 4
    """New examples in a step, over all workers. LAMOL gives half of it to an old task."""
    mu: NonNegativeFloat = 0.25
    """The weight of the data generation loss (eq. 7)."""
    replay_ratio: PositiveFloat = 0.2
    """Replayed samples for each new example, split equally among the replayed tasks."""
    tune_replayed: bool | None = None
    """Let ACM's replay train the old tasks' unshared modules too. Null is true if similar."""
    q: PositiveInt = 100
    """Examples behind each gradient norm of eq. 8."""
    ewc_lambda: NonNegativeFloat = 1e6
