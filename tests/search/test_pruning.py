"""The rules that stop points early."""

import random

import pytest
from optuna.trial import TrialState, create_trial

from trialtree import InputError
from trialtree.search.pruning import Pruner
from trialtree.sweep_file.search_spec import Pruning


def numbered(number, curve):
    trial = create_trial(state=TrialState.RUNNING, intermediate_values=curve)
    trial.number = number
    return trial


@pytest.mark.parametrize(("direction", "worse"), [(None, 40.0), ("minimize", 60.0)])
def test_a_percentile_judges_the_latest_step_in_the_curves_direction(direction, worse):
    pruner = Pruner(Pruning(after_points=1, direction=direction), "maximize")
    known = [create_trial(value=50.0, intermediate_values={1: 90.0, 2: 50.0})]
    assert pruner.should_prune(1, {1: 90.0, 2: worse}, known)
    assert not pruner.should_prune(1, {1: 90.0, 2: 100 - worse}, known)


@pytest.mark.parametrize("goal", ["maximize", "minimize"])
@pytest.mark.parametrize("rule", ["halving", "hyperband"])
def test_a_resumed_search_prunes_as_an_uninterrupted_one(goal, rule):
    rule, rng = Pruning(rule=rule, from_step=2, factor=2, to_step=9), random.Random(0)
    pruner, known, stops = Pruner(rule, goal), [], set()
    for number in range(20):
        known.append(numbered(number, {}))
        for step in range(10):
            new = {step: rng.random()}
            stop = pruner.should_prune(number, new, known)
            assert number % 5 or stop == Pruner(rule, goal).should_prune(number, new, known)
            known[-1].intermediate_values |= new
            if stop:
                break
        stops.add(step)
    assert {2, 4, 9} <= stops <= {2, 4, 8, 9}


def test_a_resumed_point_is_not_judged_again_at_a_rung_that_it_passed():
    known = [numbered(0, {1: 2.0}), numbered(1, {1: 1.0})]
    assert not Pruner(Pruning(rule="halving"), "maximize").should_prune(1, {1: 1.0}, known)


@pytest.mark.slow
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
        ("{rule: halving, factor: 1.5}", "must be a whole number"),
        ("{factor: 2}", "percentile does not use factor"),
        ("{rule: halving, from_step: 5, to_step: 5}", "to_step must be greater"),
    ],
)
def test_a_rule_with_the_wrong_keys_is_refused(source, rule, cause):
    with pytest.raises(InputError, match=cause):
        source(f"search.pruning={rule}")
