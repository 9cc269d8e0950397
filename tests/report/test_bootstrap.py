"""The paired bootstrap: its error rate, and its table from stored predictions."""

import json
import math
import sys

import numpy as np
import pytest
import yaml
from scipy import stats

from tests.harness import inline
from tests.report.made import run_report, store_sweep
from trialtree.report import predictions
from trialtree.report.scorer import Scorer
from trialtree.report.stats.bootstrap import Score, interval, resample
from trialtree.store.store import Store
from trialtree.values.function import Function

STUDIES, ITEMS, DRAWS = 1000, 100, 200
LIMIT = 0.05 + 2 * math.sqrt(0.05 * 0.95 / STUDIES)


def accuracy(items, correct, _):
    return Score.of_mean(items, correct.astype(float))


def f1(items, correct, positive):
    """Return a corpus metric, from the true positives and the errors."""
    rows = np.stack([2 * (correct & positive), ~correct], axis=1)
    whole = Score.of_totals(items, rows, lambda total: total[0] / total.sum())
    # The same as `whole.on`, but quick enough for a thousand studies.
    return Score(items, ITEMS, whole.value, lambda c: c @ rows[:, 0] / (c @ rows.sum(axis=1)))


def study(rng, metric, seeds, seed_sd, item_sd, effect=0.0):
    """Return each seed's differences between two systems, averaged over two correlated orders."""
    items, positive = f"{rng.integers(2**60):x}", rng.random(ITEMS) < 0.5
    ease = rng.normal(0.5, 1, ITEMS) + rng.normal(0, item_sd, (2, 1, 1, ITEMS))
    skill = rng.normal(0, seed_sd, (2, seeds, 1, 1)) + np.reshape([effect, 0], (2, 1, 1, 1))
    correct = ease + skill + rng.normal(0, 0.3, (2, seeds, 2, ITEMS)) > 0
    scores = [metric(items, run, positive) for run in correct.reshape(-1, ITEMS)]
    drawn = resample(scores, DRAWS)
    first, second = np.reshape([drawn[score] for score in scores], (2, seeds, 2, -1))
    return (first - second).mean(axis=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("metric", "seeds", "seed_sd", "item_sd"),
    [
        (accuracy, 1, 0, 0.7),
        (f1, 1, 0, 0.7),
        (accuracy, 2, 0.3, 0.3),
        (accuracy, 3, 0.02, 1.0),
        (f1, 3, 0.2, 0.7),
        (accuracy, 10, 0.2, 0.7),
    ],
)
def test_an_interval_misses_the_truth_at_most_5_percent_of_the_time(
    metric, seeds, seed_sd, item_sd
):
    rng = np.random.default_rng(seeds)
    found = [interval(study(rng, metric, seeds, seed_sd, item_sd), ITEMS) for _ in range(STUDIES)]
    assert np.mean([not i.low <= 0 <= i.high for i in found]) <= LIMIT
    assert all((i.p < 0.05) != (i.low <= 0 <= i.high) for i in found)


@pytest.mark.slow
def test_where_three_seeds_vary_most_it_keeps_the_rate_that_drawing_seeds_would_exceed():
    rng, ours, plain = np.random.default_rng(0), [], []
    for _ in range(STUDIES):
        differences = study(rng, accuracy, 3, 0.8, 0.1)
        ours.append(interval(differences, ITEMS).p < 0.05)
        draws = differences[rng.integers(3, size=(3, DRAWS)), np.arange(1, DRAWS + 1)].mean(axis=0)
        low, high = np.quantile(draws, [0.025, 0.975])
        plain.append(not low <= 0 <= high)
    assert np.mean(ours) <= LIMIT and np.mean(plain) > 0.12


@pytest.mark.parametrize("seeds", [1, 3])
def test_a_real_effect_is_found(seeds):
    rng = np.random.default_rng(0)
    found = [interval(study(rng, accuracy, seeds, 0.05, 0.3, 1.0), ITEMS) for _ in range(100)]
    assert np.mean([i.low > 0 for i in found]) > 0.8


def test_with_one_seed_and_a_mean_it_agrees_with_the_t_test_over_items():
    values = np.random.default_rng(0).normal(0.2, 1, 3000)
    score = Score.of_mean("ab", values)
    found = interval([resample([score], 2000)[score]], len(values))
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=0.002)


SCORERS = """
def accuracy(predictions, references):
    print("Scoring.")
    return sum(each(predictions, references)) / len(predictions)

def each(predictions, references):
    return [p in r for p, r in zip(predictions, references)]

def totals(predictions, references):
    return [[right, 1] for right in each(predictions, references)], lambda t: t[0] / t[1]

def asked(predictions, references, metric, task):
    return each(predictions, references) if metric in ("accuracy", task) else None

def other(predictions, references):
    return 0.5

def words(predictions, references):
    return predictions
"""


@pytest.fixture
def report(tmp_path, capsys, monkeypatch):
    (tmp_path / "scorers.py").write_text(SCORERS)
    monkeypatch.syspath_prepend(tmp_path)

    def trial(variant, seed):
        if variant == "broken" and seed == 2:
            return "failed"
        files, right = {}, {}
        for task, size in (("t", 40), ("u", 60)):
            answers = [f"{task}{i}{variant == 'moved'}" for i in range(size)]
            wrong = {"b": 20 + seed, "fixed": 20}.get(variant, 4)
            lines = ["wrong"] * wrong + answers[wrong:]
            right[task] = 1 - wrong / size
            files[f"predictions/test/{task}.txt"] = "\n".join(lines) + "\n"
            files[f"examples/test/{task}.json"] = [
                {"context": variant, "answers": [answer]} for answer in answers
            ]
        metrics = {"test/accuracy": sum(right.values()) / 2, "test/t": right["t"], "test/other": 3}
        return metrics | {"_": {"artifacts": {} if variant == "mute" else files}}

    variants = dict.fromkeys(["a", "b", "fixed", "broken", "mute", "moved"])
    store_sweep(tmp_path, {"variants": variants, "seeds": [1, 2, 3]}, trial)

    def run(scorer, *options, status=0):
        options = ["made", f"--scorer=scorers:{scorer}", "--draws=200", *options, "--json"]
        found = run_report(capsys, tmp_path, *options, status=status)
        if status:
            return found
        [table] = [table for table in found["tables"] if table["kind"] == "bootstrap"]
        return [dict(zip(table["columns"], r, strict=True)) for r in table["rows"]], table["notes"]

    yield run
    sys.modules.pop("scorers", None)


def test_each_row_says_what_it_covers_or_why_it_has_no_interval(report):
    rows, notes = report("accuracy")
    assert [(row["variant"], row["covers"], row["reading"]) for row in rows] == [
        ("b", "test set, 3 seeds", "lower"),
        ("fixed", "test set only", "lower"),
        ("broken", "-", "failed"),
        ("mute", "-", "no predictions"),
        ("moved", "-", "different test items"),
    ]
    assert rows[0]["difference"] == pytest.approx(-(18 / 40 + 18 / 60) / 2)
    assert "rest on one seed" in notes[1]
    assert report("each", "--only=seed=1")[0][0]["covers"] == "test set only"


def test_a_corpus_metric_its_items_and_their_totals_give_the_same_interval(report):
    first, *others = (report(scorer)[0][0] for scorer in ("accuracy", "each", "totals", "asked"))
    assert first["95% interval low"] < first["difference"] < first["95% interval high"]
    for row in others:
        assert {key: row[key] for key in first} == pytest.approx(first)


def test_a_function_that_takes_the_metric_covers_the_table(report):
    rows, notes = report("asked", "--only=variant=a,b")
    assert [row["metric"] for row in rows] == ["test/accuracy", "test/t"]
    assert rows[1]["difference"] == pytest.approx(-18 / 40)
    assert "no interval for test/other" in notes[1]
    assert "can't compute test/other" in report("asked", "--metrics=test/other", status=2)


def test_a_function_that_is_wrong_is_reported(report):
    rows, notes = report("other")
    assert "gives 0.5 for test/other of a seed=1, but the trial returned 3" in notes[1]
    assert rows[0]["reading"] == "no spread to test against"
    assert "failed on test/t" in report("words", status=2)
    assert "only one ran" in report("each", "--only=variant=a", status=2)


@pytest.mark.slow
def test_the_predictions_that_a_step_writes_are_found(tmp_path, monkeypatch):
    files = {
        "predictions/test/t.txt": "yes\nno\n",
        "examples/test/t.json": json.dumps([{"answers": ["yes"]}] * 2),
        "metrics.json": '{"accuracy": 0.5}',
    }
    (tmp_path / "train.py").write_text(
        "import pathlib, sys\n"
        f"for name, text in {files!r}.items():\n"
        "    path = pathlib.Path(sys.argv[1], name)\n"
        "    path.parent.mkdir(parents=True, exist_ok=True)\n"
        "    path.write_text(text)\n"
    )
    (tmp_path / "of_steps.py").write_text(SCORERS)
    (tmp_path / "s.yaml").write_text(yaml.safe_dump({"command": "python train.py {out}"}))
    monkeypatch.chdir(tmp_path)
    [record] = inline(tmp_path / "s.yaml", tmp_path / "home").records.values()
    store = Store(tmp_path / "home" / "store")
    [output] = predictions.outputs(store, record)
    assert Scorer(store, Function("of_steps:each")).score(output, {}, "").value == 0.5
