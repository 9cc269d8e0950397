"""Validation of search spaces, and the order of their grid."""

import itertools
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from trialtree import InputError
from trialtree.search.space import Space


@pytest.mark.parametrize(
    ("changes", "causes"),
    [
        (["search.metric=test/score"], ["search.metric", "validation data only"]),
        (["search.metric=valid/Test_score"], ["is a test metric"]),
        (["search.metric=score"], ["may be a test metric", "valid/score"]),
        (["search.pruning={curve: test/score}"], ["pruning.curve", "is a test metric"]),
        (["search.sampler=bayes"], ["search.sampler", "'tpe'"]),
        (["search.space.y=[1]"], ["search.space.y", "unknown key config.y"]),
        (["search.space.x=[1, many]"], ["search.space.x", "'many'"]),
        (["search.space.x=[1, 1.0]"], ["lists a value twice"]),
        (["search.space.x=[]"], ["search.space.x is []"]),
        (["search.space.x=3"], ["search.space.x is 3", "list"]),
        (["search.space.x={low: 1, hihg: 3}"], ["search.space.x.hihg", "Did you mean 'high'"]),
        (["search.space.x={low: 3, high: 1}"], ["low must be less"]),
        (["search.space.x={low: 1, high: 4, step: 2}"], ["do not end at 4"]),
        (["search.space.x={low: 1, high: 2, step: 0.5}"], ["is an integer"]),
        (["search.space.x={low: 0.5, high: 2}"], ["search.space.x", "0.5"]),
        (["search.space.rate={low: 0, high: 1, log: true}"], ["above 0"]),
        (["search.space.rate={low: 0, high: 1}"], ["can't cover a continuous range"]),
        (["search.space.rate={low: 0, high: 1}", "search.sampler=tpe"], ["trials is missing"]),
        (["search.space.seed=[1, 2]"], ["under `seeds:`"]),
        (["grid.x=[1]"], ["grid and the search both set x"]),
        (["variants={a: {x: 1}}"], ["variants.a and the search both set x"]),
    ],
)
def test_a_bad_search_is_refused_with_its_key_and_cause(source, changes, causes):
    with pytest.raises(InputError) as refusal:
        source(*changes)
    assert all(cause in str(refusal.value) for cause in ["hill.yaml", *causes]), refusal.value


def test_using_only_on_a_searched_key_suggests_set(source):
    with pytest.raises(InputError, match=r"search.space.x=\[1,2\]"):
        source(only=["x=1,2"])


def test_the_config_decides_a_values_type_and_null_removes_a_parameter(source):
    space = "search.space={rate: {low: 1, high: 2}, x: {low: 1, high: 3}, colour: [a]}"
    changes = [space, "search.space.colour=null", "search.space.x.high=5", "search.trials=2"]
    dimensions = source(*changes, "search.sampler=random").branches["default"].space.dimensions
    assert dimensions["rate"].values is None and "colour" not in dimensions
    assert list(dimensions["x"].values) == [1, 2, 3, 4, 5]
    assert source("search.space.rate=[1e-4, 1]").branches["default"].space.dimensions[
        "rate"
    ].values == [0.0001, 1.0]
    stepped = source("search.space.rate={low: 0.1, high: 0.4, step: 0.1}")
    assert stepped.branches["default"].space.dimensions["rate"].values == [0.1, 0.2, 0.3, 0.4]


@pytest.mark.slow
@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.integers(1, 5), min_size=3, max_size=3))
def test_the_grid_has_each_point_once_and_neighbours_differ_in_the_first_parameter(source, sizes):
    values = {
        "x": list(range(sizes[0])),
        "rate": [i / 2 for i in range(sizes[1])],
        "colour": list("abcde"[: sizes[2]]),
    }
    points = [tuple(p.values()) for p in Space(source().plan, values).grid()]
    assert sorted(points) == sorted(itertools.product(*values.values()))
    assert sizes[0] == 1 or all(a[0] != b[0] for a, b in itertools.pairwise(points))


def test_lists_can_be_choices(search):
    found = search("search.space={layers: [[1], [2, 3]]}")
    assert [t.config["layers"] for t in found.state.trials.values()] == [[1], [2, 3]]
    assert json.dumps([t.params for t in found.branches["default"].study.trials()])
