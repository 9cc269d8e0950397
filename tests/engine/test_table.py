import random

from pytest import approx
from scipy.stats import ttest_rel

from trialtree.paired import holm, t_test
from trialtree.records import TrialRecord
from trialtree.sweepfile import Published, Table
from trialtree.table import render


def record(variant, order, seed, **metrics):
    axes = {"variant": variant, "order": order, "seed": seed}
    return TrialRecord(axes, {}, {}, "finished" if metrics else "failed", metrics=metrics)


def cells(text):
    rows = [line for line in text.splitlines() if line.startswith("|") and "--" not in line]
    return [[cell.strip() for cell in row[1:-1].split(" | ")] for row in rows]


def test_one_metric_has_a_column_for_each_point_and_failures_stay_visible():
    records = [
        *(record("a|b", "x", seed, score=score) for seed, score in [(1, 1.0), (2, 4.0)]),
        *(record("a|b", 3, seed, score=None) for seed in (1, 2)),
        record("c", "x", 1, score=0.001234),
        record("c", "x", 2),
        *(record("c", 3, seed) for seed in (1, 2)),
    ]
    text = render("T", records, Table(), ["Synthetic."])
    assert cells(text) == [
        ["variant", "x", "order=3"],
        ["a\\|b", "2.50 ± 2.12", "missing"],
        ["c", "0.00123 (1 of 2 failed)", "failed"],
    ]
    assert text.startswith("T: score, mean ± standard deviation over 2 seeds")
    assert text.endswith("- Synthetic.")


def test_several_metrics_are_columns_and_published_figures_stand_apart():
    records = [record(v, order, 1, p=1.0, q=2.0) for v in "ab" for order in "xy"]
    spec = Table(metrics=("q", "p"), published=Published(source="S", rows={"z": {"q": 9.5}}))
    ours, theirs = render("T", records, spec, []).split("Published, not measured here: S")
    assert cells(ours)[0] == ["order", "variant", "q", "p"]
    assert [row[:2] for row in cells(ours)[1:]] == [["x", "a"], ["x", "b"], ["y", "a"], ["y", "b"]]
    assert cells(ours)[1][2:] == ["2.00", "1.00"]
    assert cells(theirs) == [["published", "q"], ["z", "9.5"]]


def test_the_t_test_is_scipy_s_and_holm_steps_down():
    generator = random.Random(0)
    for size in range(2, 12):
        a, b = ([generator.gauss(mean, 1) for _ in range(size)] for mean in (0, 0.5))
        assert t_test([x - y for x, y in zip(a, b, strict=True)]) == approx(ttest_rel(a, b).pvalue)
    assert t_test([1.0]) is t_test([0.0, 0.0]) is t_test([2.0, 2.0]) is None
    assert holm({"a": 0.04, "b": 0.01, "c": 0.03, "d": 0.9}) == approx(
        {"b": 0.04, "c": 0.09, "a": 0.09, "d": 0.9}
    )


def test_a_group_pairs_by_point_and_seed_and_averages_no_failure_away():
    scores = {"ref": [10, 20, 30, 40], "b": [11, 22, 33, 46], "c": [9, 21, 29, 41], "d": [1, 2, 3]}
    places = [("x", 1), ("x", 2), ("y", 1), ("y", 2)]
    records = [
        record(variant, *place, s=score)
        for variant, values in scores.items()
        for place, score in zip(places, values, strict=False)
    ]
    records += [record("d", "y", 2), record("ref", "other", 1, s=99)]
    spec = Table(groups={"g": ["x", "y", "z"], "absent": ["w"]})
    text = render("T", records, spec, [])
    assert text.endswith("absent: no column of the table is one of w.")
    _, group = text.split("g: s over x, y (2 of its 3 points). p: paired t-test on 4 pairs.")
    # b: differences 1, 2, 3, 6, so t = 3 / (2.160 / 2) = 2.777 on 3 degrees of freedom.
    assert cells(group) == [
        ["variant", "mean", "less ref", "p", "p (Holm)"],
        ["ref", "25.00 ± 7.07", "-", "-", "-"],
        ["b", "28.00 ± 8.49", "+3.00", "0.069", "0.14"],
        ["c", "25.00 ± 8.49", "+0.00", "1", "1"],
        ["d", "1 of 4 lacking", "-", "-", "-"],
    ]


def test_details_show_the_metrics_that_trials_have():
    records = [record("a", "x", 1, s=1, t1=2, t2=None), record("a", "y", 1, s=1, t3=1234567)]
    spec = Table(metrics=("s",), details={"Tasks": ["t*", "u"], "More": ["v"]})
    tasks, more = render("T", records, spec, []).split("Tasks")[1].split("More")
    assert cells(tasks) == [
        ["order", "variant", "t1", "t2", "t3"],
        ["x", "a", "2.00", "missing", "-"],
        ["y", "a", "-", "-", "1,234,567"],
    ]
    assert more.strip() == "No trial has v."
