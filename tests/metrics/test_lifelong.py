import json
import subprocess
import sys
from pathlib import Path

import evaluate
import pytest

from trainables.metrics import lifelong

CASES = {
    "a_rg": ("a b c", {}),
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


def test_importing_loads_no_heavy_library_and_the_metrics_load_no_reader():
    code = (
        "import sys, trainables.metrics.lifelong\n"
        "assert 'trainables.data.corpus' not in sys.modules\n"
        "import trainables.data.tasks\n"
        "assert not {'datasets', 'evaluate', 'nltk', 'pyarrow', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], check=True)
