"""A search space, checked against the config: its points, and how Optuna knows them."""

import itertools
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from optuna import distributions

from trialtree.core.errors import InputError
from trialtree.core.trial import label
from trialtree.planning.plan import Plan
from trialtree.planning.search_spec import Range
from trialtree.planning.sweep_file import lookup

Params = dict[str, Any]
"""A point as Optuna holds it: by dotted key, a number, string, bool or null."""

ABSENT = "(not set)"
DIGITS = 6
"""Of a drawn float, so that its trial has a name that people can read and type."""


def identity(params: Params) -> str:
    return json.dumps(params, sort_keys=True)


def param(value: Any) -> Any:
    """Optuna takes no lists or mappings as choices."""
    return label(value) if isinstance(value, list | dict) else value


@dataclass(frozen=True)
class Dimension:
    distribution: distributions.BaseDistribution
    values: Sequence[Any] | None
    """As the config takes them. None for a continuous range."""
    ends: tuple[Any, Any]
    log: bool = False

    @property
    def categorical(self) -> bool:
        return isinstance(self.distribution, distributions.CategoricalDistribution)

    def holds(self, drawn: Any) -> bool:
        if self.categorical:
            return any(label(drawn) == label(value) for value in self.values or ())
        if isinstance(drawn, bool) or not isinstance(drawn, int | float):
            return False
        return (
            self.ends[0] <= drawn <= self.ends[1] if self.values is None else drawn in self.values
        )

    def rounded(self, drawn: Any) -> Any:
        if self.categorical or isinstance(drawn, int):
            return drawn
        if self.values is not None:
            return min(self.values, key=lambda value: abs(value - drawn))
        return min(max(float(f"{drawn:.{DIGITS}g}"), self.ends[0]), self.ends[1])

    def setting(self, drawn: Any) -> Any:
        if self.categorical:
            return next(value for value in self.values or () if label(value) == label(drawn))
        return drawn


class Space:
    def __init__(self, plan: Plan, declared: dict[str, Range | list[Any]]) -> None:
        self.dimensions = {name: _dimension(plan, name, v) for name, v in declared.items()}
        self.distributions = {name: d.distribution for name, d in self.dimensions.items()}
        self.size = math.prod(
            math.inf if d.values is None else len(d.values) for d in self.dimensions.values()
        )

    def holds(self, params: Params) -> bool:
        return all(d.holds(params[name]) for name, d in self.dimensions.items())

    def rounded(self, params: Params) -> Params:
        return {name: d.rounded(params[name]) for name, d in self.dimensions.items()}

    def settings(self, params: Params) -> dict[str, Any]:
        return {name: d.setting(params[name]) for name, d in self.dimensions.items()}

    def of(self, config: dict[str, Any]) -> Params:
        """Where a config stands, which may be outside the space."""
        return {name: param(lookup(config, name.split("."), ABSENT)) for name in self.dimensions}

    def corner(self, end: int) -> Params:
        """Every dimension at its first (0) or last (1) value."""
        return {name: param(d.ends[end]) for name, d in self.dimensions.items()}

    def probes(self) -> Iterator[dict[str, Any]]:
        """Each choice, and both ends of each range, as one change to the config."""
        for name, d in self.dimensions.items():
            yield from ({name: value} for value in (d.values if d.categorical else d.ends) or ())

    def grid(self) -> Iterator[Params]:
        """Every point of a finite space, in an order in which neighbours have little in common.

        In the usual order, hundreds of trials in a row would differ in late settings alone, and
        all wait for one early stage. Here each index is shifted by the sum of those before it.
        """
        values = [d.values or () for d in self.dimensions.values()]
        for number in range(int(self.size)):
            digits = []
            for choices in values:
                number, digit = divmod(number, len(choices))
                digits.append(digit)
            shifted = zip(self.dimensions, values, itertools.accumulate(digits), strict=True)
            yield {name: param(choices[index % len(choices)]) for name, choices, index in shifted}


def _dimension(plan: Plan, name: str, declared: Range | list[Any]) -> Dimension:
    where = f"{plan.sweep.path}: search.space.{name}"

    def taken(value: Any) -> Any:
        """As the config reads it: YAML's 1e-4 is text, and a rate of 1 is no integer."""
        try:
            config = plan.config_at(plan.axes[0] | {name: value})
        except InputError as error:
            cause = str(error).splitlines()[0].partition(": ")[2]
            raise InputError(f"{where}: {cause}") from error
        return lookup(config.model_dump(mode="json"), name.split("."), value)

    if isinstance(declared, list):
        values = [taken(value) for value in declared]
        if len({label(value) for value in values}) < len(values):
            raise InputError(f"{where} lists a value twice.")
        choices = distributions.CategoricalDistribution([param(value) for value in values])
        return Dimension(choices, values, (values[0], values[-1]))

    step, log = declared.step, declared.log
    low, high = (taken(int(e) if e.is_integer() else e) for e in (declared.low, declared.high))
    if not all(type(end) in (int, float) for end in (low, high)):
        raise InputError(f"{where}: {name} is no number, so give a list of values, not a range.")
    if isinstance(low, int) and isinstance(high, int):
        if step and not step.is_integer():
            raise InputError(f"{where}: {name} is an integer, so its step can't be {step:g}.")
        integers = distributions.IntDistribution(low, high, log=log, step=int(step or 1))
        return Dimension(integers, range(low, high + 1, int(step or 1)), (low, high), log)
    floats = distributions.FloatDistribution(low, high, log=log, step=step)
    if not step:
        return Dimension(floats, None, (float(low), float(high)), log)
    steps = [float(f"{low + i * step:.12g}") for i in range(round((high - low) / step) + 1)]
    return Dimension(floats, steps, (steps[0], steps[-1]))
