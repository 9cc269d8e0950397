"""The search's logic on a real Optuna study and store, with trials run in this process."""

import shutil
from collections import Counter

import optuna
import pytest

from trialtree import InputError
from trialtree.search.summary import findings
from trialtree.sites.budget import LimitReached, Limits

ANY_RATE = "search.space.rate={low: 0.01, high: 10, log: true}"


def study_of(found, variant="default"):
    url = f"sqlite:///{found.plan.setup.home}/optuna.db"
    return optuna.load_study(study_name=found.branches[variant].study.name, storage=url)


def points(found, variant="default"):
    return [
        tuple(t.params[name] for name in found.branches[variant].space.dimensions)
        for t in study_of(found, variant).trials
    ]


class Until(Limits):
    """A limit that stops the search once the file `calls` has `lines` lines."""

    def __init__(self, folder, lines):
        super().__init__()
        self.calls, self.lines = folder / "calls", lines

    def check(self):
        """Raise `LimitReached` if enough calls have been logged."""
        if self.calls.exists() and len(self.calls.read_text().splitlines()) >= self.lines:
            raise LimitReached("--max-time")


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["grid", "random", "sobol", "tpe"])
def test_a_finite_space_is_used_up_with_each_point_once_and_the_default_first(
    search, calls, sampler
):
    found = search(f"search.sampler={sampler}", "search.trials=50", "search.random_points=2")
    assert points(found)[0] == (2, "red")
    assert sorted(points(found)) == [(x, c) for x in (1, 2, 3, 4) for c in ("blue", "red")]
    assert study_of(found).best_params["x"] == 3
    assert len(calls()) == len(set(calls())) == 1 + 4 * 2


@pytest.mark.slow
def test_the_objective_is_the_mean_over_seeds_and_the_grid(search):
    found = search("seeds=[1, 3]", "grid.rate=[1, 2]")
    for trial in study_of(found).trials:
        assert trial.value == pytest.approx(2 * 1.5 - (trial.params["x"] - 3) ** 2 + 0.02)
    assert len(found.state.trials) == 8 * 4


@pytest.mark.slow
def test_each_variant_has_its_own_study_and_the_same_budget(search):
    variants = "variants={slow: {}, fast: {rate: 5}}"
    found = search(variants, "search.sampler=random", "search.trials=3")
    assert len(points(found, "slow")) == 3 and points(found, "slow") == points(found, "fast")
    assert study_of(found, "fast").best_value - study_of(found, "slow").best_value == 8


@pytest.mark.slow
def test_minimising(search):
    found = search("search.direction=minimize")
    assert found.best(found.branches["default"])[0].params["x"] == 1
    assert study_of(found).best_params["x"] == 1


@pytest.mark.slow
def test_a_finished_search_does_nothing_again_and_can_be_extended(search, calls):
    settings = ("search.sampler=tpe", ANY_RATE, "search.random_points=3")
    first = search(*settings, "search.trials=6")
    before, made = points(first), calls()
    again = search(*settings, "search.trials=6")
    assert (points(again), calls(), again.state.stages["executed"]) == (before, made, 0)
    more = search(*settings, "search.trials=9")
    assert points(more)[:6] == before and len(set(points(more))) == 9
    assert all(0.01 <= rate <= 10 for _, _, rate in points(more))
    assert len(calls()) == len(set(calls()))


@pytest.mark.slow
def test_tpe_learns_where_the_good_points_are(search):
    space = "search.space={x: {low: -40, high: 40}, rate: {low: 1, high: 1.01}}"
    found = search(space, "search.sampler=tpe", "search.trials=40")
    distances = [abs(x - 3) for x, _ in points(found)]
    # Points drawn at random lie 20 away on average.
    assert sum(distances[20:]) / 20 < 14


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["grid", "random"])
@pytest.mark.parametrize("lines", [1, 4])
def test_a_stopped_search_resumes_as_if_undisturbed(search, hill, calls, sampler, lines):
    stopped = search(f"search.sampler={sampler}", limits=Until(hill.parent, lines))
    assert "RUNNING" in {trial.state.name for trial in study_of(stopped).trials}
    assert "stopped" in {p["status"] for p in findings(stopped).variants["default"]["points"]}
    resumed = search(f"search.sampler={sampler}")
    assert {trial.state.name for trial in study_of(resumed).trials} == {"COMPLETE"}
    assert len(calls()) == len(set(calls()))
    order = points(resumed)
    (hill.parent / "optuna.db").unlink()
    assert points(search(f"search.sampler={sampler}")) == order and len(set(order)) == 8


@pytest.mark.slow
def test_a_failed_point_is_tried_again_and_spends_no_more_of_the_budget(search, hill):
    (hill.parent / "break 3").touch()
    broken = search()
    states = Counter(trial.state.name for trial in study_of(broken).trials)
    assert states == {"COMPLETE": 6, "FAIL": 2}
    assert "6 complete, 2 failed" in findings(broken).blocks[0]
    (hill.parent / "break 3").unlink()
    fixed = search()
    assert [p.status for p in fixed.branches["default"].points.values()] == ["complete"] * 8
    assert study_of(fixed).best_params["x"] == 3


@pytest.mark.slow
def test_a_lost_store_is_computed_again_under_the_same_study(search, hill):
    before = points(search())
    shutil.rmtree(hill.parent / "store")
    again = search()
    assert points(again) == before and len(again.branches["default"].complete) == 8


@pytest.mark.slow
def test_changed_code_or_seeds_start_another_study(search, source, hill):
    name = search().branches["default"].study.name
    assert (
        source("search.trials=3", "search.confirm_seeds=1").branches["default"].study.name == name
    )
    assert source("seeds=[1, 2]").branches["default"].study.name != name
    code = hill.with_suffix(".py")
    code.write_text(code.read_text().replace("(x - 3)", "(x - 4)"))
    assert source().branches["default"].study.name != name


def test_no_test_metric_reaches_a_searchs_records(search):
    for record in search().state.records.values():
        assert (
            record.metrics.keys() == {"valid/score", "searching"} and record.metrics["searching"]
        )
        assert not any("test" in point.name for point in record.points)


def test_an_unknown_objective_ends_the_search_after_the_first_trial(search, calls):
    with pytest.raises(InputError, match=r"no 'valid/scor'. Did you mean 'valid/score'"):
        search("search.metric=valid/scor", "search.direction=maximize")
    assert len(calls()) == 3
    assert search().state.stages["executed"] == 6


@pytest.mark.slow
def test_a_point_is_pruned_by_its_mean_and_stays_pruned(search, calls):
    settings = (
        "search.space={x: [2, 3, 9, 4]}",
        "search.pruning={after_points: 2}",
        "seeds=[1, 2]",
    )
    found = search(*settings)
    states = {trial.params["x"]: trial.state.name for trial in study_of(found).trials}
    assert states == {2: "COMPLETE", 3: "COMPLETE", 9: "PRUNED", 4: "PRUNED"}
    assert study_of(found).trials[2].intermediate_values == {1: pytest.approx(1 - 36 + 0.015)}
    assert "climb 9 1.0 2 1" in calls() and "climb 9 1.0 2 2" not in calls()
    again = search(*settings)
    assert again.state.stages["executed"] == 0 and len(study_of(again).trials) == 4
    assert Counter(r.status for r in again.state.records.values()) == {"finished": 6, "pruned": 2}


def test_a_pruning_curve_that_is_never_logged_is_reported(search):
    found = search("search.pruning={curve: valid/f1}")
    assert "no trial logged the curve valid/f1" in findings(found).blocks[-1]


def test_a_study_is_named_after_the_same_keys_as_in_commit_426747c(source):
    rule = {"curve": None, "direction": None, "keep": 50.0, "after_points": 5, "from_step": 0}
    released = {"sampler": "grid", "metric": "valid/score", "direction": "maximize"}
    released |= {"space": {"x": [1]}, "seed": 0, "random_points": 10, "pruning": rule}
    rules = source("search.space={x: [1]}", "search.pruning={}").spec.study_rules()
    assert list(rules.items()) == list(released.items())
