"""Decides from the curves of a study's points whether one of them should stop."""

import math
from collections.abc import Mapping, Sequence

import optuna
from optuna.trial import FrozenTrial, TrialState, create_trial

from trialtree.sweep_file.search_spec import Goal, Pruning

Curve = Mapping[int, float]


class Pruner:
    """Judges the points of one study by a rule."""

    def __init__(self, rule: Pruning, goal: Goal) -> None:
        self._rule, self._goal = rule, rule.direction or goal
        self._study: optuna.Study | None = None
        """What successive halving has seen. It is rebuilt from the curves in each command."""
        self._trials: list[optuna.Trial] = []
        self._judged: set[tuple[int, int]] = set()

    def should_prune(self, number: int, new: Curve, trials: Sequence[FrozenTrial]) -> bool:
        """Return whether the Optuna trial with this number should stop, given its `new` values.

        `trials` don't have those values yet, unless the point logged them before it was resumed.
        """
        if self._rule.rule == "percentile":
            return _below_percentile(self._rule, self._goal, new, trials)
        for trial in () if self._study else trials:
            self._halve(trial.number, trial.intermediate_values)
        return self._halve(number, new)

    def _halve(self, number: int, curve: Curve) -> bool:
        rule, stop = self._rule, False
        # Hyperband draws a point's bracket from its number and the study's name.
        self._study = self._study or optuna.create_study(
            study_name="halving", direction=self._goal, pruner=_halving(rule)
        )
        self._trials += [self._study.ask() for _ in range(len(self._trials), number + 1)]
        for step in sorted(curve):
            if 0 < step < (rule.to_step or math.inf) and (number, step) not in self._judged:
                self._judged.add((number, step))
                self._trials[number].report(curve[step], step)
                stop |= self._trials[number].should_prune()
        return stop


def _halving(rule: Pruning) -> optuna.pruners.BasePruner:
    first, factor = max(rule.from_step, 1), int(rule.factor)
    if rule.rule == "hyperband" and rule.to_step:
        return optuna.pruners.HyperbandPruner(first, rule.to_step, reduction_factor=factor)
    return optuna.pruners.SuccessiveHalvingPruner(first, reduction_factor=factor)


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
