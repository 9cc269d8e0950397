"""The settings that may differ by task or by order.

The defaults are the DMEA paper's. Where the paper gives no value, they come from ACM's code.
"""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from trialtree import Config


class Learning(Config):
    """How one task is learnt. The default of a null field depends on the task and the scenario."""

    expansion_epochs: PositiveInt = 6
    """The number of epochs of DMEA's expansion stage, and of ACM's decision stage."""
    expansion_lr: PositiveFloat = 1.75e-4
    """The learning rate of expansion."""
    expansion_warmup: NonNegativeInt = 1000
    """The length of expansion's warm-up, in examples. The learning rate is constant afterwards."""
    held_share: Annotated[float, Field(ge=0, lt=1)] = 0.5
    """The share of the expansion epochs, rounded down, in which the coefficients do not train."""
    c: NonNegativeFloat | None = None
    """The size of ACM's initial coefficients: +c for old modules and -c for the new one. Null
    means 0.15 in the `similar` scenario and 0.05 in the `random` one."""
    initialization_scale: PositiveFloat = 1.0
    """The factor on DMEA's initial coefficients (eq. 3). Lower it along with `c` when the
    expansion is too short to overcome the differences between them."""
    entropy: NonNegativeFloat = 0.01
    """The weight of ACM's entropy regulariser."""

    n: PositiveInt = 100
    """The number of examples that a task's subspace is computed from."""
    epsilon: Annotated[float, Field(gt=0, le=1)] = 0.95
    """The share of the representations' energy that the subspace keeps."""
    K: PositiveInt = 1
    """The number of similar tasks to fuse."""

    epochs: PositiveInt | None = None
    """The number of epochs of adaptation or fine-tuning. Null means 9, except that modules train
    for 12 in the `random` scenario on every task but cnn."""
    lr: PositiveFloat | None = None
    """The learning rate of adaptation. Null means 3e-4 for sql and 1.75e-4 for other tasks."""
    whole_lr: PositiveFloat = 6.25e-5
    """The learning rate of the methods that train the whole model."""
    batch_size: PositiveInt = 4
    """The number of new examples per step, over all workers. LAMOL uses half for an old task."""
    mu: NonNegativeFloat = 0.25
    """The weight of the data generation loss (eq. 7)."""
    replay_ratio: PositiveFloat = 0.2
    """The number of replayed samples per new example. The replayed tasks share them equally."""
    tune_replayed: bool | None = None
    """Whether ACM's replay also trains the old tasks' unshared modules. Null means true in the
    `similar` scenario and false in the `random` one."""
    q: PositiveInt = 100
    """The number of examples that each gradient norm of eq. 8 is measured on."""
    eta_epochs: PositiveInt | None = None
    """The number of equal parts of adaptation that eq. 8 counts as epochs. Null means `epochs`.
    A short run sets the paper's 9, so that eta decays as far as it does in a full run."""
    ewc_lambda: NonNegativeFloat = 1e6
    """The weight of EWC's penalty."""
