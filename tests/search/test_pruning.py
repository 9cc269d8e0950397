"""The rules that stop points early."""

import random
from collections import Counter

import optuna
import pytest
from optuna.trial import TrialState, create_trial

from trialtree import InputError
from trialtree.search import pruning
from trialtree.sweep_file.search_spec import Pruning


def numbered(number, curve):
    trial = create_trial(state=TrialState.RUNNING, intermediate_values=curve)
    trial.number = number
    return trial


@pytest.mark.parametrize(("direction", "worse"), [(None, 40.0), ("minimize", 60.0)])
def test_a_percentile_judges_the_latest_step_in_the_curves_direction(direction, worse):
    rule = Pruning(after_points=1, direction=direction)
    known = [create_trial(value=50.0, intermediate_values={1: 90.0, 2: 50.0})]
    assert pruning.should_prune(rule, "maximize", 1, {1: 90.0, 2: worse}, known)
    assert not pruning.should_prune(rule, "maximize", 1, {1: 90.0, 2: 100 - worse}, known)


@pytest.mark.parametrize("goal", ["maximize", "minimize"])
@pytest.mark.parametrize(("first", "factor", "every"), [(1, 3, 1), (2, 2, 1), (3, 4, 5)])
def test_halving_decides_as_optunas_pruner_does(goal, first, factor, every):
    rule, rng = Pruning(rule="halving", from_step=first, factor=factor), random.Random(first)
    pruner = optuna.pruners.SuccessiveHalvingPruner(first, factor)
    study, known, stops = optuna.create_study(direction=goal, pruner=pruner), [], set()
    for number in range(40):
        trial, level = study.ask(), rng.randrange(10)
        known.append(numbered(number, {}))
        for step in range(every, 21, every):
            value = float(level + rng.randrange(3))
            trial.report(value, step)
            stop = pruning.should_prune(rule, goal, number, {step: value}, known)
            known[-1].intermediate_values[step] = value
            assert stop == trial.should_prune()
            if stop:
                break
        stops.add(step)
    assert len(stops) > 2


def test_hyperband_has_the_published_brackets_and_compares_within_each():
    rule = Pruning(rule="hyperband", to_step=81)
    brackets = [pruning.bracket_of(rule, number) for number in range(143)]
    # Algorithm 1 of Li et al. (2018), with R = 81 and eta = 3.
    assert sorted(Counter(brackets).values()) == pytest.approx([5, 8, 15, 34, 81], abs=1)
    one, other = (n for n in range(8) if brackets[n] == 1)

    def stops(rival, step):
        known = [numbered(rival, {1: 9.0, 3: 9.0}), numbered(one, {})]
        return pruning.should_prune(rule, "maximize", one, {step: 0.0}, known)

    assert [stops(other, 1), stops(other, 3), stops(0, 3)] == [False, True, False]


def test_a_resumed_point_is_not_judged_again_at_a_rung_that_it_passed():
    known = [numbered(0, {1: 1.0}), numbered(1, {1: 2.0})]
    assert not pruning.should_prune(Pruning(rule="halving"), "maximize", 0, {1: 1.0}, known)


def test_halving_stops_a_searchs_trials_and_they_stay_stopped(search, calls):
    settings = ("search.space={x: [2, 9, 3, 4]}", "search.pruning={rule: halving, to_step: 2}")
    for found in (search(*settings), search(*settings)):
        states = {p.params["x"]: p.status for p in found.branches["default"].points.values()}
        assert states == {2: "complete", 9: "pruned", 3: "complete", 4: "pruned"}
    assert [line.split()[1] for line in calls() if line.endswith(" 2")] == ["2", "3"]


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("{rule: hyperband}", "hyperband needs to_step"),
        ("{rule: halving, keep: 20}", "halving does not use keep"),
        ("{factor: 2}", "percentile does not use factor"),
        ("{rule: halving, from_step: 5, to_step: 5}", "to_step must be greater"),
    ],
)
def test_a_rule_with_the_wrong_keys_is_refused(source, rule, cause):
    with pytest.raises(InputError, match=cause):
        source(f"search.pruning={rule}")
