"""The shipped scorers agree with the official metrics, on whole and on resampled test sets."""

import random
import shutil
from importlib.util import find_spec

import numpy as np
import pytest

from trainables.commongen import resampling as commongen
from trainables.commongen import synthetic as concept_sets
from trainables.commongen.concepts import per_row
from trainables.commongen.metrics import official
from trainables.data.tasks import METRICS
from trainables.lifelong import resampling as lifelong
from trainables.lifelong import synthetic
from trainables.metrics.lifelong import compute


def spoilt(texts):
    """Return the texts, of which about half have lost a word."""
    rng, found = random.Random(0), []
    for words in map(str.split, texts):
        if rng.random() < 0.5:
            del words[rng.randrange(len(words))]
        found.append(" ".join(words))
    return found


@pytest.mark.parametrize("task", ["res", "sql", "woz", "sst", "srl"])
def test_the_lifelong_metrics(task):
    rows = synthetic.examples(task, "test", 24)
    texts = spoilt(row["answers"][0] for row in rows)
    found = lifelong.score(texts, [], examples=rows, task=task, metric="score", config={})
    value = found[1](np.sum(found[0], axis=0)) if task == "woz" else np.mean(found)
    assert 0 < value < 100 and value == pytest.approx(compute(METRICS[task], texts, rows)["score"])
    assert lifelong.score(texts, [], examples=rows, task=task, metric="bwt", config={}) is None


def test_a_task_of_a_user_keeps_its_own_metric():
    rows, config = [{"answers": ["The cat"]}], {"tasks": {"sst": {"metric": "nem"}}}
    assert lifelong.score(["cat"], [], examples=rows, task="sst", metric="sst", config=config) == [
        100
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    "metric", ["rouge_2", "rouge_l", "bleu_3", "bleu_4", "cider", "meteor", "coverage"]
)
def test_the_commongen_metrics(metric):
    if metric == "meteor" and not shutil.which("java"):
        pytest.skip("needs Java")
    if metric == "coverage" and not find_spec("en_core_web_sm"):
        pytest.skip("needs spaCy's en_core_web_sm: run scripts/install-spacy-model")
    sets = random.Random(0).sample(concept_sets.splits()["test"].sets, 16)
    texts = spoilt(entry["references"][0] for entry in sets)

    def ours(continual=None):
        rows = [{"context": " ".join(entry["concepts"])} for entry in sets]
        references, config = [s["references"] for s in sets], {"data": {"continual": continual}}
        return commongen.score(texts, references, examples=rows, metric=metric, config=config)

    def theirs(indices):
        # A set that is drawn twice repeats its concepts, so that it is not pooled.
        drawn = [sets[i] | {"concepts": sets[i]["concepts"] * n} for n, i in enumerate(indices, 1)]
        lines = per_row([texts[i] for i in indices], drawn)
        return pytest.approx(official.compute(metric.split("_")[0], "", lines, drawn)[metric])

    statistics, combine = ours()
    assert combine(statistics.sum(axis=0)) == theirs(range(16))
    if metric != "cider":
        draw = random.Random(1).choices(range(16), k=16)
        assert combine(statistics[draw].sum(axis=0)) == theirs(draw)
    sizes = [len(entry["concepts"]) for entry in sets]
    domains = [theirs([i for i in range(16) if sizes[i] == size]).expected for size in set(sizes)]
    statistics, combine = ours(continual={})
    assert len(domains) > 1 and combine(statistics.sum(axis=0)) == pytest.approx(np.mean(domains))
