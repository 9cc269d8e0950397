"""Main effects and interactions."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from tests.report.made import records, run_report, store_sweep, tables
from trialtree.report.results import Metric, Results
from trialtree.report.stats import factorial
from trialtree.sweep_file import schema

SPEC = {"grid": {"replay": [False, True], "size": ["s", "m", "l"]}, "seeds": [1, 2, 3]}


def planted(variant, replay, size, seed):
    score = 100 * seed + replay * (10 + seed / 10) + {"s": 0, "m": 1, "l": 5}[size]
    return {"score": score + (6 + seed / 10) * (replay and size == "l")}


def test_planted_effects_are_recovered_whatever_the_seeds_add(tmp_path):
    [table] = tables(store_sweep(tmp_path, SPEC, planted), "effects")
    rows = records(table)
    assert [(r["term"], r["contrast"], round(r["effect"], 2), r["reading"]) for r in rows] == [
        ("replay", "true vs false", 12.27, "higher"),
        ("size", "m vs s", 1, "no spread to test against"),
        ("size", "l vs s", 8.1, "higher"),
        ("replay by size", "true vs false; m vs s", 0, "no spread to test against"),
        ("replay by size", "true vs false; l vs s", 6.2, "higher"),
    ]
    expected = stats.ttest_1samp([6.1, 6.2, 6.3], 0)
    assert rows[4]["p"] == pytest.approx(expected.pvalue) and rows[4]["seeds"] == 3
    assert rows[4]["95% interval low"] == pytest.approx(expected.confidence_interval().low)


def test_a_failed_trial_or_a_seed_that_changed_nothing_is_no_evidence(tmp_path):
    def trial(variant, replay, size, seed):
        return "failed" if (replay, size, seed) == (True, "l", 2) else planted("", replay, size, 1)

    [table] = tables(store_sweep(tmp_path, SPEC, trial), "effects")
    assert [(row["effect"], row["reading"]) for row in records(table)[:3]] == [
        (None, "1 failed"),
        (pytest.approx(1), "too few seeds"),
        (None, "1 failed"),
    ]


def test_variants_on_one_axis_get_effects_on_request(tmp_path, capsys):
    spec = {"variants": {"a": {}, "b": {}}, "grid": {"size": ["s", "l"]}, "seeds": [1, 2, 3]}
    spec["table"] = {"reference": "b"}
    sweep = store_sweep(tmp_path, spec, lambda variant, **at: planted("", variant == "a", **at))
    assert not tables(sweep, "effects")
    [table] = run_report(capsys, tmp_path, "made", "--table=effects", "--json")["tables"]
    assert table["rows"][2][:3] == ["variant by size", "a vs b; l vs s", pytest.approx(6.2)]


@pytest.mark.slow
@pytest.mark.parametrize("seeds", [3, 6])
def test_an_absent_effect_is_reported_at_most_5_percent_of_the_time(tmp_path, seeds):
    """Trials share noise with all of their seed, and with those of the same first stage."""
    spec, studies = SPEC | {"seeds": list(range(seeds))}, 1000
    sweep = store_sweep(tmp_path, spec, planted)
    results, rng = Results(sweep, schema.stored(sweep.record)), np.random.default_rng(seeds)
    sizes, wrong, found, naive = SPEC["grid"]["size"], 0, 0, 0
    for _ in range(studies):
        noise = rng.normal(0, 5, (1, 1, seeds)) + rng.normal(0, 1, (2, 1, seeds))
        noise = noise + rng.normal(0, [[0.1], [0.3], [0.6]], (2, 3, seeds))
        values = noise + np.reshape([0, 0, 8], (3, 1))
        results.runs = [
            replace(run, record=replace(run.record, metrics={"score": float(value)}))
            for run, value in zip(results.runs, values.flat, strict=True)
        ]
        rows = records(factorial.effects(results, [Metric("score", {})]))
        found += rows.pop(sizes.index("l"))["reading"] == "higher"
        wrong += any(row["reading"] != "not significant" for row in rows)
        naive += abs((pairs := values[1] - values[0]).mean() / stats.sem(pairs, axis=None)) > 2.4
    assert wrong / studies <= 0.05 + 2 * math.sqrt(0.05 * 0.95 / studies)
    assert found / studies > 0.9 and naive / studies > 0.1
