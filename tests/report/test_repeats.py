"""Only real repeats count in tables and tests."""

import random

import pytest
from pytest import approx
from scipy.stats import ttest_1samp

from tests.report.made import records, shown, store_sweep, tables
from trialtree.store.records import MetricPoint, StageRecord, StageUse
from trialtree.store.store import Store

SPEC = {
    "variants": {"base": {}, "ours": {}},
    "grid": {"data": ["a", "b", "c"]},
    "seeds": [1, 2, 3, 4, 5],
    "claims": {"It": {"better": "ours", "than": "base"}},
}


def ran(accuracy, key, drew=None, **fields):
    fields |= {"stages": [StageUse("train", key, 1.0)]}
    return {"accuracy": accuracy, "_": fields | {"randomness": {"train": drew} if drew else {}}}


def luck(*names):
    return 70 + random.Random(str(names)).gauss(0, 1)


def verdict(sweep):
    return shown(tables(sweep, "claims")[0])[1][1:]


@pytest.mark.parametrize("drew", ["unseeded", "seeded", None])
def test_seeds_that_changed_nothing_count_once_and_give_no_verdict(tmp_path, drew):
    def trial(variant, data, seed):
        score = luck(variant, data) + 9 * (variant == "ours")
        return ran(score, variant + data, drew) | {"seconds": luck(seed)}

    sweep = store_sweep(tmp_path, SPEC, trial)
    [table] = tables(sweep)
    row, notes = records(table)[0], " ".join(table.notes)
    assert (row["accuracy n"], row["accuracy sd"], row["seconds ↓ n"]) == (1, None, 5)
    assert "the seed changed nothing in base, ours" in notes
    assert ("the stage train was not given the seed" in notes) == bool(drew)
    assert verdict(sweep)[0] == "inconclusive" and "Seeds changed nothing" in verdict(sweep)[1]
    rows = [r for r in records(tables(sweep, "differences")[0]) if r["metric"] == "accuracy"]
    assert [(r["pairs"], r["p"]) for r in rows] == [(1, None)] * 3 + [(3, None)]


def test_a_stage_that_takes_the_seed_but_fixes_its_own_gives_no_verdict(tmp_path):
    def trial(variant, data, seed):
        score = luck(variant, data) + 9 * (variant == "ours")
        return ran(score, f"{variant}{data}{seed}", "seeded")

    sweep = store_sweep(tmp_path, SPEC, trial)
    assert verdict(sweep)[0] == "inconclusive"
    assert "exactly the same results in base, ours" in " ".join(tables(sweep)[0].notes)


@pytest.mark.parametrize("drew", [None, "seeded", "unseeded"])
def test_a_baseline_without_repeats_is_tested_unless_it_is_one_unseeded_draw(tmp_path, drew):
    def trial(variant, seed):
        return ran(60.0, "base", drew) if variant == "base" else ran(luck(seed), str(seed))

    sweep = store_sweep(tmp_path, SPEC | {"grid": {}}, trial)
    [row] = records(tables(sweep, "differences")[0])
    assert shown(tables(sweep)[0])[1] == ["base", "60.00 (n=1, ‡)"]
    if drew == "unseeded":
        assert (row["p"], row["reading"]) == (None, "one unseeded draw")
    else:
        assert row["p"] == approx(ttest_1samp([luck(s) for s in SPEC["seeds"]], 60).pvalue)
        assert verdict(sweep)[0] == "supported*"


@pytest.mark.parametrize(
    ("trial", "n"),
    [
        (lambda seed: ran(0.9, str(seed), "seeded"), 3),
        (lambda seed: ran(0.9, f"weights{seed}"), 3),
        (lambda seed: ran(0.9, str(seed), inputs=None), 3),
        (lambda seed: ran(0.9, "k", points=[MetricPoint("loss", 0, seed, 0)]), 3),
        (lambda seed: ran(0.9, "k", artifacts={"predictions/p.txt": str(seed)}), 3),
        (lambda seed: ran(0.9 - 0.1 * (seed == 3), str(seed)), 3),
        (lambda seed: ran(0.9 - 0.1 * (seed == 3), "k"), 3),
        (lambda seed: ran(luck(seed % 2), str(seed % 2), "seeded"), 2),
        (lambda seed: ran(0.9, str(seed)), 1),
        (lambda seed: ran(0.9, "k", artifacts={"seed.txt": str(seed)}), 1),
        (lambda seed: {"accuracy": 0.9}, 1),
    ],
)
def test_a_tie_is_a_real_repeat_if_the_seed_had_an_effect(tmp_path, trial, n):
    store = Store(tmp_path / "store")
    for seed in (1, 2, 3):
        store.commit_stage(f"weights{seed}", StageRecord("t:train", [seed], {}, [], 1.0))
        store.commit_stage(str(seed), StageRecord("t:train", {"seconds": seed}, {}, [], 1.0))
    [table] = tables(store_sweep(tmp_path, {"seeds": [1, 2, 3]}, lambda seed, **_: trial(seed)))
    assert records(table)[0]["accuracy n"] == n
    assert ("the seed changed nothing" in str(table.notes)) == (n < 3)


def test_a_tie_between_different_weights_gets_no_warning(tmp_path):
    store = Store(tmp_path / "store")
    for seed in (1, 2):
        store.commit_stage(str(seed), StageRecord("t:train", [seed], {}, [], 1.0))
    sweep = store_sweep(tmp_path, {"seeds": [1, 2]}, lambda seed, **_: ran(1, str(seed), "seeded"))
    assert "Warning" not in str(tables(sweep)[0].notes)


@pytest.mark.parametrize("drew", ["seeded", "unseeded"])
def test_a_shared_stage_among_real_repeats_is_named_only_if_unseeded(tmp_path, drew):
    sweep = store_sweep(tmp_path, {"seeds": [1, 2]}, lambda seed, **_: ran(seed, "k", drew))
    assert ("stage train" in str(tables(sweep)[0].notes)) == (drew == "unseeded")


def test_a_changed_argument_is_noted(tmp_path):
    sweep = store_sweep(tmp_path, {}, lambda **_: ran(1, "k", mutated={"train": ["rows"]}))
    assert "the stage train changed its argument rows in place" in str(tables(sweep)[0].notes)
