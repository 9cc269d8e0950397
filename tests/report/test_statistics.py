"""The paired tests, Holm's correction and the verdicts on claims."""

import random
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.stats import tstd, ttest_rel

from benchmarks.verdicts import ever, normal, verdicts
from tests.report.made import records, shown, store_sweep, tables
from trialtree.report.stats.sequential import t_test
from trialtree.report.stats.significance import holm
from trialtree.sweep_file.seeds_spec import Rounds

SCORES = st.integers(0, 10_000).map(lambda n: n / 100)


@given(st.lists(st.tuples(SCORES, SCORES), min_size=2, max_size=20))
def test_the_p_value_and_the_interval_match_scipy(pairs):
    ours = t_test([a - b for a, b in pairs])
    if len({round(a - b, 6) for a, b in pairs}) == 1:
        assert ours is None
    else:
        theirs = ttest_rel(*zip(*pairs, strict=True))
        assert ours == approx((theirs.pvalue, *theirs.confidence_interval()), abs=1e-9)


def test_holm_steps_down():
    assert holm({"a": 0.04, "b": 0.01, "c": 0.03, "d": 0.9}) == approx(
        {"b": 0.04, "c": 0.09, "a": 0.09, "d": 0.9}
    )


@given(st.lists(st.floats(0, 1), min_size=1, max_size=10))
def test_holm_lies_between_no_correction_and_bonferroni_and_keeps_the_order(values):
    corrected = holm(dict(enumerate(values)))
    assert all(p <= corrected[i] <= min(len(values) * p, 1) for i, p in enumerate(values))
    ranked = [corrected[i] for i in sorted(corrected, key=values.__getitem__)]
    assert ranked == sorted(ranked)


def test_a_report_pairs_by_seed_and_order_as_scipy_would(tmp_path):
    generator, orders, seeds = random.Random(0), ["x", "y"], [3, 1, 2]
    score = {
        (variant, order, seed): generator.gauss(mean, 1) + 20 * seed + 50 * (order == "y")
        for variant, mean in [("ref", 0), ("b", 9), ("c", 0)]
        for order in orders
        for seed in seeds
    }
    spec = {"variants": {"ref": {}, "b": {}, "c": {}}, "grid": {"order": orders}, "seeds": seeds}
    sweep = store_sweep(tmp_path, spec, lambda **at: {"s": score[tuple(at.values())]})
    assert records(tables(sweep)[0])[1]["y sd"] == approx(
        tstd([score["b", "y", s] for s in seeds])
    )
    rows = records(tables(sweep, "differences")[0])
    assert [(row["at"], row["variant"]) for row in rows] == [
        (at, variant) for at in ("x", "y", "all") for variant in "bc"
    ]
    for row in rows:
        at, sides = [o for o in orders if row["at"] in (o, "all")], (row["variant"], "ref")
        pairs = [(o, s) for o in at for s in seeds]
        of_pairs = ttest_rel(*([score[v, *pair] for pair in pairs] for v in sides))
        assert row["p (all pairs)"] == approx(of_pairs.pvalue)
        theirs = ttest_rel(*([fmean(score[v, o, s] for o in at) for s in seeds] for v in sides))
        interval = row["95% interval low"], row["95% interval high"]
        assert (row["p"], *interval) == approx((theirs.pvalue, *theirs.confidence_interval()))
        assert (row["difference"], row["pairs"]) == approx((sum(interval) / 2, len(pairs)))
    assert [row["p (Holm)"] for row in rows] == list(
        dict(sorted(holm(dict(enumerate(row["p"] for row in rows))).items())).values()
    )
    assert [row["reading"] for row in rows[-2:]] == ["higher", "not significant"]


def judged(home, claim, *, seeds=(1, 2, 3, 4), orders=("x",), table=None):
    """Return the verdict and evidence for a claim about a made-up sweep."""

    def trial(variant, order, seed):
        if (variant, seed) == ("broken", 2):
            return "failed"
        lead = {"worse": -10, "better": 10, "broken": -10}.get(variant, 0)
        noise = 0 if variant in ("ours", "same") else [0.3, -0.2, 0.1, -0.26][seed - 1]
        score = 50 + seed + lead + noise * (1 + len(order))
        return {"score": score, "loss": score}

    variants = dict.fromkeys(["ours", "worse", "better", "level", "same", "broken"])
    spec = {"variants": variants, "grid": {"order": list(orders)}, "seeds": list(seeds)}
    sweep = store_sweep(home, spec | {"claims": {"It": claim}, "table": table or {}}, trial)
    [[_, verdict, evidence]] = shown(tables(sweep, "claims")[0])[1:]
    return verdict.rstrip("*"), evidence


@pytest.mark.parametrize(
    ("claim", "verdict", "evidence"),
    [
        ({"than": "worse"}, "supported", "10.03 above worse (p = "),
        ({"than": "worse", "metric": "loss"}, "contradicted", "loss over 4 pairs from 4 seeds"),
        ({"than": "level"}, "inconclusive", "above level (p = 0.9"),
        ({"than": ["worse", "level"]}, "inconclusive", "above worse"),
        ({}, "contradicted", "9.97 below better"),
        ({"than": "same"}, "inconclusive", "Changed nothing."),
        ({"than": "broken"}, "inconclusive", "1 failed."),
        ({"than": ["worse", "wrose"]}, "inconclusive", "Did you mean 'worse'?"),
        ({"than": "worse", "metric": "scor"}, "inconclusive", "Did you mean 'score'?"),
        ({"than": "worse", "at": "z"}, "inconclusive", "z has not run."),
        ({"than": "worse", "margin": 12}, "contradicted", "score (margin 12) over 4 pairs"),
        ({"than": "level", "margin": 2}, "contradicted", "above level"),
        ({"equal": ["ours", "level"], "margin": 2}, "supported", "score (margin 2)"),
        ({"equal": ["ours", "level"], "margin": 0.5}, "inconclusive", "would take about"),
        ({"equal": ["ours", "level", "worse"], "margin": 2}, "contradicted", "above worse"),
        ({"equal": ["ours", "same"], "margin": 2}, "inconclusive", "Changed nothing."),
        ({"than": "x"}, "inconclusive", "x is not another value of variant."),
    ],
)
def test_claims_are_judged_by_the_tests(tmp_path, claim, verdict, evidence):
    found = judged(tmp_path, claim if "equal" in claim else {"better": "ours"} | claim)
    assert found[0] == verdict and evidence in found[1], found


def test_too_few_seeds_support_no_claim_however_small_p_is(tmp_path):
    claim = {"better": "ours", "than": "worse"}
    for seeds, orders in [
        ([1, 2], ["x"]),
        ([1, 2], ["x", "yy"]),
        ([1], ["x", "yy", "zzz", "wwww"]),
    ]:
        verdict, evidence = judged(tmp_path, claim, seeds=seeds, orders=orders)
        assert verdict == "inconclusive" and evidence.startswith("Too few seeds.")
    assert judged(tmp_path, claim, seeds=[1, 2, 3], orders=["x", "yy"])[0] == "supported"


def test_a_claim_may_be_about_a_group_or_a_value_of_the_grid(tmp_path):
    claim, table = {"better": "ours", "than": "worse", "at": "g"}, {"groups": {"g": ["x", "yy"]}}
    _, evidence = judged(tmp_path, claim, orders=["x", "yy", "zzz"], table=table)
    assert "8 pairs from 4 seeds" in evidence
    claims = {f"{p} is best": {"better": f"p={p}"} for p in (0.2, 0.5)}
    spec = {"grid": {"p": [0.2, 0.5, 0.8]}, "seeds": [1, 2, 3], "claims": claims}
    sweep = store_sweep(
        tmp_path, spec, lambda variant, p, seed: {"f1": p * seed + 50 * (p == 0.5)}
    )
    assert [row[1] for row in shown(tables(sweep, "claims")[0])[1:]] == [
        "contradicted*",
        "supported*",
    ]


def test_differences_that_no_seed_changes_get_no_p_value(tmp_path):
    spec = {"variants": {"a": {}, "b": {}}, "grid": {"n": [1, 2]}, "seeds": [1, 2, 3]}
    sweep = store_sweep(
        tmp_path, spec, lambda variant, n, seed: {"s": seed + n * (variant == "b")}
    )
    rows = records(tables(sweep, "differences")[0])
    assert {(row["reading"], row["p"]) for row in rows} == {("no spread to test against", None)}


def test_each_seed_is_shown_with_the_sign_of_the_differences_and_a_collapse_is_named(tmp_path):
    leads = [5.1, 4.9, 5.0, -9.0, 5.2, 4.8, 5.05, 4.95]
    spec = {"variants": {"ours": {}, "base": {}}, "seeds": list(range(1, 9))}
    spec |= {"claims": {"It": {"better": "ours"}}, "table": {"best": {"s": "highest"}}}
    sweep = store_sweep(
        tmp_path, spec, lambda variant, seed: {"s": seed + leads[seed - 1] * (variant == "ours")}
    )
    [row] = records(tables(sweep, "seeds")[0])
    assert row["difference"] == "base minus ours"
    assert [-row[f"seed {seed}"] for seed in spec["seeds"]] == approx(leads)
    assert "Against base, seed 4 lies far" in shown(tables(sweep, "claims")[0])[1][2]


@pytest.mark.parametrize(("seeds", "bold"), [(2, ["best"]), (4, ["best", "close"])])
def test_bold_marks_the_rows_that_enough_seeds_cannot_tell_from_the_best(tmp_path, seeds, bold):
    scores = {"far": [1, 2.1, 3, 4.2], "best": [7, 8, 9, 10], "close": [6, 8.5, 9.2, 9.9]}
    spec = {"variants": dict.fromkeys(scores), "seeds": list(range(1, seeds + 1))}
    sweep = store_sweep(tmp_path, spec, lambda variant, seed: {"score": scores[variant][seed - 1]})
    [table] = tables(sweep)
    assert [name.text for name, cell in table.rows if cell.bold] == bold
    assert ("can't tell from it" in table.notes[0]) == (len(bold) > 1)


def test_the_advice_costs_only_the_stages_that_depend_on_the_seed(tmp_path):
    def trial(variant, seed):
        stages = [("warm", "warm", 500.0), ("fit", f"{variant}{seed}", 60.0)]
        return {"score": seed - 1 if variant == "full" else 0, "_": {"stages": stages}}

    claims = {"It": {"better": "full"}}  # The leads are 0, 1 and 2: one standard deviation.
    spec = {"variants": {"full": {}, "other": {}}, "seeds": [1, 2, 3], "claims": claims}
    [table] = tables(store_sweep(tmp_path, spec, trial), "claims")
    assert "about 28 more seeds, 31 in all" in shown(table)[1][2]
    assert "(at most 56 trials, about 56m" in table.notes[1] and "{max: 31}" in table.notes[1]
    assert 0.75 < ever(verdicts(normal(2000, 1), [3, Rounds(max=31)]), 1) < 0.9
