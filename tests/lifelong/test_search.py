"""A part of `dmea_search`: which stages its trials share, and what the plan predicted."""

import pytest

from tests.harness import InlineSession, plan_of
from tests.lifelong import histories
from trialtree import InputError
from trialtree.commands import smoke
from trialtree.estimates.summary import cost_summary
from trialtree.execution.trial_source import TrialSource
from trialtree.search.searcher import Searcher
from trialtree.search.study import open_storage
from trialtree.store.store import Store
from trialtree.sweep_file import schema

PART = (
    "search.space={expansion_epochs: [1, 2], epsilon: [0.9, 0.99], K: [1, 2], q: [4, 16]}",
    "search.confirm_seeds=0",
    "config.first_tasks=3",
    "config.epochs=2",
    "config.data.train_rows=48",
)


def search_in(home, *settings, **options):
    plan, store = plan_of("dmea_search", home, *settings, **options), Store(home / "store")
    return Searcher(plan, store, open_storage(home)), store


@pytest.fixture(scope="module")
def searched(warm_home):
    home = warm_home()
    search, store = search_in(home, *PART)
    predicted = cost_summary(search.plan, search, store, None).cost
    with InlineSession(home) as session:
        return predicted, session.run(search.plan, search), store


def test_training_stages_equal_the_decision_histories_in_the_logs(searched):
    _, state, store = searched

    def logs(record):
        curves = {}
        for point in record.points:
            curves.setdefault(point.name, {})[point.step] = point.value
        files = (store.blob(record.artifacts[f"{n}.json"]).load() for n in ("modules", "routes"))
        return record.config["expansion_epochs"], *files, curves

    counted = histories.count(map(logs, state.records.values()))
    assert counted == histories.executed(state.executed_by_stage)
    assert 2 < counted["expand"] < 2 * 16 and 3 < counted["adapt"] < 3 * 16


def test_the_executed_stages_are_within_the_bounds_of_the_plan(searched):
    predicted, state, _ = searched
    trained = sum(histories.executed(state.executed_by_stage).values())
    assert predicted.unseen == []
    assert predicted.stages.low <= state.stages["executed"] <= predicted.stages.high
    assert predicted.training_stages.low <= trained <= predicted.training_stages.high < 5 * 16


def test_no_test_row_reaches_a_search(searched, tmp_path):
    _, state, _ = searched
    assert not any("test" in use.label for r in state.records.values() for use in r.stages)
    plain = plan_of("dmea_search", tmp_path, *PART, "search=null")
    test_sets = {
        task["evaluation"]["test"]["$blob"] for task in plain.trials[0].inputs["tasks"]["$value"]
    }
    assert len(test_sets) == 3 and not test_sets & set(search_in(tmp_path, *PART)[0].plan.blobs)


@pytest.mark.slow
def test_the_demo_keeps_the_432_points_and_the_paper_profile_has_appendix_a8(tmp_path):
    search, _ = search_in(tmp_path)
    branch = search.branches["dmea"]
    assert branch.space.size == 432 and branch.space.holds(branch.default)
    assert schema.load("dmea_search", "paper").spec.search.space == {
        "expansion_epochs": [6, 9, 12],
        "n": [50, 100, 200, 500],
        "epsilon": [0.9, 0.95, 0.99],
        "K": [1, 2, 3],
        "q": [20, 50, 100, 200],
    }
    with pytest.raises(InputError, match="Did you mean 'valid/score'"):
        search_in(tmp_path, "search.metric=valid/scores", "search.direction=maximize")


def test_a_smoke_run_times_every_kind_of_stage_on_the_longest_rows(warm_home):
    home = warm_home()
    settings = "config.first_tasks=2", "grid.order=[similar-1]", "seeds=[1]"
    plan = plan_of("dmea_ablations", home, *settings)
    short, trials = smoke.trials_of(plan, None)
    assert len(trials) == 5 and {trial.config["epochs"] for trial in trials} == {1}
    few, whole = (
        p.blobs[p.trials[0].inputs["tasks"]["$value"][0]["train"]["$blob"]].load()
        for p in (short, plan)
    )

    def length(row):
        return len(row["context"] + row["question"] + max(row["answers"], key=len))

    assert sorted(map(length, few)) == sorted(map(length, whole))[-24:]

    session = InlineSession(home)
    assert "adapt" in cost_summary(plan, None, session.store, None).cost.untimed
    state = session.run(short, TrialSource(trials))
    session.close()
    assert {record.status for record in state.records.values()} == {"finished"}
    cost = cost_summary(plan, None, session.store, None).cost
    assert cost.untimed == [] and cost.from_smoke and 0 < cost.seconds.low < cost.seconds.high
