"""Measures each searched parameter's importance, and whether it changed any output."""

import itertools
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, pvariance

import optuna

from trialtree.search.branch import Candidate
from trialtree.search.space import Space, identity
from trialtree.values import codec


@dataclass(frozen=True)
class Effect:
    """The effect of one parameter on a search's results."""

    importance: float | None
    """The parameter's share of the total importance, or None if that is not defined."""
    pairs: int
    """The number of pairs of complete points that differ only in this parameter."""
    changed_outputs: int
    """The number of those pairs that differ in any trained weight, artifact or metric."""
    changed_objective: int
    """The number of those pairs that differ in the objective."""

    @property
    def changed_nothing(self) -> bool:
        """Whether there is at least one pair, and every pair has identical outputs."""
        return self.pairs > 0 and self.changed_outputs == 0


def effects(points: Sequence[Candidate], space: Space) -> tuple[dict[str, Effect], str]:
    """Return each parameter's effect, and a description of how importance was computed.

    All `points` must be complete. Importance is exact if they cover a whole space without
    conditions. Otherwise fANOVA estimates it, for the parameters that all points have.
    """
    lines = {name: _lines(points, name) for name in space.dimensions}
    if len({point.value for point in points}) < 2:
        shares, method = {}, "not defined, because no two points differ in score"
    elif len(points) == space.size and not space.conditions:
        shares = _total_effects(lines)
        method = "the exact total-effect variance over the whole grid"
    else:
        shares, method = _fanova(points, space), f"estimated by fANOVA from {len(points)} points"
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
    """Group the points so that those in a group differ only in the parameter `name`."""
    groups = defaultdict(list)
    for point in points:
        if name in point.params:
            groups[identity(point.params | {name: None})].append(point)
    return list(groups.values())


def _total_effects(lines: dict[str, list[list[Candidate]]]) -> dict[str, float]:
    """Return each parameter's total effect, normalised to sum to 1.

    The total effect is the variance that remains when all other parameters are fixed, so it
    includes interactions.
    """
    residual = {
        name: fmean(pvariance([point.value or 0.0 for point in group]) for group in groups)
        for name, groups in lines.items()
    }
    return {name: variance / sum(residual.values()) for name, variance in residual.items()}


def _fanova(points: Sequence[Candidate], space: Space) -> dict[str, float]:
    study = optuna.create_study()
    study.add_trials(
        optuna.create_trial(
            params=p.params, distributions=space.distributions_of(p.params), value=p.value
        )
        for p in points
    )
    evaluator = optuna.importance.FanovaImportanceEvaluator(seed=0)
    with warnings.catch_warnings(action="ignore"):
        shares = optuna.importance.get_param_importances(study, evaluator=evaluator)
    return {name: float(share) for name, share in shares.items()}


def _outputs(point: Candidate) -> str:
    """Return a digest of the trained weights, artifacts and metrics of a point's trials."""
    records = (point.records[trial.id] for trial in point.trials)
    return codec.digest([(r.trained, r.artifacts, r.metrics) for r in records])
