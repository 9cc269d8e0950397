"""Quasi-random points, tuning curves, and doubts about a winner."""

import math
from collections import Counter

import numpy as np
import pytest
from scipy.stats import norm

from trialtree.core import splits
from trialtree.report.artifacts import pictures_of
from trialtree.search import plots, sampling, tuning_curves
from trialtree.search.doubts import doubts
from trialtree.search.summary import findings

RATES = "search.space={rate: {low: 1, high: 1.0e+4, log: true}, colour: [a, b, c, d]}"


def test_sobol_points_cover_every_dimension_evenly(source):
    found = source(
        RATES, "search.space.x={low: 1, high: 8}", "search.sampler=sobol", "search.trials=9"
    )
    drawn = sampling.sobol(found.spec, found.branches["default"].space, 16)
    points = [next(drawn) for _ in range(16)]
    assert sorted(int(4 * math.log10(point["rate"])) for point in points) == list(range(16))
    assert Counter(point["colour"] for point in points) == dict.fromkeys("abcd", 4)
    assert Counter(point["x"] for point in points) == dict.fromkeys(range(1, 9), 2)


@pytest.mark.slow
def test_a_sobol_search_continues_its_sequence_and_draws_its_curve(search, source, monkeypatch):
    monkeypatch.setattr(plots, "figures", lambda *_: {})
    settings = (RATES, "search.sampler=sobol")
    planned = [
        p.params for p in source(*settings, "search.trials=5").branches["default"].new_points()
    ]
    search(*settings, "search.trials=2")
    found = search(*settings, "search.trials=5")
    assert [point.params for point in found.branches["default"].complete] == planned
    assert pictures_of(findings(found).blocks)["budget.png"].startswith(b"\x89PNG")
    found.prunes = True
    assert not pictures_of(findings(found).blocks)


@pytest.mark.slow
def test_the_band_holds_the_whole_true_curve_as_often_as_it_says():
    noise, true = np.random.default_rng(1), norm.ppf(0.5 ** (1 / np.arange(1, 31)))
    curves = [tuning_curves.curve(noise.normal(size=30)) for _ in range(1000)]
    held = np.mean([all((c.low <= true) & (true <= c.high)) for c in curves])
    assert tuning_curves.CONFIDENCE <= held < 0.99
    assert np.median([c.median[:5] for c in curves], axis=0) == pytest.approx(true[:5], abs=0.15)
    failed = tuning_curves.curve([-math.inf, -math.inf, 1.0])
    assert list(failed.median) == [-math.inf, 1.0, 1.0]


@pytest.mark.parametrize(
    ("space", "doubt"),
    [
        ("x: [1, 3, 2]", "x=3, at the upper edge"),
        ("x: {low: 3, high: 5}", "x=3, at the lower edge"),
        ("x: [2, 3, 4]", None),
        ("x: [2, 3]", None),
        ("x: [3, 7, 1]", "1 of the 3 points of default diverged"),
    ],
)
def test_an_edge_and_many_failures_are_named(search, hill, space, doubt):
    hill.with_name("break 7").touch()
    found = search(f"search.space={{{space}}}")
    branch = found.branches["default"]
    assert [doubt in text for text in doubts(branch, found.best(branch))] == [True] * bool(doubt)


def test_a_test_metric_is_known_in_any_spelling():
    tests = "predict_acc eval/predict_acc testAcc TestACC TESTACC eval_testset_acc evalTestAcc"
    tests += " acc_test devtest_acc final_testing_acc eval_holdout_acc eval_test2_acc tst_acc"
    assert [name for name in tests.split() if not splits.is_test(name)] == []
    others = "valAcc val_latest_acc dev_tests_passed val_predict_ms eval_prediction_length"
    assert [name for name in others.split() if not splits.is_validation(name)] == []
    for name in ("predict_acc", "testAcc", "eval_testset_acc", "acc/test"):
        assert splits.counterpart("eval_acc", ["test_f1", "train_acc", name]) == name
