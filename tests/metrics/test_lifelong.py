"""Scoring lifelong tasks with the shipped metrics and with a user's function."""

import json
import subprocess
import sys
from pathlib import Path

import evaluate
import pytest

from trainables.metrics import lifelong
from trialtree import Function, InputError

CASES = {
    "a_rg": ("a b c", {}),
    "em": ("a b c", {}),
    "nem": ("a b c", {}),
    "nf1": ("a b c", {}),
    "lfem": ("select food from table where area = north", {"columns": ["food", "area"]}),
    "dsem": ("food: thai;", {"dialogue": 7}),
}


@pytest.mark.parametrize("metric", CASES)
def test_half_right_scores_50_and_touches_no_cache(metric, tmp_path, monkeypatch):
    monkeypatch.setattr(evaluate.config, "HF_METRICS_CACHE", tmp_path)
    answer, meta = CASES[metric]
    rows = [{"context": "", "question": "", "answers": [answer], "meta": meta}] * 2
    scores = lifelong.compute(metric, ["", answer], rows)
    extra = ["rouge_1", "rouge_2", "rouge_l"] if metric == "a_rg" else []
    assert json.loads(json.dumps(scores)) == dict.fromkeys(["score", *extra], 50)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("metric", "predictions", "rows", "cause"),
    [
        ("a_rg", ["a"], [], "1 predictions on 0"),
        ("bleu", ["a"], [{"answers": ["a"]}], "Unknown metric"),
    ],
)
def test_misuse_is_refused(metric, predictions, rows, cause):
    with pytest.raises(ValueError, match=cause):
        lifelong.compute(metric, predictions, rows)


@pytest.mark.parametrize(
    ("prediction", "answers", "em", "nem", "nf1"),
    [
        ("red fox", ["a dog", "red fox"], 100, 100, 100),
        ("The  Red fox!", ["red fox"], 0, 100, 100),
        ("fox red", ["red fox"], 0, 0, 100),
        # Against the second: precision 2/3 and recall 2/5, as `go` counts only once.
        ("go go home", ["stay", "we go home early today"], 0, 0, 50),
        ("theatre", ["atre"], 0, 0, 0),
        ("well-known", ["wellknown"], 0, 100, 100),
        ("", ["the"], 0, 100, 0),
    ],
)
def test_short_answers_count_their_best_reference(prediction, answers, em, nem, nf1):
    rows = [{"answers": answers}]
    scores = [lifelong.compute(m, [prediction], rows)["score"] for m in ("em", "nem", "nf1")]
    assert scores == pytest.approx([em, nem, nf1])


@pytest.fixture
def metric(tmp_path, monkeypatch):
    def metric(result):
        module = f"metric_{abs(hash(result))}"
        source = f"import numpy\ndef score(predictions, references):\n    return {result}\n"
        (tmp_path / f"{module}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        return Function(f"{module}:score")

    return metric


def test_a_function_is_given_the_predictions_and_all_references(metric):
    own = metric("numpy.float32(len(predictions[1]) + 10 * len(references[1]))")
    scores = lifelong.compute(own, ["a", "bcd"], [{"answers": ["a"]}, {"answers": ["b", "c"]}])
    assert json.dumps(scores) == '{"score": 23.0}'


@pytest.mark.parametrize("result", ["None", "float('nan')", "{'bleu': 1}", "'7'", "True"])
def test_a_function_must_return_a_finite_number(metric, result):
    with pytest.raises(InputError, match=":score must return one finite number"):
        lifelong.compute(metric(result), ["a"], [{"answers": ["a"]}])


def test_importing_loads_no_heavy_library_and_the_metrics_load_no_reader():
    code = (
        "import sys, trainables.metrics.lifelong\n"
        "assert 'trainables.data.corpus' not in sys.modules\n"
        "import trainables.data.tasks\n"
        "assert not {'datasets', 'evaluate', 'nltk', 'pyarrow', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], check=True)


def test_a_reference_of_several_lines_can_be_matched_by_one_line():
    rows = [{"context": "", "question": "", "answers": ["a.  b\nc"], "meta": {}}] * 2
    assert lifelong.compute("em", ["a. b c", "a. bc"], rows) == {"score": 50}
