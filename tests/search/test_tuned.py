"""Comparing variants after each has been tuned."""

import json
import random
import shutil
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import pytest

from tests.end_to_end.terminal import Terminal
from tests.harness import plan_of
from tests.report.made import records, store_sweep, tables
from trialtree import Blob, InputError
from trialtree.commands import smoke
from trialtree.report.build import FINDINGS
from trialtree.report.results import Results
from trialtree.report.stats.claims import INCONCLUSIVE, judge
from trialtree.search import confirmation, pareto
from trialtree.search.branch import Candidate
from trialtree.store.records import TrialRecord, TrialRef
from trialtree.store.sweep_reader import StoredSweep

SWEEP = """
trainable: methods:run
resources: {gpus: 0}
config:
  scores:
    {baseline A 0.1: 70, baseline A 0.01: 80, ours A 0.1: 78, ours A 0.01: 74,
     baseline B 0.1: 60, baseline B 0.01: 40, ours B 0.1: 50, ours B 0.01: 70}
variants: {baseline: {}, ours: {method: ours}}
search: {sampler: grid, metric: val_acc, space: {lr: [0.1, 0.01]}}
claims:
  Ours wins: {better: ours}
"""
DATA = "grid.data=[A, B]"


@pytest.fixture(autouse=True)
def methods(hill):
    shutil.copy(Path(__file__).with_name("methods.py"), hill.parent)
    hill.write_text(SWEEP)


@pytest.fixture(scope="module")
def tracking(mlflow_uri):
    return {"MLFLOW_TRACKING_URI": mlflow_uri}


@pytest.fixture
def run(hill, tracking):
    return Terminal(hill.parent, tracking | {"TRIALTREE_HOME": hill.parent})


def report(run, *arguments):
    """Return the first table of each kind, as a dict for each row."""
    found = run("report", *arguments, "--json").json["tables"]
    return {
        table["kind"]: [dict(zip(table["columns"], row, strict=True)) for row in table["rows"]]
        for table in reversed(found)
    }


def about(value):
    return pytest.approx(value, abs=0.3)


def test_tables_and_claims_mean_the_winners_on_test_data(run, hill):
    best = run("sweep", hill, "--json").json["search"]["sweep_file"]
    claims = {
        "Named": {"better": "baseline (tuned)", "than": "ours (tuned)"},
        "Helps": {"better": "baseline (tuned)", "than": "baseline"},
        "Untuned": {"better": "ours", "than": "baseline (untuned)"},
        "Empty": {"better": "ours (tuned)", "than": "ours"},
    }
    options = [f"--set=claims.{text}={json.dumps(claim)}" for text, claim in claims.items()]
    for name in (hill, best):
        found = report(run, name, *options)
        assert [
            (row["variant"], row["predict_acc"], row["settings"], row["points"])
            for row in found["results"]
        ] == [("baseline", about(80), "lr=0.01", 2), ("ours", about(78), "lr=0.1", 2)]
        first = found["differences"][0]
        assert (first["metric"], first["difference"]) == ("predict_acc", about(-2))
        gains = [(row["untuned"], row["difference"]) for row in found["tuning"]]
        assert gains == [(about(70), about(10)), (about(78), 0)]
        assert [row["verdict"] for row in found["claims"]] == [
            *("contradicted", "supported", "supported", "supported", INCONCLUSIVE)
        ]
    [row] = report(run, hill, "--only=variant=baseline")["results"]
    assert row["predict_acc"] == about(80)
    found = report(run, hill, "--metrics=val_acc", "--set=table.reference=ours (tuned)")
    assert "predict_acc" in found["claims"][0]["evidence"]
    assert found["differences"][0]["difference"] == about(2)

    other = hill.with_name("other.yaml")
    other.write_text(SWEEP)
    run("sweep", other, "--only=variant=baseline")
    joined = report(run, hill, other)["results"]
    assert [(row["predict_acc"], row["settings"]) for row in joined] == [
        *((about(80), "lr=0.01"), (about(78), "lr=0.1"), (about(80), "lr=0.01"))
    ]
    assert report(run, other)["claims"][0]["verdict"] == INCONCLUSIVE


def test_each_data_set_is_tuned_and_averaged_by_its_own_metric(run, hill):
    composites = (
        "{val_own: {A: val_mcc, B: [val_f1, val_acc]}, test_own: {A: test_mcc, B: test_f1}}"
    )
    settings = [DATA, "search.per=[data]", "search.metric=val_own", "search.confirm_seeds=1"]
    settings += [f"table.composites={composites}", "table.groups={Avg: [A, B]}"]
    settings += ["table.metrics=[test_own]", "search.variants.ours.space.rank=[1, 3]"]
    done = run("sweep", hill, "--json", *(f"--set={setting}" for setting in settings))
    baseline, ours = report(run, "hill")["results"]
    assert [baseline[at] for at in ("A", "B", "Avg")] == [about(80), about(60), about(70)]
    assert [ours[at] for at in ("A", "B", "Avg")] == [about(80), about(72), about(76)]
    assert ours["settings"] == "A: lr=0.1, rank=3; B: lr=0.01, rank=3"
    assert (baseline["points"], ours["points"]) == (2, 4) and "unequal" in done.err
    *_, settings, points = report(run, "hill", "--rows=data", "--columns=variant")["results"]
    assert (settings["baseline"], points["ours"]) == ("A: lr=0.01; B: lr=0.1", 4)
    with pytest.raises(InputError, match=r"chose no settings for baseline \(tuned\) C"):
        plan_of(done.json["search"]["sweep_file"], hill.parent, "grid.data=[A, C]")


@pytest.mark.parametrize("setting", ["claims.Easy={better: A}", "table.reference=data=B"])
def test_an_axis_that_is_compared_is_tuned_separately(source, setting):
    assert list(source(DATA).branches) == ["baseline", "ours"]
    assert list(source(DATA, setting).branches) == ["baseline A", "baseline B", "ours A", "ours B"]


def test_a_later_claim_on_an_axis_with_shared_settings_is_not_tested(run, hill):
    run("sweep", hill, f"--set={DATA}", "--only=variant=baseline")
    claim = report(run, hill, "--set=claims.Easy={better: A}")["claims"][-1]
    assert claim["verdict"] == INCONCLUSIVE and "not tuned separately" in claim["evidence"]


def test_a_variant_has_its_own_space_and_budget(source, search):
    own = "search.variants.ours={space: {rank: [1, 2, 1e1]}, trials: 5}"
    found = search(
        own,
        "search.variants.baseline.space.lr=null",
        "variants.baseline.lr=0.01",
        "search.sampler=sobol",
    )
    baseline, ours = found.branches.values()
    assert [point.value for point in baseline.complete] == [about(80)]
    assert len(ours.complete) == 5 and ours.space.dimensions["rank"].values == [1, 2, 10]
    _, trials = smoke.trials_of(found.plan, found)
    assert {(t.config["method"], t.config["rank"]) for t in trials} == {
        *(("baseline", 1), ("ours", 1), ("ours", 2), ("ours", 10))
    }
    before = source().branches["baseline"].study.name
    assert source("search.variants.ours.space.rank=[2]").branches["baseline"].study.name == before


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("search.per=[dat]", "dat is no axis of the grid. Did you mean 'data'"),
        ("search.variants.our={trials: 1}", "our is no variant"),
        ("search.variants.ours.space.method=[a]", "variants.ours and the search both set method"),
        ("search.variants.ours.when.rank={lr: 0.1}", "variants.ours: when names rank"),
        ("search.confirm_seeds={max: 5, first: [1]}", "always follow those of the search"),
        ("table.composites.val_acc={A: val_mcc}", "names no metric for the trial baseline B"),
        ("table.composites.val_acc={A: val_mcc, B: testF1}", "'testF1' is a test metric"),
        ("table.composites.mix={A: val_mcc, B: val_loss}", "would rank nothing"),
    ],
)
def test_a_bad_search_is_refused(source, setting, cause):
    with pytest.raises(InputError, match=cause):
        source(DATA, setting)


def test_rounds_confirm_until_decided_and_never_on_the_seeds_of_the_search(run, hill):
    options = ["--set=seeds=[1, 4]", "--set=search.confirm_seeds={min: 3, max: 12}"]
    options += ["--set=config.noise=1.2", "--json"]
    done = run("sweep", hill, *options).json
    seeds = {}
    for trial in done["confirmation"]["trials"]:
        seeds.setdefault(trial["axes"]["variant"], []).append(trial["axes"]["seed"])
    assert seeds["baseline"] == [5, 6, 7] and len(seeds["ours"]) > 3
    assert seeds["ours"] == seeds["baseline (tuned)"] == list(range(5, 5 + len(seeds["ours"])))
    assert report(run, "hill")["claims"][0]["verdict"] == "contradicted"
    assert (
        run("sweep", hill, *options).json["confirmation"]["trials"]
        == done["confirmation"]["trials"]
    )

    best = done["search"]["sweep_file"]
    plan = plan_of(best, hill.parent, "seeds=[9]", "seeds={min: 3, max: 30}")
    assert plan.sweep.spec.all_seeds == tuple(range(5, 35))
    with pytest.raises(InputError, match="chose its winners on seed 4"):
        plan_of(best, hill.parent, "seeds=[4, 5]")


def test_rounds_of_a_single_variant_decide_whether_tuning_helped(run, hill):
    hill.write_text(SWEEP.partition("claims")[0].replace(", ours: {method: ours}", ""))
    settings = (DATA, "search.per=[data]", "search.confirm_seeds={max: 5}")
    run("sweep", hill, *(f"--set={setting}" for setting in settings))
    [claim] = report(run, hill)["claims"]
    assert (claim["claim"], claim["verdict"]) == ("Tuning improves baseline", "supported")


def test_a_search_of_the_last_release_reports_its_winners(tmp_path):
    scores = {"baseline": 70, "baseline (tuned)": 80, "ours": 78}

    def trial(variant, seed):
        return {"predict_acc": scores[variant] + random.Random(f"{variant}{seed}").gauss(0, 0.1)}

    spec = {"variants": dict.fromkeys(scores), "seeds": [2, 3, 4]}
    confirmed = store_sweep(tmp_path, spec, trial, name="best")
    search = {"metric": "eval_predict_acc", "space": {"lr": [0.1, 0.01]}}  # It is refused now.
    spec = {"variants": {"baseline": {}, "ours": {}}, "search": search}
    sweep = store_sweep(tmp_path, spec | {"claims": {"Wins": {"better": "ours"}}}, trial)
    blob = Blob.of_bytes(json.dumps({"blocks": [], "confirmation": confirmed.record.id}).encode())
    sweep.store.put_blobs([blob])
    sweep = StoredSweep(sweep.store, replace(sweep.record, files={FINDINGS: blob.name}))
    assert [row["predict_acc"] for row in records(tables(sweep)[0])] == [about(80), about(78)]
    assert records(tables(sweep, "claims")[0])[0]["verdict"] == "contradicted"


def wrong_verdicts(search, gap, studies):
    """Return the share of simulated studies that find a difference between equally good methods.

    Each method scores 0 at its best rate and `-gap` at the other, with noise of 1 in every trial.
    """
    noise, wrong, sweeps = random.Random(0), 0, {}
    template = store_sweep(search.plan.setup.home, {}, lambda **_: None)

    def score(variant, lr):
        return noise.gauss(0 if (lr == 0.1) == variant.startswith("ours") else -gap, 1)

    def objective(variant, lr):
        return fmean(score(variant, lr) for _ in search.plan.sweep.spec.all_seeds)

    for _ in range(studies):
        winners = {}
        for name in search.branches:
            points = [
                Candidate(name, {"lr": lr}, values=[objective(name, lr)]) for lr in (0.1, 0.01)
            ]
            winners[name] = pareto.ranked(search.spec, points)[0].params
        if (key := str(winners)) not in sweeps:
            sweeps[key] = confirmation.sweep_of(search, winners).spec
        spec, trials, made = sweeps[key], [], {}
        for variant, changes in spec.variants.items():
            for seed in spec.all_seeds:
                axes, id_ = {"variant": variant, "seed": seed}, f"{variant}{seed}"
                metrics = {"test_acc": score(variant, changes.get("lr", 0.1))}
                made[id_] = TrialRecord(axes, {}, {}, "finished", metrics=metrics, inputs={})
                trials.append(TrialRef(id_, "", axes))
        sweep = StoredSweep(template.store, replace(template.record, trials=trials))
        vars(sweep)["records"] = made
        wrong += judge(Results(sweep, spec))["Ours wins"].verdict != INCONCLUSIVE
    return wrong / studies


@pytest.mark.slow
def test_equally_good_methods_with_other_best_settings_get_few_wrong_verdicts(source):
    assert 0.01 < wrong_verdicts(source(), gap=5, studies=2000) <= 0.05
