import pytest

from trainables.commongen import commands, synthetic
from trainables.commongen.concepts import sentences
from trainables.commongen.metrics import bleu, meteor, official, toolkit
from trialtree import InputError, Setup

SETS = [
    {"concepts": ["dog", "run"], "references": ["A dog runs in the park.", "Dogs run."]},
    {"concepts": ["cat", "sit", "mat"], "references": ["The cat sits on the mat."]},
]
EXACT = ["A dog runs in the park.", "A dog runs in the park.", "The cat sits on the mat."]


@pytest.mark.filterwarnings("ignore:.* is missing")
def test_the_official_bart_outputs_get_the_papers_bart_row(data_dir, tmp_path, java):
    path = data_dir / "golden" / "commongen" / "bart.test"
    if not path.is_file():
        pytest.skip(f"needs the official BART outputs at {path}")
    scores = commands.score(path.read_text().splitlines(), "test", Setup(tmp_path, data_dir))
    for name, value in {"bleu_3": 36.30, "bleu_4": 26.30, "meteor": 30.90, "cider": 13.92}.items():
        assert scores[name] == pytest.approx(value, abs=0.1)
    for name, value in {"rouge_2": 22.23, "rouge_l": 41.98}.items():
        assert scores[name] == pytest.approx(value, abs=0.25)


def test_rouge_scores_each_line_against_its_own_reference():
    # After stemming, line 2 shares "dog run" with a prediction of six words. Its F1 is therefore
    # 1/2 for ROUGE-L and 1/3 for ROUGE-2.
    assert official.compute("rouge", "", EXACT, SETS) == pytest.approx(
        {"rouge_l": 100 * (2 + 1 / 2) / 3, "rouge_2": 100 * (2 + 1 / 3) / 3}
    )


def test_bleu_takes_a_sets_first_line_against_all_its_references():
    lines = [EXACT[0], "ignored", "The cat sits on the mat ."]
    assert official.compute("bleu", "", lines, SETS)["bleu_4"] == pytest.approx(100)


def test_bleu_keeps_case():
    # One n-gram of each order is lost, of 14 unigrams, 12 bigrams and 10 trigrams.
    lines = [EXACT[0].lower(), *EXACT[1:]]
    expected = 100 * (13 / 14 * 11 / 12 * 9 / 10) ** (1 / 3)
    assert official.compute("bleu", "", lines, SETS)["bleu_3"] == pytest.approx(expected)


def test_cider_is_100_for_the_only_reference():
    sets = [{**entry, "references": entry["references"][:1]} for entry in SETS]
    assert official.compute("cider", "", sentences(sets), sets)["cider"] == pytest.approx(100)


def test_coverage_counts_lemmas_on_each_line(spacy_model):
    lines = ["The dogs were running.", "The dogs bark.", "A cat sat down."]
    expected = 100 * (1 + 1 / 2 + 2 / 3) / 3
    assert official.compute("coverage", "", lines, SETS)["coverage"] == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["rouge", "bleu", "cider"])
def test_empty_predictions_score_zero(metric):
    assert max(official.compute(metric, "", [""] * 3, SETS).values()) == pytest.approx(0, abs=1e-6)


@pytest.mark.slow
def test_meteor_keeps_its_process_and_stays_in_sync_on_odd_text(java):
    assert official.compute("meteor", "", EXACT, SETS)["meteor"] == pytest.approx(100)
    process = meteor.server().process
    assert official.compute("meteor", "", [""] * 3, SETS)["meteor"] == 0
    odd = ["a ||| dog\nruns", "", "café \r ||||| 猫"]
    assert 0 < official.compute("meteor", "", odd, SETS)["meteor"] < 50
    assert official.compute("meteor", "", EXACT, SETS)["meteor"] == pytest.approx(100)
    assert meteor.server().process is process


def test_meteor_says_why_java_died(tmp_path, monkeypatch):
    (tmp_path / "java").write_text("#!/bin/sh\necho 'no room for the heap' >&2\n")
    (tmp_path / "java").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RuntimeError, match="no room for the heap"):
        meteor.Server().score(["a"], [["a"]])


def test_evaluate_loads_a_metric_from_its_file(tmp_path, monkeypatch):
    import evaluate

    monkeypatch.setattr(evaluate.config, "HF_EVALUATE_OFFLINE", True)
    module = evaluate.load(bleu.__file__, cache_dir=str(tmp_path))
    scores = module.compute(predictions=[EXACT[0]], references=[SETS[0]["references"]])
    assert scores["bleu_4"] == pytest.approx(100)


def test_metrics_that_cannot_run_are_missing_and_name_the_fix(setup, no_java, monkeypatch):
    monkeypatch.setattr(toolkit, "_lemmatiser", lambda: None)
    with pytest.warns(UserWarning, match="is missing") as caught:
        scores = commands.score(sentences(synthetic.splits()["valid"].sets), "valid", setup)
    assert [name for name in scores if scores[name] is None] == ["meteor", "spice", "coverage"]
    assert scores["rouge_l"] == pytest.approx(100)
    messages = " ".join(str(warning.message) for warning in caught)
    assert "default-jre-headless" in messages
    assert "spacy download en_core_web_sm" in messages


def test_predictions_of_the_wrong_length_are_refused_with_both_counts(setup):
    with pytest.raises(InputError, match=r"Got 5 predictions.* has 96 rows"):
        commands.score(["A dog."] * 5, "test", setup)


def test_the_test_split_is_not_scored_without_references(setup):
    (setup.data_dir / "commongen" / "test_trg.txt").unlink()
    with pytest.raises(InputError, match=r"withhold the test references.*--split valid"):
        commands.score(["A dog."] * 96, "test", setup)
