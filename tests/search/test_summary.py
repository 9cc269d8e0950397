"""The findings of a search, and the confirmation of its winner."""

import pytest

from tests.harness import InlineSession, plan_of
from tests.report.made import run_report
from trialtree.commands import run_search
from trialtree.report.artifacts import pictures_of
from trialtree.report.formats import markdown
from trialtree.search.summary import findings


@pytest.mark.slow
def test_a_whole_grid_gives_exact_importance_and_names_what_changed_nothing(search):
    found = findings(search("search.space={x: [2, 3], colour: [red, blue], rate: [1, 2]}"))
    about = found.variants["default"]
    # The score is 2 rate - (x - 3)², so the variances are 1 and 1/4.
    assert {name: effect["importance"] for name, effect in about["parameters"].items()} == {
        "x": pytest.approx(0.2),
        "colour": 0,
        "rate": pytest.approx(0.8),
    }
    assert about["changed_nothing"] == ["colour"]
    assert about["parameters"]["x"] | {"importance": 0} == {
        "importance": 0,
        "pairs": 4,
        "changed_outputs": 4,
        "changed_objective": 4,
    }
    text = markdown.text(found.blocks)
    assert "These parameters changed nothing: colour." in text
    assert "2 points tie for the best" in text
    assert {name.split("/")[1] for name in pictures_of(found.blocks)} == {
        "importance.png",
        "slices.png",
        "parallel.png",
    }
    assert all(data.startswith(b"\x89PNG") for data in pictures_of(found.blocks).values())


@pytest.mark.slow
def test_without_a_pair_of_points_no_parameter_is_said_to_have_changed_nothing(search):
    space = "search.space.rate={low: 1, high: 100}"
    found = findings(search(space, "search.sampler=random", "search.trials=12"))
    about, text = found.variants["default"], markdown.text(found.blocks)
    assert about["changed_nothing"] == [] and "fANOVA" in text
    assert "so it is unknown whether they changed any output: x, colour." in text
    assert about["parameters"]["rate"]["importance"] > 0.8


def test_a_flat_objective_has_no_importance_and_a_default_outside_the_space_is_noted(search):
    found = findings(search("search.space={colour: [green, $x^]}"))
    assert found.variants["default"]["parameters"]["colour"]["importance"] is None
    assert "(colour=red) lie outside the space" in markdown.text(found.blocks)


@pytest.mark.slow
def test_the_winner_is_confirmed_on_test_data_and_fresh_seeds_from_a_file(source, hill, capsys):
    home, uri = hill.parent, f"sqlite:///{hill.parent}/mlflow.db"
    settings = ("seeds=[1, 7]", "search.confirm_seeds=2", "search.space={x: [2, 3]}")
    outcome = run_search.run(source(*settings, profile="small"), InlineSession(home), uri)
    confirmed = outcome.summary["confirmation"]["trials"]
    assert {tuple(t["axes"].values()): t["metrics"]["test/score"] for t in confirmed} == {
        ("default", 8): pytest.approx(101.08),
        ("default", 9): pytest.approx(101.09),
        ("default (tuned)", 8): pytest.approx(102.08),
        ("default (tuned)", 9): pytest.approx(102.09),
    }
    assert not any(t["metrics"]["searching"] for t in confirmed)
    assert "The best points" in outcome.text and "What tuning gained" in outcome.text
    stored = run_report(capsys, home, "hill", "--json", "--metrics", "test/score")["tables"]
    assert [t["kind"] for t in stored] == ["results", "tuning", "search", "search", "provenance"]
    [row], [gain] = stored[0]["rows"], stored[1]["rows"]
    assert row[:2] + row[-2:] == ["default", pytest.approx(102.085), "x=3", 2]
    assert gain[:3] == ["default", pytest.approx(101.085), pytest.approx(1)]
    assert outcome.files["report.html"].count(b"data:image/png") >= 4
    written = plan_of(outcome.summary["search"]["sweep_file"], home, profile="small")
    assert [trial.id for trial in written.trials] == [trial["id"] for trial in confirmed]
    assert written.sweep.folder == home

    alone = run_search.run(source("search.space={x: [2, 9]}"), InlineSession(home), uri)
    assert "the default won" in alone.text
    assert len(alone.summary["confirmation"]["trials"]) == 3
