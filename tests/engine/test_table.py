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
