"""What each parameter did: its importance, and whether it changed anything at all."""

import itertools
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, pvariance

import optuna

from trialtree.core import codec
from trialtree.search.searcher import Candidate
from trialtree.search.space import Space, identity


@dataclass(frozen=True)
class Effect:
    importance: float | None
    """A share of 1. None where the objective never varied."""
    pairs: int
    """Of complete points that differ in this parameter alone."""
    changed_outputs: int
    """Of those pairs, how many differ in any trained weight, artifact or metric."""
    changed_objective: int

    @property
    def changed_nothing(self) -> bool:
        return self.pairs > 0 and self.changed_outputs == 0


def effects(points: Sequence[Candidate], space: Space) -> tuple[dict[str, Effect], str]:
    """By parameter, and how the importance was computed. The `points` are complete."""
    lines = {name: _lines(points, name) for name in space.dimensions}
    if len({point.value for point in points}) < 2:
        shares, method = {}, "not defined, as no two points score differently"
    elif len(points) == space.size:
        shares, method = _total_effects(lines), "total-effect variance over the whole grid, exact"
    else:
        shares, method = _fanova(points, space), f"fANOVA, estimated from {len(points)} points"
    outputs = {identity(point.params): _outputs(point) for point in points}
    found = {}
    for name, groups in lines.items():
        pairs = [pair for group in groups for pair in itertools.combinations(group, 2)]
        found[name] = Effect(
            shares.get(name),
            len(pairs),
            sum(outputs[identity(a.params)] != outputs[identity(b.params)] for a, b in pairs),
            sum(a.value != b.value for a, b in pairs),
        )
    return found, method


def _lines(points: Sequence[Candidate], name: str) -> list[list[Candidate]]:
    """The points, grouped by all their other parameters."""
    groups = defaultdict(list)
    for point in points:
        groups[identity(point.params | {name: None})].append(point)
    return list(groups.values())


def _total_effects(lines: dict[str, list[list[Candidate]]]) -> dict[str, float]:
    """The variance that is left when all other parameters are fixed, so interactions count."""
    left = {
        name: fmean(pvariance([point.value or 0.0 for point in group]) for group in groups)
        for name, groups in lines.items()
    }
    return {name: variance / sum(left.values()) for name, variance in left.items()}


def _fanova(points: Sequence[Candidate], space: Space) -> dict[str, float]:
    study = optuna.create_study()
    study.add_trials(
        optuna.create_trial(params=p.params, distributions=space.distributions, value=p.value)
        for p in points
    )
    evaluator = optuna.importance.FanovaImportanceEvaluator(seed=0)
    with warnings.catch_warnings(action="ignore"):
        shares = optuna.importance.get_param_importances(study, evaluator=evaluator)
    return {name: float(share) for name, share in shares.items()}


def _outputs(point: Candidate) -> str:
    records = (point.records[trial.id] for trial in point.trials)
    return codec.digest([(r.trained, r.artifacts, r.metrics) for r in records])
