"""The search for one variant: its study, the points that it has, and those that it tries next."""

import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from optuna.storages import BaseStorage
from optuna.trial import TrialState

from trialtree.core import codec
from trialtree.core.errors import InputError
from trialtree.core.trial import Trial, label
from trialtree.planning.plan import Plan
from trialtree.planning.search_spec import Search
from trialtree.search import sampling
from trialtree.search.space import Params, Space, identity
from trialtree.search.study import Study
from trialtree.store.records import TrialRecord
from trialtree.store.store import Store

Status = Literal["running", "complete", "pruned", "failed"]
SETTLED = (TrialState.COMPLETE, TrialState.PRUNED)
"""The states of the points that a resumed search does not run again."""


@dataclass(eq=False)
class Candidate:
    """A point in one variant's search. It has a trial for each seed and point of the grid."""

    variant: str
    params: Params
    number: int = -1
    """The number of the point's Optuna trial, or -1 until it is added to the study."""
    optuna_state: TrialState = TrialState.RUNNING
    """The state of the point's Optuna trial."""
    trials: list[Trial] = field(default_factory=list)
    records: dict[str, TrialRecord] = field(default_factory=dict)
    status: Status = "running"
    values: list[float] = field(default_factory=list)
    """The value of each objective, once the point is complete."""
    error: str | None = None
    """The cause of a failure that is not in any trial's record, or why the config is invalid."""
    curve: dict[int, dict[str, float]] = field(default_factory=dict)
    """The values of the pruning curve, by step and then by trial id."""

    @property
    def value(self) -> float | None:
        """The value of the first objective, or None unless the point is complete."""
        return self.values[0] if self.values else None

    @property
    def name(self) -> str:
        """The point's parameters as text, such as `lr=0.1, epochs=3`."""
        return ", ".join(f"{name}={label(value)}" for name, value in self.params.items())


class Branch:
    """The search for one variant: its Optuna study, its points and its budget."""

    def __init__(
        self,
        plan: Plan,
        spec: Search,
        space: Space,
        variant: str,
        storage: BaseStorage,
        store: Store,
    ) -> None:
        self.variant, self._plan, self._spec, self._space = variant, plan, spec, space
        self._axes = [axes for axes in plan.axes if axes["variant"] == variant]
        own = [trial for trial in plan.trials if trial.axes["variant"] == variant]
        self.default = space.of(plan, own[0])
        """The config's own values. In the shipped sweeps, these are the paper's values."""
        self.invalid: dict[str, Candidate] = {}
        """The points that the config has refused, by identity. They use none of the budget."""
        self.examples = self._find_examples()
        """Valid points that between them have every parameter."""
        for probe in space.probes():
            with suppress(InputError):
                own += plan.trials_at(axes | probe for axes in self._axes)
        # The study's name covers everything that a stored objective depends on.
        rules = spec.study_rules()
        prefix = f"{plan.sweep.name} ({plan.sweep.profile}) {variant} {spec.sampler}"

        def study_of(*parts: Any) -> Study:
            return Study(storage, store, f"{prefix} {codec.digest(list(parts))[:8]}", spec, space)

        self.study = study_of(rules, sorted((t.id, t.first_version) for t in own))
        while versions := self._outdated_points():
            self.study = study_of(self.study.name, versions)
        self.points: dict[str, Candidate] = {}
        for trial in self.study.latest():
            params = space.rounded(trial.params)
            if trial.state in SETTLED or self.trials_at(params):
                point = Candidate(variant, params, trial.number, trial.state)
                self.points[identity(params)] = point
        self.budget = max(int(min(spec.trials or math.inf, space.size)), len(self.points))

    @property
    def trials_per_point(self) -> int:
        """The number of trials in each point: one for each seed and point of the grid."""
        return len(self._axes)

    @property
    def complete(self) -> list[Candidate]:
        """The complete points, in the order in which they were proposed."""
        return [point for point in self.points.values() if point.status == "complete"]

    @property
    def has_ended(self) -> bool:
        """Whether every point of the budget has ended in the study."""
        return sum(p.optuna_state.is_finished() for p in self.points.values()) >= self.budget

    def stored(self) -> list[Candidate]:
        """Return the study's complete points, with their values but without their trials."""
        return [
            Candidate(self.variant, self._space.rounded(t.params), t.number, values=t.values)
            for t in self.study.latest()
            if t.state == TrialState.COMPLETE
        ]

    def trials_at(self, params: Params) -> list[Trial]:
        """Return the trials that evaluate a point, or an empty list if its config is invalid."""
        if identity(params) in self.invalid:
            return []
        try:
            return self._trials_at(params)
        except InputError as error:
            cause = str(error).splitlines()[0].removeprefix(str(self._plan.sweep.path))
            point = Candidate(self.variant, params, error=cause.removeprefix(":").strip())
            self.invalid[identity(params)] = point
            return []

    def invalid_note(self) -> str:
        """Return a remark about the invalid points that were found. There must be one."""
        first = next(iter(self.invalid.values()))
        return (
            f"The search of {self.variant} skips invalid points, and has found "
            f"{len(self.invalid):,}. At {first.name}: {first.error}"
        )

    def new_points(self, *, blind: bool = False) -> Iterator[Candidate]:
        """Yield valid, untried points until the budget or the space is used up.

        The config's own values come first if they lie in the space. If `blind` is true, random
        sampling replaces a sampler that learns.
        """
        taken, grid = set(self.points), self._grid()
        while len(taken) < self.budget:
            drawn = () if self._spec.sampler == "grid" else self._draws(len(taken), blind)
            for params in itertools.chain(self._first(), drawn, grid):
                if identity(params) not in taken and (trials := self.trials_at(params)):
                    taken.add(identity(params))
                    yield Candidate(self.variant, params, trials=trials)
                    break
            else:  # The other points are invalid, or a range holds few because of rounding.
                self.budget = len(taken)

    def _trials_at(self, params: Params) -> list[Trial]:
        settings = self._space.settings(params)
        return self._plan.trials_at(
            {name: value for name, value in axes.items() if name != "seed"}
            | settings
            | {"seed": axes["seed"]}
            for axes in self._axes
        )

    def _draws(self, index: int, blind: bool) -> Iterator[Params]:
        if blind or self._spec.sampler not in sampling.ADAPTIVE:
            return sampling.draws(self._spec, self._space, index)
        invalid = [point.params for point in self.invalid.values()]
        return sampling.draws(self._spec, self._space, index, self.study.latest(), invalid)

    def _first(self) -> list[Params]:
        return [self.default] if self._space.holds(self.default) else []

    def _grid(self) -> Iterator[Params]:
        return self._space.grid() if self._space.size < math.inf else iter(())

    def _find_examples(self) -> list[Params]:
        """Return a valid point for each parameter, or raise `InputError` if one has none."""
        examples: list[Params] = []
        is_small = self._space.size <= sampling.MAX_DRAWS
        for name in self._space.dimensions:
            if any(name in params for params in examples):
                continue
            others = self._grid() if is_small else self._draws(0, blind=True)
            tried = []
            for params in (p for p in itertools.chain(self._first(), others) if name in p):
                if self.trials_at(params):
                    examples.append(params)
                    break
                tried.append(self.invalid[identity(params)])
            else:
                where = f"search.space.{name}" if examples else "search.space"
                found = "there is no valid point" if is_small else "no valid point was found"
                cause = f"At {tried[0].name}: {tried[0].error}" if tried else "Check search.when."
                raise InputError(f"{self._plan.sweep.path}: {where}: {found}. {cause}")
        return examples

    def _outdated_points(self) -> list[list[str]]:
        """Return the current trial versions of the study's points whose inputs have changed."""
        outdated = []
        for point in self.study.trials():
            if point.state in SETTLED:
                trials = self._trials_at(self._space.rounded(point.params))
                versions = [trial.version for trial in trials]
                if "versions" in point.user_attrs:
                    holds = point.user_attrs["versions"] == versions
                else:
                    holds = not any(trial.changes for trial in trials)
                outdated += [] if holds else [versions]
        return outdated
