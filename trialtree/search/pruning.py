"""Decides from the curves of a study's points whether one of them should stop."""

import bisect
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

import optuna
from optuna.trial import FrozenTrial, TrialState, create_trial

from trialtree.sweep_file.search_spec import Goal, Pruning

Curve = Mapping[int, float]
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


def should_prune(
    rule: Pruning, goal: Goal, number: int, new: Curve, trials: Sequence[FrozenTrial]
) -> bool:
    """Return whether the Optuna trial with this number should stop, given its `new` values.

    `trials` don't have those values yet, unless the point has logged them before it was resumed.
    """
    goal = rule.direction or goal
    if rule.rule == "percentile":
        return _below_percentile(rule, goal, new, trials)
    sign, bracket = 1 if goal == "maximize" else -1, bracket_of(rule, number)
    before = next(trial.intermediate_values for trial in trials if trial.number == number)
    rivals = [
        trial.intermediate_values
        for trial in trials
        if trial.number != number and bracket_of(rule, trial.number) == bracket
    ]
    for rung in itertools.islice(rungs(rule, max(new)), bracket, None):
        if _at(before, rung) is None and (value := _at(new, rung)) is not None:
            others = [other for curve in rivals if (other := _at(curve, rung)) is not None]
            places = max(int((len(others) + 1) / rule.factor), 1)
            if math.isnan(value) or sum(sign * v > sign * value for v in others) >= places:
                return True
    return False


def rungs(rule: Pruning, last: int) -> Iterator[int]:
    """Yield the steps, up to `last`, at which successive halving judges a point."""
    for power in itertools.count():
        step = round(max(rule.from_step, 1) * rule.factor**power)
        if step > last or step >= (rule.to_step or math.inf):
            return
        yield step


def bracket_of(rule: Pruning, number: int) -> int:
    """Return the Hyperband bracket of a point, which is the number of rungs that it skips.

    The brackets get the shares of Li et al. (2018), Algorithm 1. The last one is never pruned.
    """
    if rule.rule != "hyperband":
        return 0
    assert rule.to_step
    count = len(list(rungs(rule, rule.to_step))) + 1
    shares = (math.ceil(count * rule.factor**s / (s + 1)) for s in reversed(range(count)))
    bounds = list(itertools.accumulate(shares))
    # Multiples of the golden ratio spread evenly, so even a short search has about these shares.
    return bisect.bisect(bounds, number * _GOLDEN_RATIO % 1 * bounds[-1])


def _at(curve: Curve, rung: int) -> float | None:
    """Return a curve's first value at or after a rung, or None if it has not got there."""
    steps = [step for step in curve if step >= rung]
    return curve[min(steps)] if steps else None


def _below_percentile(
    rule: Pruning, goal: Goal, new: Curve, trials: Sequence[FrozenTrial]
) -> bool:
    """Compare a point with the complete ones at its latest step.

    Optuna would use the best value so far, but a lifelong learning score is often highest after
    the first task, where all points are alike.
    """
    pruner = optuna.pruners.PercentilePruner(
        rule.keep, n_startup_trials=rule.after_points, n_warmup_steps=rule.from_step
    )
    study, step = optuna.create_study(direction=goal), max(new)
    study.add_trials(trial for trial in trials if trial.state == TrialState.COMPLETE)
    current = create_trial(state=TrialState.RUNNING, intermediate_values={step: new[step]})
    return bool(pruner.prune(study, current))
