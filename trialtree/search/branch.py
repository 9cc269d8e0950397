"""One branch of a search: its study, the points that it has, and those that it tries next."""

import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from optuna.storages import BaseStorage
from optuna.trial import TrialState

from trialtree.core.trial import Trial, label, trial_name
from trialtree.errors import InputError
from trialtree.planning.plan import Plan
from trialtree.search import sampling
from trialtree.search.space import Params, Space, identity
from trialtree.search.study import Study
from trialtree.store.records import TrialRecord
from trialtree.store.store import Store
from trialtree.sweep_file.search_spec import Search
from trialtree.values import codec

Status = Literal["stopped", "complete", "pruned", "failed"]
SETTLED = (TrialState.COMPLETE, TrialState.PRUNED)
"""The states of the points that a resumed search does not run again."""


@dataclass(eq=False)
class Candidate:
    """A point in one branch. It has a trial for each of the branch's seeds and grid values."""

    branch: str
    """The name of the point's branch."""
    params: Params
    number: int = -1
    """The number of the point's Optuna trial, or -1 until it is added to the study."""
    optuna_state: TrialState = TrialState.RUNNING
    """The state of the point's Optuna trial."""
    trials: list[Trial] = field(default_factory=list)
    records: dict[str, TrialRecord] = field(default_factory=dict)
    status: Status = "stopped"
    """How the point ended. As in a trial's record, it is `stopped` until then."""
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
    """The search for one variant, at one value of each axis that is tuned separately."""

    def __init__(
        self, plan: Plan, search: Search, place: dict[str, Any], storage: BaseStorage, store: Store
    ) -> None:
        """`place` has the variant, and the value of each axis that is tuned separately."""
        self.name, self.variant = trial_name(place), place["variant"]
        self.at = {axis: value for axis, value in place.items() if axis != "variant"}
        """The grid values that this branch tunes for."""
        own = [t for t in plan.trials if all(label(t.axes[a]) == label(place[a]) for a in place)]
        self._plan, self._axes = plan, [trial.axes for trial in own]
        self._spec = spec = search.of(self.variant)
        self.space = space = Space(plan, spec.space, self._axes[0])
        self._check_sampler()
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
        composites = plan.sweep.spec.table.composites
        if used := {name: composites[name] for name in spec.objectives if name in composites}:
            rules["composites"] = {name: sorted(parts.items()) for name, parts in used.items()}
        prefix = f"{plan.sweep.name} ({plan.sweep.profile}) {self.name} {spec.sampler}"

        def study_of(*parts: Any) -> Study:
            return Study(storage, store, f"{prefix} {codec.digest(list(parts))[:8]}", spec, space)

        self.study = study_of(rules, sorted((t.id, t.first_version) for t in own))
        while versions := self._outdated_points():
            self.study = study_of(self.study.name, versions)
        self.points: dict[str, Candidate] = {}
        for trial in self.study.latest():
            params = space.rounded(trial.params)
            if trial.state in SETTLED or self.trials_at(params):
                point = Candidate(self.name, params, trial.number, trial.state)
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
            Candidate(self.name, self.space.rounded(t.params), t.number, values=t.values)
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
            point = Candidate(self.name, params, error=cause.removeprefix(":").strip())
            self.invalid[identity(params)] = point
            return []

    def invalid_note(self) -> str:
        """Return a remark about the invalid points that were found. There must be one."""
        first = next(iter(self.invalid.values()))
        return (
            f"The search of {self.name} skips invalid points, and has found "
            f"{len(self.invalid):,}. At {first.name}: {first.error}"
        )

    def new_points(self, *, blind: bool = False) -> Iterator[Candidate]:
        """Yield valid, untried points until the budget or the space is used up.

        The config's own values come first if they lie in the space. If `blind` is true, random
        sampling replaces a sampler that learns.
        """
        taken, grid = set(self.points), self._grid()
        if self._spec.sampler == "sobol" and self.space.dimensions:
            grid = itertools.chain(sampling.sobol(self._spec, self.space, self.budget), grid)
        while len(taken) < self.budget:
            is_listed = self._spec.sampler in ("grid", "sobol")
            drawn = () if is_listed else self._draws(len(taken), blind)
            for params in itertools.chain(self._first(), drawn, grid):
                if identity(params) not in taken and (trials := self.trials_at(params)):
                    taken.add(identity(params))
                    yield Candidate(self.name, params, trials=trials)
                    break
            else:  # The other points are invalid, or a range holds few because of rounding.
                self.budget = len(taken)

    def _check_sampler(self) -> None:
        """Raise `InputError` if the sampler or the budget can't cover a continuous range."""
        spec, path = self._spec, self._plan.sweep.path
        continuous = [name for name, d in self.space.dimensions.items() if d.values is None]
        if continuous and spec.sampler == "grid":
            raise InputError(
                f"{path}: search.space.{continuous[0]}: a grid can't cover a continuous range. "
                "Give it a step or a list, or use the sampler sobol, tpe, gp or random."
            )
        if continuous and spec.trials is None:
            raise InputError(
                f"{path}: search.trials is missing, and {continuous[0]} has a continuous range. "
                "Set search.trials to the number of points to try."
            )

    def _trials_at(self, params: Params) -> list[Trial]:
        settings = self.space.settings(params)
        return self._plan.trials_at(
            {name: value for name, value in axes.items() if name != "seed"}
            | settings
            | {"seed": axes["seed"]}
            for axes in self._axes
        )

    def _draws(self, index: int, blind: bool) -> Iterator[Params]:
        if blind or self._spec.sampler not in sampling.ADAPTIVE:
            return sampling.draws(self._spec, self.space, index)
        invalid = [point.params for point in self.invalid.values()]
        return sampling.draws(self._spec, self.space, index, self.study.latest(), invalid)

    def _first(self) -> list[Params]:
        return [self.default] if self.space.holds(self.default) else []

    def _grid(self) -> Iterator[Params]:
        return self.space.grid() if self.space.size < math.inf else iter(())

    def _find_examples(self) -> list[Params]:
        """Return a valid point for each parameter, or raise `InputError` if one has none."""
        examples: list[Params] = []
        is_small = self.space.size <= sampling.MAX_DRAWS
        for name in self.space.dimensions:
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
                trials = self._trials_at(self.space.rounded(point.params))
                versions = [trial.version for trial in trials]
                if "versions" in point.user_attrs:
                    holds = point.user_attrs["versions"] == versions
                else:
                    holds = not any(trial.changes for trial in trials)
                outdated += [] if holds else [versions]
        return outdated
