"""One searched parameter, validated against the config and expressed as an Optuna distribution."""

import math
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import optuna
from optuna import distributions
from pydantic import ValidationError

from trialtree.core.config_forms import settings_of
from trialtree.core.trial import distinct, label
from trialtree.errors import InputError
from trialtree.planning.plan import Plan
from trialtree.sweep_file import limits
from trialtree.sweep_file.nested import lookup
from trialtree.sweep_file.schema import stored
from trialtree.sweep_file.search_spec import Range

DIGITS = 6
"""Sampled floats keep this many significant digits, so that trial names are easy to type."""


def param(value: Any) -> Any:
    """Return a config value as an Optuna choice.

    Lists and mappings become their labels, because Optuna doesn't accept them.
    """
    return label(value) if isinstance(value, list | dict) else value


@dataclass(frozen=True)
class Dimension:
    """One searched parameter and the values that it can take."""

    distribution: distributions.BaseDistribution
    values: Sequence[Any] | None
    """The values as the config reads them, or None for a continuous range."""
    ends: tuple[Any, Any]
    """The first and last choice, or the lower and upper bound of a range."""
    log: bool = False

    @property
    def categorical(self) -> bool:
        """Whether the dimension is a list of choices rather than a range."""
        return isinstance(self.distribution, distributions.CategoricalDistribution)

    def holds(self, sampled: Any) -> bool:
        """Return whether a value is one that this dimension can take."""
        if self.categorical:
            return any(label(sampled) == label(value) for value in self.values or ())
        if isinstance(sampled, bool) or not isinstance(sampled, int | float):
            return False
        if self.values is None:
            return self.ends[0] <= sampled <= self.ends[1]
        return sampled in self.values

    def rounded(self, sampled: Any) -> Any:
        """Round a sampled float to the nearest step, or to `DIGITS` digits within the bounds."""
        if self.categorical or isinstance(sampled, int):
            return sampled
        if self.values is not None:
            return min(self.values, key=lambda value: abs(value - sampled))
        return min(max(float(f"{sampled:.{DIGITS}g}"), self.ends[0]), self.ends[1])

    def setting(self, sampled: Any) -> Any:
        """Return the config value that a sampled value represents. This reverses `param`."""
        if self.categorical:
            return next(value for value in self.values or () if label(value) == label(sampled))
        return sampled

    def position(self, sampled: Any) -> float:
        """Return where a number lies within a range, from 0 to 1 on the range's own scale."""
        scale = math.log if self.log else float
        low, high = map(scale, self.ends)
        return float((scale(sampled) - low) / (high - low))

    def at(self, share: float) -> Any:
        """Return the value that has this share of evenly spread values below it."""
        if self.values is not None and not self.log:
            return param(self.values[int(share * len(self.values))])
        low, high = self.ends
        if self.values is not None:  # Each integer stands for the numbers that round to it.
            return max(round((low - 0.5) * ((high + 0.5) / (low - 0.5)) ** share), low)
        value = low * (high / low) ** share if self.log else low + share * (high - low)
        return self.rounded(value)

    def suggest(self, trial: optuna.Trial, name: str) -> Any:
        """Return the rounded value that an Optuna trial's sampler draws for this dimension."""
        d, value = self.distribution, None
        if isinstance(d, distributions.CategoricalDistribution):
            value = trial.suggest_categorical(name, d.choices)
        elif isinstance(d, distributions.IntDistribution):
            value = trial.suggest_int(name, d.low, d.high, step=d.step, log=d.log)
        elif isinstance(d, distributions.FloatDistribution):
            value = trial.suggest_float(name, d.low, d.high, step=d.step, log=d.log)
        return self.rounded(value)


def dimension_of(
    plan: Plan, axes: dict[str, Any], name: str, declared: Range | list[Any]
) -> Dimension:
    """Build a dimension from a declared list or range, and validate it at these axes."""
    where = f"{plan.sweep.path}: search.space.{name}"

    def coerce(value: Any) -> Any:
        return coerced(plan, axes, name, value, where)

    if isinstance(declared, list):
        values = [coerce(value) for value in declared]
        if len(distinct(values)) < len(values):
            raise InputError(f"{where} lists a value twice.")
        choices = distributions.CategoricalDistribution([param(value) for value in values])
        return Dimension(choices, values, (values[0], values[-1]))

    step, log = declared.step, declared.log
    bounds = declared.low, declared.high
    low, high = (coerce(int(end) if end == int(end) else end) for end in bounds)
    if _typed_as_floats(plan, name, declared):
        with suppress(InputError):  # A strict integer setting refuses floats.
            low, high = (coerce(float(end)) for end in bounds)
    if not all(type(end) in (int, float) for end in (low, high)):
        raise InputError(f"{where}: {name} is not a number, so give a list instead of a range.")
    if isinstance(low, int) and isinstance(high, int):
        if high - low >= sys.maxsize:
            raise InputError(f"{where}: the range is too wide.")
        if step and step != int(step):
            raise InputError(f"{where}: {name} is an integer, so its step can't be {step:g}.")
        integers = distributions.IntDistribution(low, high, log=log, step=int(step or 1))
        return Dimension(integers, range(low, high + 1, int(step or 1)), (low, high), log)
    floats = distributions.FloatDistribution(low, high, log=log, step=step)
    if not step:
        return Dimension(floats, None, (float(low), float(high)), log)
    if (count := round((high - low) / step)) > limits.MAX_STEPS:
        raise InputError(
            f"{where} has more than the limit of {limits.MAX_STEPS:,} steps. Use a larger step, "
            "or none."
        )
    steps = [float(f"{low + i * step:.12g}") for i in range(count + 1)]
    return Dimension(floats, steps, (steps[0], steps[-1]))


def coerced(plan: Plan, axes: dict[str, Any], name: str, value: Any, where: str) -> Any:
    """Return a value as the config reads it. A rate of 1 becomes a float, for example.

    An unknown key, or a value of the wrong type, raises `InputError`. A value that one of the
    config's validators refuses is kept, because it may be valid in another combination.
    """
    try:
        return as_setting(plan, axes, name, value)
    except InputError as error:
        if _is_mistake(error, name):
            cause = str(error).splitlines()[0].partition(": ")[2]
            raise InputError(f"{where}: {cause}") from error
    own = lookup(plan.trials[0].config, name.split("."), None)
    if {type(own), type(value)} == {int, float} and value % 1 == 0:
        return type(own)(value)
    return value


def _is_mistake(error: InputError, name: str) -> bool:
    """Return whether the config's declared fields refuse a key or its value."""
    keys, cause = name.split("."), error.__cause__
    return isinstance(cause, ValidationError) and any(
        problem["type"] not in ("value_error", "assertion_error")
        and (keys[-1] in problem["loc"] or any(last in keys for last in problem["loc"][-1:]))
        for problem in cause.errors()
    )


def _typed_as_floats(plan: Plan, name: str, declared: Range) -> bool:
    """Return whether a range was typed with a float.

    A stored sweep may hold floats for bounds that were typed as integers, so its trials decide.
    """
    search = stored(plan.origin).search if plan.origin else None
    if plan.origin and plan.origin.trials and search and search.space.get(name) == declared:
        return any(isinstance(trial.axes.get(name), float) for trial in plan.origin.trials)
    return any(isinstance(n, float) for n in (declared.low, declared.high, declared.step))


def as_setting(plan: Plan, axes: dict[str, Any], name: str, value: Any) -> Any:
    """Return a value as the config holds it, unless a validator would change that once more."""

    def read(given: Any) -> Any:
        return lookup(settings_of(plan.config_at(axes | {name: given})), name.split("."), given)

    held = read(value)
    with suppress(InputError):
        if held == value or read(held) == held:
            return held
    return value
