"""The `search` section of a sweep file."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Discriminator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    Tag,
    field_validator,
    model_validator,
)

from trialtree.core import splits
from trialtree.core.config import Config


def _validation_only(metric: str) -> str:
    if splits.is_test(metric):
        raise ValueError(
            f"'{metric}' is a test metric, and a search sees validation data only. Name a "
            "metric such as valid/score; the winner is scored on the test data afterwards"
        )
    if not splits.is_validation(metric):
        raise ValueError(
            f"'{metric}' may be a test metric. A search takes one whose name holds any of "
            f"{', '.join(splits.VALIDATION)}, such as valid/{metric}"
        )
    return metric


ValidationMetric = Annotated[str, AfterValidator(_validation_only)]


class Range(Config):
    """Both ends are included. The values are integers where the setting is one."""

    low: float
    high: float
    log: bool = False
    step: PositiveFloat | None = None

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low must be less than high. For one value, write a list of one")
        if self.log and (self.low <= 0 or self.step):
            raise ValueError("a log range needs a low above 0, and takes no step")
        steps = (self.high - self.low) / self.step if self.step else 1
        if abs(steps - round(steps)) > 1e-9 or not round(steps):
            raise ValueError(f"steps of {self.step:g} from {self.low:g} miss {self.high:g}")
        return self


Values = Annotated[
    Annotated[Range, Tag("[range]")] | Annotated[list[Any], Field(min_length=1), Tag("[list]")],
    Discriminator(lambda values: "[range]" if isinstance(values, dict | Range) else "[list]"),
]


class Pruning(Config):
    curve: ValidationMetric | None = None
    """A curve that trials log, as MLflow names it. Left out, it is the search's metric."""
    direction: Literal["maximize", "minimize"] | None = None
    """Of the curve. Left out, it is the search's."""
    keep: Annotated[float, Field(gt=0, le=100)] = 50
    """A point goes on while it is among this best percentage of the complete ones."""
    after_points: PositiveInt = 5
    """Nothing is pruned until so many points are complete."""
    from_step: NonNegativeInt = 0


class Search(Config):
    sampler: Literal["grid", "random", "tpe"] = "tpe"
    trials: PositiveInt | None = None
    """Points for each variant. Left out, it is the whole of a finite space."""
    metric: ValidationMetric
    direction: Literal["maximize", "minimize"] = "maximize"
    space: Annotated[dict[str, Values], Field(min_length=1)]
    """By the dotted key of the config."""
    seed: NonNegativeInt = 0
    """Of the sampler."""
    random_points: PositiveInt = 10
    """TPE draws at random until so many points have a score."""
    pruning: Pruning | None = None
    confirm_seeds: NonNegativeInt = 3
    """Fresh seeds on which the winner meets the test data."""

    @model_validator(mode="after")
    def _curve_has_a_direction(self) -> Self:
        rule = self.pruning
        a_loss = rule and rule.curve and re.search("loss|error|perplexity", rule.curve)
        if rule and a_loss and rule.direction is None and self.direction == "maximize":
            raise ValueError(
                f"{rule.curve} sounds better when lower, but the search maximises. Give "
                "pruning.direction: minimize or maximize"
            )
        return self

    @field_validator("space", mode="before")
    @classmethod
    def _null_removes(cls, space: Any) -> Any:
        if not isinstance(space, dict):
            return space
        return {name: values for name, values in space.items() if values is not None}
