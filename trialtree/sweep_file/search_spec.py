"""The `search` section of a sweep file."""

import graphlib
import math
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Discriminator,
    Field,
    FieldSerializationInfo,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    Tag,
    ValidatorFunctionWrapHandler,
    field_serializer,
    field_validator,
    model_validator,
)

from trialtree.core.config import Config
from trialtree.errors import suggest
from trialtree.sweep_file.report_spec import Names
from trialtree.sweep_file.seeds_spec import Rounds

Goal = Literal["maximize", "minimize"]


class Range(Config):
    """A range of numbers, including both bounds. It yields integers for an integer setting.

    For a setting that takes any number, it does so if the bounds and step were typed as integers.
    """

    low: float
    """The lower bound."""
    high: float
    """The upper bound."""
    log: bool = False
    """Whether to sample on a logarithmic scale. This needs a positive `low` and no `step`."""
    step: PositiveFloat | None = None
    """The distance between values. It must divide `high - low`."""

    @field_validator("low", "high", "step", mode="wrap")
    @classmethod
    def _keep_integers(cls, typed: Any, as_float: ValidatorFunctionWrapHandler) -> Any:
        number = as_float(typed)
        return typed if type(typed) is int else number

    @field_serializer("low", "high", "step")
    def _dump(self, number: float | None, info: FieldSerializationInfo) -> int | float | None:
        """Keep integers in a dump of the file, but not in the full one that names a study."""
        return number if number is None or info.exclude_unset else float(number)

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low must be less than high. For a single value, write [VALUE]")
        if self.log and (self.low <= 0 or self.step):
            raise ValueError("a log range must have low above 0, and can't have a step")
        width = float(self.high) - self.low
        steps = width / self.step if self.step else 1
        if math.isinf(width) or math.isinf(steps):
            raise ValueError("the range is too wide")
        if abs(steps - round(steps)) > 1e-9 or not round(steps):
            raise ValueError(
                f"steps of {self.step:g} from {self.low:g} do not end at {self.high:g}. Change "
                "step or high"
            )
        return self


Values = Annotated[
    Annotated[Range, Tag("[range]")] | Annotated[list[Any], Field(min_length=1), Tag("[list]")],
    Discriminator(lambda values: "[range]" if isinstance(values, dict | Range) else "[list]"),
]
"""The values of one searched hyperparameter: a range, or a list of choices."""


class Pruning(Config):
    """The rule by which a search stops unpromising points early."""

    curve: str | None = None
    """The logged curve to judge by, as MLflow names it. The default is the search's metric."""
    direction: Goal | None = None
    """Whether higher or lower is better on the curve. `direction.directed_search` infers it."""
    keep: Annotated[float, Field(gt=0, le=100)] = 50
    """A point continues while it is in this top percentage of completed points, at each step."""
    after_points: PositiveInt = 5
    """The number of points that must complete before any is pruned."""
    from_step: NonNegativeInt = 0
    """The first step of the curve at which a point can be pruned. It is halving's first rung."""
    rule: Literal["percentile", "halving", "hyperband"] = "percentile"
    """How points are compared. `halving` is asynchronous successive halving."""
    factor: Annotated[float, Field(gt=1)] = 3
    """One in this many points passes a rung, and the next rung is this many times as late."""
    to_step: PositiveInt | None = None
    """The curve's last step, before which the rungs end. Hyperband requires it."""

    @model_validator(mode="after")
    def _check_rule(self) -> Self:
        is_percentile = self.rule == "percentile"
        for key in ("factor", "to_step") if is_percentile else ("keep", "after_points"):
            if getattr(self, key) != type(self).model_fields[key].default:
                raise ValueError(f"the rule {self.rule} does not use {key}. Change one of them")
        if self.rule == "hyperband" and not self.to_step:
            raise ValueError("hyperband needs to_step, which is the last step of a full curve")
        if self.to_step and self.to_step <= max(self.from_step, 1):
            raise ValueError("to_step must be greater than from_step, and at least 2")
        return self


Condition = Annotated[dict[str, Any], Field(min_length=1)]
FreshSeeds = Annotated[
    Annotated[NonNegativeInt, Tag("[key]")] | Annotated[Rounds, Tag("[range]")],
    Discriminator(lambda seeds: "[range]" if isinstance(seeds, dict | Rounds) else "[key]"),
]


class VariantSearch(Config):
    """How the search of one variant differs from that of the others."""

    space: dict[str, Values | None] = Field(default_factory=dict)
    """Further hyperparameters, or other values for shared ones. Null removes one."""
    when: dict[str, Condition | None] = Field(default_factory=dict)
    """Further conditions, or other ones. Null removes one."""
    trials: PositiveInt | None = None
    """The variant's number of points. The default is that of the others."""


class Search(Config):
    """The `search` section of a sweep file: which hyperparameters to search, and how."""

    sampler: Literal["grid", "random", "sobol", "tpe", "gp"] = "tpe"
    """How points are proposed. `grid` needs a list or a step for each hyperparameter."""
    trials: PositiveInt | None = None
    """The number of points for each variant. The default is every point of a finite space."""
    metric: str
    """The validation metric to optimise. A point's objective is its mean over the trials."""
    direction: Goal = "maximize"
    """Whether to maximise or minimise the metric. If unset, `direction.of_search` infers it."""
    space: dict[str, Values]
    """The values of each hyperparameter, by its dotted key in the config. Null removes one."""
    when: dict[str, Condition] = Field(default_factory=dict)
    """The values that other hyperparameters must have for one to be searched. Null removes one."""
    variants: dict[str, VariantSearch] = Field(default_factory=dict)
    """The changes that each variant makes to the space and the budget. Null removes one."""
    per: Names = ()
    """The axes of the grid whose values are tuned separately. Points average over the others."""
    other_metrics: dict[str, Goal] = Field(default_factory=dict)
    """Further objectives, each with its direction. Null removes one."""
    seed: NonNegativeInt = 0
    """The sampler's random seed."""
    random_points: PositiveInt = 10
    """The number of points that must have ended before TPE or the GP replaces random sampling."""
    pruning: Pruning | None = None
    """The rule for stopping points early. By default, none is pruned."""
    confirm_seeds: FreshSeeds = 3
    """The number of fresh seeds for the winners on test data, or a range. 0 skips this."""
    confirm_points: PositiveInt = 3
    """With several objectives, the number of points of the Pareto front that are confirmed."""

    @property
    def objectives(self) -> dict[str, Goal]:
        """The direction of each objective, starting with `metric`."""
        return {self.metric: self.direction, **self.other_metrics}

    @property
    def most_fresh_seeds(self) -> int:
        """The number of seeds that the confirmation may run."""
        seeds = self.confirm_seeds
        return seeds.max if isinstance(seeds, Rounds) else seeds

    @property
    def parameters(self) -> list[str]:
        """The keys that any variant searches."""
        own = (name for variant in self.variants for name in self.of(variant).space)
        return list(dict.fromkeys([*self.space, *own]))

    def of(self, variant: str) -> Self:
        """Return the search of one variant."""
        own = self.variants.get(variant, VariantSearch())
        space = {k: v for k, v in (self.space | own.space).items() if v is not None}
        removed = own.space.keys() - space.keys()
        when = {k: v for k, v in (self.when | own.when).items() if v and k not in removed}
        changes = {"space": space, "when": when, "trials": own.trials or self.trials}
        return self.model_copy(update=changes | {"variants": {}})

    def study_rules(self) -> dict[str, Any]:
        """Return the keys on which a study's name depends.

        The budget and the confirmation are left out, so that changing them keeps the study. So are
        unused keys that commit 426747c lacked, so that its studies keep their names.
        """
        left_out: dict[str, Any] = dict.fromkeys(
            ("trials", "variants", "per", "confirm_seeds", "confirm_points"), True
        )
        left_out |= {key: True for key in ("when", "other_metrics") if not getattr(self, key)}
        if self.pruning and self.pruning.rule == "percentile":
            left_out["pruning"] = {"rule", "factor", "to_step"}
        return self.model_dump(mode="json", exclude=left_out)

    @model_validator(mode="before")
    @classmethod
    def _null_removes(cls, data: Any) -> Any:
        """Drop the entries that are null. A hyperparameter takes its condition with it."""
        if not isinstance(data, dict):
            return data
        data, space = dict(data), data.get("space")
        removed = [k for k, v in space.items() if v is None] if isinstance(space, dict) else []
        for key in ("space", "when", "variants", "other_metrics"):
            if isinstance(section := data.get(key), dict):
                gone = removed if key == "when" else []
                data[key] = {k: v for k, v in section.items() if v is not None and k not in gone}
            elif section is None:
                data.pop(key, None)
        return {"space": {}} | data  # The variants may have all the hyperparameters.

    @model_validator(mode="after")
    def _check_objectives(self) -> Self:
        if self.metric in self.other_metrics:
            raise ValueError(f"other_metrics repeats the metric {self.metric}")
        if self.other_metrics and self.pruning:
            raise ValueError(
                "pruning judges one curve, so it could stop points that are best in "
                "other_metrics. Keep one of the two"
            )
        return self

    @model_validator(mode="after")
    def _check_spaces(self) -> Self:
        self._check_conditions("")
        for variant in self.variants:
            self.of(variant)._check_conditions(f"variants.{variant}: ")
        if not self.parameters:
            raise ValueError("space is missing or empty. Name at least one hyperparameter in it")
        return self

    def _check_conditions(self, where: str) -> None:
        for name, condition in self.when.items():
            for key in (name, *condition):
                if key not in self.space:
                    hint = suggest(key, self.space)
                    raise ValueError(f"{where}when names {key}, which is not in the space. {hint}")
            if [] in condition.values():
                raise ValueError(f"{where}when.{name} has an empty list, so it never holds")
        try:
            graphlib.TopologicalSorter(self.when).prepare()
        except graphlib.CycleError as error:
            raise ValueError(f"{where}when has a cycle: {', '.join(error.args[1])}") from None
