"""Several objectives: the Pareto front, its report and its confirmation."""

import re

import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.end_to_end.terminal import Terminal
from trialtree import InputError
from trialtree.estimates.summary import cost_summary
from trialtree.search import pareto
from trialtree.search.branch import Candidate
from trialtree.sweep_file.search_spec import Search

SIZES = (
    "search.space={width: [2, 4, 8, 16, 64], heads: [1, 2]}",
    "search.other_metrics={size: minimize}",
)


@given(st.lists(st.lists(st.integers(0, 3), min_size=3, max_size=3), max_size=12))
def test_the_front_is_the_one_that_optuna_finds(scores):
    others = {"time": "minimize", "speed": "maximize"}
    spec = Search(metric="valid/f1", space={"x": [1]}, other_metrics=others)
    study = optuna.create_study(directions=list(spec.objectives.values()))
    study.add_trials(optuna.create_trial(values=values) for values in scores)
    points = [Candidate("", {}, n, values=values) for n, values in enumerate(scores)]
    found = sorted(point.number for point in pareto.front(spec, points))
    assert found == [trial.number for trial in study.best_trials]


@pytest.mark.slow
def test_the_front_is_reported_and_its_ends_and_middle_are_confirmed(bowl, source):
    home, settings = bowl.parent, (*SIZES, "search.confirm_seeds=2")
    planned = source(*settings)
    assert "adds 2, and 6 more" in cost_summary(planned.plan, planned, planned.store, None).text()
    options = [f"--set={setting}" for setting in settings]
    done = Terminal(home, {})("sweep", bowl, "--home", home, "--json", *options)
    found = done.json["search"]["variants"]["default"]
    assert [point["params"] for point in found["pareto_front"]] == [
        {"width": width, "heads": 1} for width in (64, 16, 8, 4, 2)
    ]
    assert found["best"] == found["pareto_front"][0] and found["best"]["values"]["size"] == 64
    confirmed = done.json["confirmation"]["trials"]
    assert {trial["axes"]["variant"]: trial["metrics"]["size"] for trial in confirmed} == {
        "default": 8,
        "default (tuned)": 64,
        "default (trade-off 1)": 8,
        "default (trade-off 2)": 2,
    }
    for words in ("The Pareto front", "dominated"):
        assert words in done.err
    assert re.search(r"size +\| default \(trade-off 2\) +\| +8.00 \| +-6.00", done.err)
    [picture] = home.glob("searches/*/*/pareto.png")
    assert picture.read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_a_study_with_two_objectives_is_rebuilt_from_the_store(bowl, search, source):
    before = [point.values for point in search(*SIZES).branches["default"].complete]
    (bowl.parent / "optuna.db").unlink()
    assert [point.values for point in source(*SIZES).branches["default"].stored()] == before


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("search.other_metrics={test/loss: minimize}", "is a test metric"),
        ("search.other_metrics={valid/loss: minimize}", "repeats the metric"),
        ("search.other_metrics={sise: minimize}", "other_metrics: .*Did you mean 'size'"),
        ("search.pruning={}", "pruning judges one curve"),
    ],
)
def test_a_bad_objective_is_refused(bowl, search, change, cause):
    with pytest.raises(InputError, match=cause):
        search(*SIZES, change)
