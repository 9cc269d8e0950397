"""The rules that turn what a step has stored into scores. No program runs here."""

import json
import math
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from trialtree.errors import InputError
from trialtree.steps.result import scores
from trialtree.sweep_file.scoring_spec import Scoring
from trialtree.values.blob import Blob
from trialtree.values.folder import Folder

NAN = math.nan
EPOCHS = r"epoch (?P<step>\d+) val_acc (?P<val_acc>\S+)"


def _folder(files):
    as_bytes = {name: t if isinstance(t, bytes) else t.encode() for name, t in files.items()}
    return Folder._of({name: Blob.of_bytes(data) for name, data in as_bytes.items()}, (), ())


def scored(*printed, files=None, logged=((),), sign=1, **scoring):
    """Score a step. `printed` has a text for each attempt, and `logged` a list of entries."""
    logs = {}
    for index in range(max(len(printed), len(logged))):
        entries = logged[index] if index < len(logged) else ()
        logs[f"{index + 1}/printed.txt"] = printed[index] + "\n" if printed else ""
        logs[f"{index + 1}/journal.jsonl"] = "".join(json.dumps(e) + "\n" for e in entries)
    result = {"folder": _folder(files or {}), "logs": _folder(logs)}
    return scores(result, Scoring(**scoring), sign)


def same(values):
    return approx(values, nan_ok=True)


def row(source, step, run="a", numbered=True, **values):
    return {"source": source, "run": run, "row": values, "step": step, "numbered": numbered}


@pytest.mark.parametrize(
    ("pattern", "first", "later", "value"),
    [
        (r"ppl (?P<x>\S+)", "ppl 30.0", "ppl 98,765.4", 98765.4),
        (r"ppl (?P<x>[\d.]+)", "ppl 30.0", "ppl 1.2e+05", 120000),
        (r"ppl (?P<x>[\d.]+)", "ppl 900", "ppl 1.2k", 1200),
        (r"ppl (?P<x>[\d.]+), lr", "ppl 30.0, lr 1", "ppl 1,234.5, lr 1", 1234.5),
        (r"ppl (?P<x>\d+\.\d{3}) ", "ppl 30.000 |", "ppl     nan |", NAN),
        (r"ppl  (?P<x>\d+\.\d+)", "ppl  30.0", "ppl98765.4", 98765.4),
        (r"loss.*?(?P<x>[\d.]+)", "loss: 0.5 lr 3", "loss: NaN lr 3", NAN),
        (r"gain (?P<x>[\d.]+)", "gain 0.5", "gain -0.25", -0.25),
        (r"gain\D*(?P<x>[\d.]+)", "gain 0.5", "gain -0.25", -0.25),
        (r"acc.*(?P<x>[\d.]+)", "acc 0.5", "acc 0.25", 0.25),
        (r"loss [\d.]+ acc (?P<x>\S+)", "loss 1.5 acc 0.9", "loss nan acc 0.1", 0.1),
        (r"step (?P<step>\d+) a (?P<x>\S+)", "step 900 a 1", "step 1,000 a 2", 2),
        (r"acc (?P<x>[\d.]+)", "epoch 1 acc 0.9", "epoch 2 acc overflow", NAN),
        (r"acc (?P<x>\S+)", "epoch 1 acc 0.9", "final acc N/A", NAN),
        (r"acc (?P<x>[\d.]+)", "acc 0.9", "acc 0,93", NAN),
        (r"acc (?P<x>\S+)", "epoch 1 acc 0.9", "the acc is fine", 0.9),
        (r"epoch 3 acc (?P<x>\S+)", "epoch 3 acc 0.9", "epoch 4 acc 0.1", 0.9),
        (r"val.*?(?P<x>\d+\.\d+)", "val epoch 3: 0.9", "validating epoch 4", 0.9),
        (r"^(?P<x>\d+),(?P<y>\d+)$", "1,5", "100,250", 100),
        (r"(?<=acc )(?P<x>[\d.]+)", "acc 0.9", "acc inf", math.inf),
    ],
)
def test_a_later_line_of_the_same_shape_gives_the_score(pattern, first, later, value):
    assert scored(f"{first}\n{later}", metrics=pattern).values["x"] == same(value)


@settings(max_examples=150)
@given(
    st.lists(st.floats(), min_size=1, max_size=4),
    st.sampled_from([".3f", ",.2f", "10.4f", "g", ".2e", ""]),
    st.sampled_from([r"\S+", r"[\d.]+", r"\d+\.\d+", r"[-+0-9.e]+"]),
    st.sampled_from(["", r" \| lr", ".*lr"]),
)
def test_the_last_printed_value_is_the_score_however_it_is_spelt(values, form, group, rest):
    lines = [f"epoch {n} loss {value:{form}} | lr 0.1" for n, value in enumerate(values, 1)]
    text = "\n".join(["epoch 0 loss 0.5 | lr 0.1", *lines])
    found = scored(text, metrics=rf"epoch (?P<step>\d+) loss (?P<loss>{group}){rest}")
    assert found.values["loss"] == same(float(f"{values[-1]:{form}}".replace(",", "")))


@pytest.mark.parametrize(
    ("value", "score"), [("0.31", 0.31), ("nan", NAN), (None, NAN), ("failed", NAN), (NAN, NAN)]
)
def test_a_value_in_a_file_is_never_replaced_by_a_printed_one(value, score):
    files = {"metrics.json": json.dumps({"val_acc": value, "model": "gpt2", "path": None})}
    found = scored("epoch 1 val_acc 0.9", files=files, metrics=EPOCHS)
    assert found.values == same({"val_acc": score})


@pytest.mark.parametrize(
    ("name", "text", "values"),
    [
        ("r.json", '{"iteration": 1, "f1": 0.5}\n{"iteration": 2, "f1": 0.8}\n', {"f1": 0.8}),
        ("r.jsonl", '{"step": 1, "f1": 0.5}\r\n\r\n{"step": 2, "f1": null}', {"f1": NAN}),
        ("r.json", '[{"f1": 0.5}, {"em": 0.25}]', {"f1": 0.5, "em": 0.25}),
        ("r.json", '{"results": {"t": {"f1": 1}}, "n-shot": {"t": 0}}', {"results/t/f1": 1}),
        ("r.csv", "\ufeff,f1\r\n0,0.5\r\n".encode(), {"f1": 0.5}),
        ("r.csv", "model;f1\ngpt2;0,5\n".encode("utf-16"), {"f1": 0.5}),
        ("r.tsv", "split\tf1\nval\t0.5\ntest\t0.25", {"val/f1": 0.5, "test/f1": 0.25}),
        ("r.csv", "metric,value\nf1,0.5\nem,0.25", {"f1": 0.5, "em": 0.25}),
        ("r.csv", "step,f1\n1,\n2,0.5\n3,\n", {"f1": 0.5}),
        ("r.csv", "step,f1\n1,0.9\n2,0.5\n3,\n", {"f1": NAN}),
        ("r.csv", "step,f1\n1,0.9\nstep,f1\n2,0.5\n", {"f1": 0.5}),
    ],
)
def test_result_files_are_read_as_people_save_them(name, text, values):
    assert scored(files={f"a/b/{name}": text}, results="**/r.*").values == same(values)


@pytest.mark.parametrize(
    ("scoring", "cause"),
    [
        ({"results": "*.csv"}, "matches no file. Its JSON and CSV files are: a/r.csv, a/titled"),
        ({"results": "torn.json"}, "torn.json is not valid JSON"),
        ({"results": "a/titled.tsv"}, "must have one row of names"),
        ({"results": "a/r*", "select": "val_f"}, "Did you mean 'val_f1'"),
    ],
)
def test_a_key_that_names_nothing_readable_is_refused(scoring, cause):
    files = {"a/r.csv": "val_f1\n1", "a/titled.tsv": "Run\nf1\n1", "torn.json": '{"a": 1}\n{"a'}
    with pytest.raises(InputError, match=cause):
        scored(files=files, **scoring)


@pytest.mark.parametrize("scoring", [{"select": "test_acc"}, {"results": "../other.json"}])
def test_selecting_by_test_data_or_reading_outside_the_folder_is_refused(scoring):
    with pytest.raises(ValueError, match=r"test metric|own folder"):
        Scoring(**scoring)


FOLDS = list(enumerate([0.9, 0.8, 0.1]))
VAL_ACC = r"val_acc (?P<val_acc>\S+)"


@pytest.mark.parametrize(
    "step",
    [
        {"files": {"metrics.json": json.dumps([{"val_acc": v} for _, v in FOLDS])}},
        {"files": {f"fold{n}/metrics.json": f'{{"val_acc": {v}}}' for n, v in FOLDS}},
        {"files": {f"{n}/version_0/metrics.csv": f"step,val_acc\n{9 + n},{v}" for n, v in FOLDS}},
        {"files": {f"version_{n}/metrics.csv": f"step,val_acc\n1,0\n9,{v}" for n, v in FOLDS}},
        {"logged": [[row("mlflow", 0, f"run{n}", val_acc=v) for n, v in FOLDS]]},
        {"logged": [[row("mlflow", 0, val_acc=v) for _, v in FOLDS]]},
        {"logged": [[row("wandb", n, numbered=False, fold=n, val_acc=v) for n, v in FOLDS]]},
        {"text": "".join(f"epoch 1 val_acc 0\nepoch 2 val_acc {v}\n" for _, v in FOLDS)},
        {"text": "".join(f"epoch 0 loss 2\nepoch 1 loss 1\nval_acc {v}\n" for _, v in FOLDS)},
        {"text": "".join(f"== Fold {n} ==\nval_acc 0\nval_acc {v}\n" for n, v in FOLDS)},
    ],
)
def test_folds_have_no_score_until_the_file_says_how_to_combine_them(step):
    step = step | {"metrics": VAL_ACC}
    text = step.pop("text", "")
    unsaid = scored(text, **step)
    assert math.isnan(unsaid.values["val_acc"]) and "Add `runs: mean`" in unsaid.unsettled[0]
    for runs, value in {"mean": 0.6, "median": 0.8, "first": 0.9, "last": 0.1}.items():
        found = scored(text, runs=runs, **step)
        assert found.values == approx({"val_acc": value})
        assert f"the {runs} of 3 runs" in found.notes[-1]


def test_values_without_steps_are_runs_only_if_the_file_says_so():
    text = "\n".join(f"val_acc {value}" for _, value in FOLDS)
    assert scored(text, metrics=VAL_ACC).values == {"val_acc": 0.1}
    assert scored(text, metrics=VAL_ACC, runs="mean").values == approx({"val_acc": 0.6})
    diverged = scored(f"{text}\nval_acc nan", metrics=VAL_ACC, runs="max")
    assert math.isnan(diverged.values["val_acc"])


def test_two_values_for_one_step_are_not_averaged():
    values = [(1, 2), (2, 1), (2, 9)]
    logged = [[row("mlflow", step, train_loss=v) for step, v in values]]
    assert scored(logged=logged).values == {"train_loss": 9}
    logged = [[row("mlflow", step, eval_loss=v) for step, v in values]]
    for runs, value in {None: NAN, "mean": NAN, "first": 1, "last": 9}.items():
        found = scored(logged=logged, runs=runs)
        assert found.values == same({"eval_loss": value})
        assert ("Add `runs: first`" in str(found.unsettled)) == math.isnan(value)


@given(
    st.lists(st.lists(st.integers(0, 9), min_size=2, max_size=4), min_size=1, max_size=3),
    st.sampled_from([1, -1]),
)
def test_select_takes_each_runs_test_score_at_its_best_validation_score(runs, sign):
    text = "\n".join(
        f"epoch {epoch} val_acc {value}\ntest_acc {value * 10 + epoch}"
        for run in runs
        for epoch, value in enumerate(run)
    )
    patterns = [EPOCHS, r"test_acc (?P<test_acc>\S+)"]
    found = scored(text, metrics=patterns, select="val_acc", runs="mean", sign=sign)
    best = [max(run, key=lambda value: sign * value) for run in runs]
    tests = [value * 10 + run.index(value) for value, run in zip(best, runs, strict=True)]
    assert found.values == approx({"val_acc": fmean(best), "test_acc": fmean(tests)})


def test_select_never_takes_another_steps_test_score():
    logged = [row("wandb", n, val_acc=value) for n, value in enumerate([1, 5, NAN, 2])]
    logged += [row("wandb", n, test_acc=n, train_loss=n + 1) for n in (0, 3)]
    found = scored(logged=[logged], files={"metrics.json": '{"val_acc": 2}'}, select="val_acc")
    assert found.values == same({"val_acc": 5, "test_acc": NAN, "train_loss": 1})
    assert "test_acc has no score, because it has no value where val_acc" in found.unsettled[0]


def test_the_checkpoint_that_a_saved_state_names_gives_the_scores():
    history = [{"step": 10 * n, "eval_loss": v, "eval_f1": n} for n, v in enumerate([3, 1, 2], 1)]
    state = {"log_history": history, "best_model_checkpoint": "/out/checkpoint-20"}
    files = {"checkpoint-30/trainer_state.json": json.dumps(state)}
    found = scored("bleu 7\nbleu 8\nbleu 9", files=files, metrics=r"bleu (?P<bleu>\d)")
    assert found.values == {"eval_loss": 1, "eval_f1": 2, "bleu": 8}
    assert "the checkpoint that the script kept" in found.notes[0]


def test_a_resumed_step_is_one_run():
    logged = [
        [row("wandb", n, "before", f1=n) for n in (1, 2, 3)],
        [row("wandb", n, "after", f1=10 * n) for n in (2, 3, 4)],
    ]
    first, second = "epoch 1 val_acc 1\nepoch 2 val_acc 2", "epoch 2 val_acc 3\nepoch 3 val_acc 4"
    found = scored(first, second, logged=logged, metrics=VAL_ACC)
    assert found.values == {"val_acc": 4, "f1": 40}
    assert [p[1:3] for p in found.points if p.name == "val_acc"] == [(1, 1), (2, 3), (3, 4)]
    assert [p.value for p in found.points if p.name == "f1"] == [1, 20, 30, 40]
