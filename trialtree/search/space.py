"""A search space: its dimensions, the conditions under which each is searched, and its points."""

import itertools
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from optuna.distributions import BaseDistribution

from trialtree.core.trial import Trial, label
from trialtree.errors import InputError, suggest
from trialtree.planning.plan import Plan
from trialtree.search.dimension import Dimension, as_setting, coerced, dimension_of, param
from trialtree.sweep_file import limits
from trialtree.sweep_file.nested import lookup
from trialtree.sweep_file.search_spec import Range

Params = dict[str, Any]
"""A point as Optuna stores it: a number, string, bool or None for each dotted config key.

A parameter whose condition does not hold is left out, and keeps the config's own value.
"""

ABSENT = "(not set)"
MAX_CASES = 10_000
"""The limit on the combinations of values of the parameters that conditions name."""


def identity(params: Params) -> str:
    """Return a string that identifies a point, whatever the order of its parameters."""
    return json.dumps(params, sort_keys=True)


class Space:
    """The dimensions of a search. Its `size` is infinite if any of them is continuous."""

    def __init__(
        self,
        plan: Plan,
        declared: dict[str, Range | list[Any]],
        axes: dict[str, Any] | None = None,
    ) -> None:
        """The values are checked at `axes`, by default the plan's first. They name the variant."""
        assert plan.sweep.spec.search
        self._axes, path = axes or plan.axes[0], plan.sweep.path
        search = plan.sweep.spec.search.of(self._axes["variant"])
        self.dimensions: dict[str, Dimension] = {}
        """The dimensions by name. Each comes after those that its condition names."""
        self.conditions: dict[str, dict[str, list[Any]]] = {}
        """For each conditional dimension, the values that each of some others may have."""
        for name in declared:
            self._add(plan, name, declared, search.when)
        switches = [
            name for name in self.dimensions if any(name in c for c in self.conditions.values())
        ]
        self._cases = list(itertools.islice(self._cases_from({}, switches), MAX_CASES + 1))
        if len(self._cases) > MAX_CASES:
            raise InputError(
                f"{path}: search.when: the parameters that it depends on have more than the limit "
                f"of {MAX_CASES:,} combinations. Give them fewer values."
            )
        self.size: float = math.inf
        if all(self.dimensions[name].values for c in self._cases for name in self._free(c)):
            self.size = sum(math.prod(map(len, self._values(self._free(c)))) for c in self._cases)
        if (points := min(search.trials or math.inf, self.size)) < math.inf:
            where, fix = f"{path}: the search", "Set search.trials to fewer points."
            limits.check_trials(int(points) * len(plan.axes), where, fix)

    def point(self, value_of: Callable[[str], Any]) -> Params:
        """Return a point. `value_of` is asked in turn for each parameter whose condition holds."""
        params: Params = {}
        for name in self.dimensions:
            if self._applies(name, params):
                params[name] = value_of(name)
        return params

    def holds(self, params: Params) -> bool:
        """Return whether a point lies in the space."""
        return all(self.dimensions[name].holds(value) for name, value in params.items())

    def rounded(self, params: Params) -> Params:
        """Return a point with its sampled floats rounded."""
        return self.point(lambda name: self.dimensions[name].rounded(params[name]))

    def settings(self, params: Params) -> dict[str, Any]:
        """Return the config values of a point, by dotted key."""
        return self.point(lambda name: self.dimensions[name].setting(params[name]))

    def distributions_of(self, params: Params) -> dict[str, BaseDistribution]:
        """Return the Optuna distribution of each of a point's parameters."""
        return {name: self.dimensions[name].distribution for name in params}

    def of(self, plan: Plan, trial: Trial) -> Params:
        """Return the point that a trial's config corresponds to. It may lie outside the space."""

        def own(name: str) -> Any:
            if (value := lookup(trial.settings, name.split("."), ABSENT)) is ABSENT:
                return param(lookup(trial.config, name.split("."), ABSENT))
            return param(as_setting(plan, trial.axes, name, value))

        return self.point(own)

    def corner(self, end: int) -> Params:
        """Return the point with every dimension at its first (`end=0`) or last (`end=1`) value."""
        return self.point(lambda name: param(self.dimensions[name].ends[end]))

    def probes(self) -> Iterator[dict[str, Any]]:
        """Yield each choice, and both bounds of each range, as a small change to the config."""
        for name, d in self.dimensions.items():
            values = d.values if d.categorical else d.ends
            for value in values or ():
                yield self._enabling(name) | {name: value}

    def grid(self) -> Iterator[Params]:
        """Yield every point of a finite space, ordered so that neighbours have little in common.

        In the usual order, hundreds of consecutive trials would differ only in settings of late
        stages, and would all wait for the same early stage. To avoid that, each dimension's index
        is shifted by the sum of the indices before it.
        """
        for case in self._cases:
            names = self._free(case)
            values = self._values(names)
            for number in range(math.prod(map(len, values))):
                chosen, index = dict(case), 0
                for name, choices in zip(names, values, strict=True):
                    number, digit = divmod(number, len(choices))
                    index += digit
                    chosen[name] = param(choices[index % len(choices)])
                yield self.point(chosen.__getitem__)

    def _add(
        self,
        plan: Plan,
        name: str,
        declared: dict[str, Range | list[Any]],
        when: Mapping[str, Mapping[str, Any]],
    ) -> None:
        """Add a dimension, after those that its condition names."""
        if name in self.dimensions:
            return
        for other, given in when.get(name, {}).items():
            self._add(plan, other, declared, when)
            where, switch = f"{plan.sweep.path}: search.when.{name}", self.dimensions[other]
            if switch.values is None:
                raise InputError(f"{where}: {other} is continuous. Give it a list or a step.")
            axes = self._axes | self._enabling(other)
            listed = given if isinstance(given, list) else [given]
            allowed = [coerced(plan, axes, other, value, where) for value in listed]
            for value in allowed:
                if not switch.holds(value):
                    hint = suggest(label(value), map(label, switch.values[:20]))
                    raise InputError(f"{where}: {other} is never {label(value)}. {hint}")
            self.conditions.setdefault(name, {})[other] = allowed
        axes = self._axes | self._enabling(name)
        self.dimensions[name] = dimension_of(plan, axes, name, declared[name])

    def _enabling(self, name: str) -> dict[str, Any]:
        """Return settings under which a dimension's condition holds."""
        settings: dict[str, Any] = {}
        for other, allowed in self.conditions.get(name, {}).items():
            settings = self._enabling(other) | settings | {other: allowed[0]}
        return settings

    def _applies(self, name: str, params: Params) -> bool:
        return all(
            other in params and label(params[other]) in map(label, allowed)
            for other, allowed in self.conditions.get(name, {}).items()
        )

    def _cases_from(self, case: Params, switches: list[str]) -> Iterator[Params]:
        """Yield each way to extend `case` by values of the parameters that conditions name."""
        if not switches:
            yield case
        elif not self._applies(name := switches[0], case):
            yield from self._cases_from(case, switches[1:])
        else:
            for value in self.dimensions[name].values or ():
                yield from self._cases_from(case | {name: param(value)}, switches[1:])

    def _free(self, case: Params) -> list[str]:
        """Return the other parameters that are searched in a case."""
        return [name for name in self.dimensions if name not in case and self._applies(name, case)]

    def _values(self, names: Iterable[str]) -> list[Sequence[Any]]:
        return [self.dimensions[name].values or () for name in names]
