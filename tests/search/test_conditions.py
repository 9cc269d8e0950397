"""Conditional parameters, and combinations that the config refuses."""

import itertools

import pytest
from optuna.trial import TrialState

from trialtree import InputError
from trialtree.commands import smoke
from trialtree.core.trial import restrict
from trialtree.estimates.summary import cost_summary
from trialtree.report.formats import markdown
from trialtree.search.space import identity
from trialtree.search.summary import findings

pytestmark = pytest.mark.usefixtures("bowl")
NESTED = (
    "search.space={nesterov: [false, true], momentum: [0.5, 0.9], optimiser: [plain, heavy], "
    "lr: [0.01, 0.1]}",
    "search.when={momentum: {optimiser: heavy}, nesterov: {momentum: [0.9]}}",
)
SHAPES = "search.space={width: [4, 6, 9], heads: [2, 3, 7]}"


def tried(found):
    return [point.params for point in found.branches["default"].points.values()]


@pytest.mark.parametrize("sampler", ["grid", "random", "tpe"])
def test_a_parameter_is_searched_only_where_its_condition_holds(search, sampler):
    found = search(*NESTED, f"search.sampler={sampler}", "search.random_points=2")
    heavy = {"optimiser": "heavy", "momentum": 0.9}
    cases = [{"optimiser": "plain"}, heavy | {"momentum": 0.5}]
    cases += [heavy | {"nesterov": on} for on in (False, True)]
    expected = [case | {"lr": lr} for case, lr in itertools.product(cases, (0.01, 0.1))]
    assert sorted(map(identity, tried(found))) == sorted(map(identity, expected))
    assert found.branches["default"].space.size == 8 and tried(found)[0] == {
        "optimiser": "plain",
        "lr": 0.01,
    }
    assert {record.status for record in found.state.records.values()} == {"finished"}


@pytest.mark.slow
def test_the_findings_and_filters_allow_for_missing_parameters(search):
    found = search(*NESTED)
    summary = findings(found)
    assert summary.variants["default"]["parameters"]["nesterov"]["pairs"] == 2
    assert summary.variants["default"]["parameters"]["momentum"]["importance"] is None
    assert "A dash marks" in markdown.text(summary.blocks)
    assert len(restrict([t.axes for t in found.state.trials.values()], ["momentum=0.5"])) == 2


def test_a_removed_parameter_takes_its_condition_with_it(source):
    assert source(*NESTED, "search.space.nesterov=null").branches["default"].space.size == 6


@pytest.mark.parametrize("sampler", ["grid", "random", "tpe"])
def test_invalid_points_are_skipped_and_use_no_budget(search, source, sampler):
    settings = (SHAPES, f"search.sampler={sampler}", "search.random_points=2")
    assert len(search(*settings, "search.trials=3").branches["default"].complete) == 3
    found = search(*settings)
    assert {tuple(p.values()) for p in tried(found)} == {(4, 2), (6, 2), (6, 3), (9, 3)}
    assert found.total == len(found.state.records) == 4
    assert len(found.branches["default"].invalid) == 5
    planned = source(*settings)
    remarks = cost_summary(planned.plan, planned, planned.store, None).remarks
    assert "tries 4 points" in remarks[0] and "heads must divide width" in " ".join(remarks)
    assert planned.stored_winners() == {"default": {"width": 9, "heads": 3}}


def test_an_invalid_point_in_an_old_study_leaves_the_budget_alone(search, source):
    settings = (SHAPES, "search.trials=2")
    study = source(*settings).branches["default"].study
    study.tell(study.add({"width": 9, "heads": 2}, {"versions": []}), TrialState.FAIL)
    assert [len(tried(search(*settings))) for _ in range(2)] == [2, 2]


def test_a_smoke_run_has_only_valid_trials_and_every_parameter(source, bowl):
    code = bowl.with_name("bowl.py")
    shortened = "    def shortened(self):\n        return self\n\n    @model_validator"
    code.write_text(code.read_text().replace("    @model_validator", shortened))
    found = source(*NESTED, "search.space.heads=[2, 3]")
    _, trials = smoke.trials_of(found.plan, found)
    assert {trial.config["heads"] for trial in trials} == {2}
    assert {axis for trial in trials for axis in trial.axes} >= found.branches[
        "default"
    ].space.dimensions.keys()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (["search.space={heads: [3, 5]}"], "no valid point. At heads=3: .*must divide width"),
        (
            ["search.space={momentum: {low: 0.1, high: 1}}", "search.sampler=tpe"],
            "no valid point was found.*only heavy",
        ),
        ([SHAPES, "search.space.haeds=[2]"], "unknown key config.haeds. Did you mean 'heads'"),
        ([*NESTED, "search.when.momentum={optimizer: heavy}"], "Did you mean 'optimiser'"),
        ([*NESTED, "search.when.momentum={optimiser: haevy}"], "never haevy. Did you mean"),
        ([*NESTED, "search.when.momentum={optimiser: plain}"], "space.momentum: there is no"),
        ([*NESTED, "search.when.optimiser={nesterov: true}"], "when has a cycle"),
        ([*NESTED, "search.space.momentum={low: 0.1, high: 1}"], "momentum is continuous"),
    ],
)
def test_a_space_that_cannot_work_is_refused(source, changes, cause):
    with pytest.raises(InputError, match=cause):
        source(*changes, "search.trials=3")
