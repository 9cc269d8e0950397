"""Several sweeps, and results from CSV files, in one report."""

import shlex
from dataclasses import replace

import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.report.made import run_report, store_sweep
from trialtree.report import imported

SPEC = {
    "variants": {"ours": {}, "plain": {}},
    "grid": {"lr": [0.0001]},
    "seeds": [1, 2, 3],
    "table": {"columns": ["metric"], "rows": ["variant"]},
}
CSV = "\ufeffvariant,lr,seed,score\nlora,1e-4,42,11\nlora,1e-4,43,12.5\n\nlora,0.0001,3,13\n"


def rows_of(found, kind="results"):
    table = next(table for table in found["tables"] if table["kind"] == kind)
    return [dict(zip(table["columns"], row, strict=True)) for row in table["rows"]]


@pytest.fixture
def report(tmp_path, capsys, monkeypatch):
    def trial(variant, seed, **_):
        files = {"predictions/test/t.txt": f"{variant} {seed}\n"}
        return {"score": 20 + 10 * (variant == "ours") + seed, "_": {"artifacts": files}}

    store_sweep(tmp_path, SPEC, trial)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.csv").write_text(CSV)
    return lambda *arguments, **options: run_report(capsys, tmp_path, *arguments, **options)


def test_sweeps_share_a_table_and_its_claims(report, tmp_path):
    spec = SPEC | {"variants": {"plain": {}, "new": {}}}
    store_sweep(
        tmp_path,
        spec,
        lambda variant, lr, seed: {"score": len(variant) + seed * 1.1},
        name="later",
        profile="small",
        notes=["A subset."],
    )
    found = report("made", "later", "--json", "--set=claims.c={better: ours, than: later/plain}")
    scores = {row["variant"]: row["score"] for row in rows_of(found)}
    assert scores == pytest.approx({"ours": 32, "plain": 22, "later/plain": 7.2, "new": 5.2})
    assert rows_of(found, "claims")[0]["verdict"] == "supported"
    notes = " ".join(found["tables"][0]["notes"])
    assert "different profiles: made (paper), later (small)" in notes and "covers" not in notes
    assert "From the sweep later: later/plain, new." in notes and "later: A subset." in notes
    items = [list(row.values()) for row in rows_of(found, "provenance")]
    assert items[1:3] == [["sweep arguments", f"sweep {name}"] for name in ("made", "later")]


def test_other_axes_and_seeds_are_fitted_to_the_first_sweep(report, tmp_path):
    spec = {"config": {"lr": 0.0001}, "grid": {"n": [8, 16]}, "seeds": [1, 2, 3, 4]}
    sweep = store_sweep(tmp_path, spec, lambda variant, n, seed: {"score": n + seed}, name="few")
    sweep.store.put_sweep(replace(sweep.record, mlflow={"experiment": "8"}))
    found = report("made", "few", "--json")
    assert [(r["variant"], r["score n"], r["score note"]) for r in rows_of(found)] == [
        ("ours", 3, "best"),
        ("plain", 3, None),
        ("few n=8", 4, None),
        ("few n=16", 4, None),
    ]
    assert "experiments/8/runs?searchFilter" in report("made", "few", "--format=html")
    assert "made has no setting 'n'" in report("few", "made", status=2)


@pytest.mark.parametrize(("seeds", "pairs"), [([7, 8], 2), ([7, 8, 9, 10], 3)])
def test_a_test_uses_the_seeds_that_have_a_partner(report, tmp_path, seeds, pairs):
    rows = "".join(f"lora,1e-4,{seed},{seed * 1.1}\n" for seed in seeds)
    (tmp_path / "other.csv").write_text(f"variant,lr,seed,score\n{rows}")
    for reference, row in (("ours", 1), ("lora", 0)):
        found = report(
            "made", "--import=other.csv", f"--set=table.reference={reference}", "--json"
        )
        difference = rows_of(found, "differences")[row]
        assert difference["pairs"] == pairs and abs(difference["difference"]) > 20


def test_imported_results_are_labelled_and_tested(report):
    claim = "--set=claims.c={better: ours, than: lora}"
    found = report("made", "--import=other.csv", claim, "--json")
    row = rows_of(found)[2]
    assert (row["variant"], row["score"], row["score n"]) == ("lora (imported)", 36.5 / 3, 3)
    difference = rows_of(found, "differences")[1]
    assert (difference["variant"], difference["reading"]) == ("lora (imported)", "lower")
    [verdict] = rows_of(found, "claims")
    assert verdict["verdict"] == "supported" and "lora (imported)" in verdict["evidence"]
    assert "paired in order: 42 with 1, 43 with 2." in " ".join(found["tables"][0]["notes"])
    items = {row["item"]: row["value"] for row in rows_of(found, "provenance")}
    assert "data.other.csv" in items and "unknown" not in items["commit"]
    assert report(*shlex.split(items["this report"])[2:]) == found


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"variant,lr,seed,score\n", "a header and a row for each run"),
        (b"variant;rate;seed;score\na;1;1;1", "no column lr."),
        (b"variant,lr,seed,score,\na,1e-4,1,70,1", "line 2 has 5 cells"),
        (b'variant,lr,seed,score\na,1e-4,1,"1,234"', "may separate thousands or decimals"),
        (b"variant;lr;seed;score\na;1e-4;1;1.234\na;1e-4;2;9,5", "may separate thousands"),
        (b"variant,lr,seed,score,score\na,1e-4,1,1,1", "2 columns are named score"),
        (b"variant,lr,seed,score\na,1e-4,1", "line 2 has 3 cells"),
        (b"variant,lr,seed,score\n,1e-4,1,1", "line 2 has no variant"),
        (b"variant,lr,seed,score\na,1e-3,1,1", "no lr '1e-3'. Choose from: 0.0001"),
        (b"variant,lr,seed,score\na,1e-4,x,1", "the seed 'x' is not a whole number"),
        (b"variant,lr,seed,score\na,1e-4,1,1 %", "score is '1 %', which is not a number"),
        (b"variant,lr,seed,score\na,1e-4,1,1\na,0.0001,1,2", "line 3 has the same variant"),
        (b"variant,lr,seed,scor\na,1e-4,1,1", "Did you mean 'score'?"),
        (b"caf\xe9", "not UTF-8 text"),
    ],
)
def test_a_bad_file_is_explained(report, tmp_path, text, cause):
    (tmp_path / "bad.csv").write_bytes(text)
    assert cause in report("made", "--import=bad.csv", status=2)


@pytest.mark.parametrize(
    "text",
    [
        "variant\tlr\tseed\tscore\nrival\t1e-4\t1\t70.1".encode("utf-16"),
        b"sep=;\r\nVariant;LR;Seed;Score\r\nrival;0,0001;1;70,1\r\n;;;\r\n",
        b"Our baselines\n\n,variant,lr,seed,score,\n0,rival,1.00E-04,1.0,70.1,",
        b"Name,State,Runtime,variant,lr,seed,score\nr-1,crashed,3,rival,1e-4,1,12\n"
        b'"r-2","finished","95","rival","0.0001","1","70.1"\nr-3,running,9,rival,1e-4,2,5',
        b"params.variant,params.lr,params.seed,metrics.score\nrival,1e-4,1,70.1\nrival,1e-4,2,NA",
    ],
)
def test_files_are_imported_as_spreadsheets_pandas_and_trackers_write_them(report, tmp_path, text):
    (tmp_path / "saved.csv").write_bytes(text)
    row = rows_of(report("made", "--import=saved.csv", "--json"))[2]
    assert (row["variant"], row["score"], row["score n"]) == ("rival (imported)", 70.1, 1)
    assert not any("Runtime" in column for column in row)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(
    st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=4),
    st.sampled_from([(",", "."), ("\t", "."), (";", "."), (";", ",")]),
    st.booleans(),
)
def test_what_pandas_writes_is_read_back(tmp_path_factory, scores, marks, index):
    path = tmp_path_factory.getbasetemp() / "pandas.csv"
    frame = pandas.DataFrame({"variant": 'a, "b"; c', "seed": range(len(scores)), "f1": scores})
    frame.to_csv(path, sep=marks[0], decimal=marks[1], index=index)
    records, _ = imported.read(path, {}, ["f1"])
    assert [[*r.axes.values(), r.metrics["f1"]] for r in records] == frame.values.tolist()
