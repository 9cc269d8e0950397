"""Tests of whole trials in this process, with stages cached by their arguments as in a sweep."""

import json
from collections import Counter
from dataclasses import replace

import pytest
import torch

from trainables.commongen import ratings, run, transfer
from trainables.commongen.metrics.rouge import Rouge
from trainables.commongen.trial import CommonGenTrial
from trialtree import InputError
from trialtree.core.stage import Context
from trialtree.sweep_file.nested import merge
from trialtree.values import codec

pytestmark = pytest.mark.slow

DEMO = {
    "model": "tiny-bart",
    "data": {"source": "synthetic", "valid_sets": 8},
    "n": 64,
    "pretrain_on": "sampled",
    "pretraining": {"optimiser": {"lr": 1e-3}, "epochs": 1},
    "finetuning": {"optimiser": {"lr": 1e-3}, "epochs": 10, "warmup_steps": 0},
    "validate_every": 10,
    "decoding": {"max_tokens": 16},
}
QUICK = {"finetuning": {"epochs": 1}}


class CachingContext(Context):
    """A context that caches stage results in a dict and records which stages ran."""

    def __init__(self, results):
        self.results, self.ran, self.arguments, self.artifacts = results, Counter(), {}, {}

    def call(self, stage, arguments):
        self.arguments[stage.name] = arguments.arguments
        key = codec.digest([stage.name, codec.encode(dict(arguments.arguments))])
        if key not in self.results:
            self.ran[stage.name] += 1
            self.results[key] = stage.function(*arguments.args, **arguments.kwargs)
        return self.results[key]

    def log_artifact(self, name, blob):
        self.artifacts[name] = blob


@pytest.fixture(scope="module")
def warm_ups():
    return {}


@pytest.fixture
def trial(setup, warm_ups):
    results = dict(warm_ups)

    def trial(changes, metrics=("rouge",), gpus=()):
        config = CommonGenTrial(**merge(DEMO, changes))
        prepared, context = config.prepare(replace(setup, gpus=gpus)), CachingContext(results)
        with context.installed():
            inputs = replace(prepared.inputs, metrics=dict.fromkeys(metrics, ""))
            context.metrics = run(config, 1, inputs)
        context.notes = " ".join(prepared.notes)
        if context.ran["warm_up"]:
            warm_ups.update([next(iter(results.items()))])
        return context

    trial.forget = lambda: (results.clear(), results.update(warm_ups))
    return trial


def test_the_demo_learns_to_order_concepts(trial):
    before = trial({"pretrain": False, "finetuning": {"epochs": 1, "optimiser": {"lr": 1e-9}}})
    after = trial({})
    assert after.metrics["test/rouge_l"] > before.metrics["test/rouge_l"] + 5
    assert "Synthetic data" in after.notes


def test_variants_with_the_same_stage_one_share_it(trial):
    variants = [{}, {"masks": "none"}, {"masks": "before"}, {"pretrain": False}]
    variants += [{"masks": "random"}, {"mask_probability": 0.2}, {"masking": "fixed_count"}]
    trials = [trial(QUICK | variant) for variant in variants]
    assert [t.ran["pretrain"] for t in trials] == [1, 0, 0, 0, 1, 1, 1]
    assert all(t.ran["finetune"] == 1 for t in trials)


def test_neurologic_shares_the_training_and_uses_more_concepts(trial):
    def used(result):
        files = (result.artifacts[f"test_{name}.txt"] for name in ("concepts", "predictions"))
        rows = zip(*(file.load().splitlines() for file in files), strict=True)
        return sum(concept in text for concepts, text in rows for concept in concepts.split())

    few = QUICK | {"pretrain": False, "data": {"test_sets": 8}}
    plain, logic = trial(few), trial(few | {"decoding": {"neurologic": {}}})
    assert logic.ran == {"predict": 1, "score": 1}
    assert used(logic) > used(plain)


def test_a_trial_gives_the_same_weights_whatever_ran_before(trial):
    trial(QUICK)
    shared = trial(QUICK | {"masks": "none"})
    trial.forget()
    fresh = trial(QUICK | {"masks": "none"})
    assert (shared.ran["pretrain"], fresh.ran["pretrain"]) == (0, 1)
    assert shared.arguments["predict"]["weights"] == fresh.arguments["predict"]["weights"]


@pytest.mark.parametrize(
    ("pretrain_on", "count", "note"),
    [("sampled", 64, "sees only the sentences"), ("all", 720, "sees all training sentences")],
)
def test_few_shot_says_what_stage_one_saw(trial, pretrain_on, count, note):
    result = trial(QUICK | {"pretrain_on": pretrain_on})
    seen = result.arguments["pretrain"]["sentences"].load()
    assert len(seen) == count
    assert all(
        row["references"][0] in seen for row in result.arguments["finetune"]["train"].load()
    )
    assert note in result.notes


def test_the_best_epoch_is_kept_rather_than_the_last(trial, monkeypatch):
    second = trial({"finetuning": {"epochs": 2}}, metrics=())
    scores = iter([10.0, 30.0, 30.0, 20.0])
    monkeypatch.setattr(Rouge, "_compute", lambda *_, **__: {"rouge_l": next(scores)})
    best = trial({"finetuning": {"epochs": 4}, "validate_every": 1}, metrics=())
    assert (best.metrics["selected_epoch"], best.metrics["valid/rouge_l"]) == (2, 30)
    assert best.arguments["predict"]["weights"] == second.arguments["predict"]["weights"]


def test_auto_shares_stages_only_with_trials_of_the_precision_that_it_chose(trial):
    auto = QUICK | {"engine": {"auto": True}}
    trial(QUICK)
    old = trial(auto, gpus=("Tesla T4",))
    assert not old.ran and "fp32 without CUDA graphs" in old.notes
    new = trial(auto, gpus=("NVIDIA H200",))
    assert {"pretrain", "finetune", "predict"} <= new.ran.keys()
    assert "bf16 with CUDA graphs" in new.notes
    assert not trial(QUICK | {"engine": {"precision": "bf16", "compile": True}}).ran


def test_stage_one_at_the_papers_rate_computes_in_fp32(trial):
    slow = QUICK | {"pretraining": {"optimiser": {"lr": 1e-7}}, "data": {"test_sets": 1}}
    half = trial(slow | {"engine": {"auto": True}}, gpus=("NVIDIA H200",))
    assert "Stage one uses fp32" in half.notes
    used = [half.arguments[stage]["engine"].precision for stage in ("pretrain", "finetune")]
    assert used == ["fp32", "bf16"]


def test_zero_3_with_gradient_checkpointing_trains_and_selects_the_same_model(trial):
    def weights(**engine):
        short = {"n": 32, "finetuning": {"epochs": 2, "optimiser": {"eps": 0.1}}}
        short |= {"pretraining": {"epochs": 2, "optimiser": {"eps": 0.1}}, "validate_every": 1}
        return trial(short | {"engine": engine}).arguments["predict"]["weights"].load()

    everything = {"zero_optimization": {"stage3_param_persistence_threshold": 0}}
    sharded = weights(zero_stage=3, gradient_checkpointing=True, deepspeed=everything)
    torch.testing.assert_close(sharded, weights(pack=False), rtol=0, atol=1e-6)


def test_a_rerun_computes_only_the_newly_available_metric(trial):
    assert trial(QUICK).metrics["test/bleu_4"] is None
    later = trial(QUICK, metrics=("rouge", "bleu"))
    assert later.ran == {"score": 1}
    assert later.metrics["bleu_4"] == later.metrics["test/bleu_4"] > 0


def test_ratings_reach_the_table_without_any_stage_running(trial, tmp_path):
    first, sheet = trial(QUICK | {"ratings": []}), tmp_path / "sheet.csv"
    assert first.metrics["human"] is None
    assert "trialtree sheet" in first.notes
    ratings.export_sheet([first], sheet)
    sheet.write_bytes(sheet.read_bytes().replace(b",\r\n", b",4\r\n"))
    rated = trial(QUICK | {"ratings": [str(sheet)]})
    assert (rated.metrics["human"], rated.ran) == (4, {})


def test_without_test_references_validation_is_reported_and_test_is_written(
    trial, setup, save_model
):
    (setup.data_dir / "commongen" / "test_trg.txt").unlink()
    result = trial(QUICK | {"model": str(save_model("bart")), "data": {"source": "commongen"}})
    assert "These are validation scores" in result.notes
    assert result.metrics["rouge_l"] == result.metrics["valid/rouge_l"]
    assert not any(name.startswith("test/") for name in result.metrics)
    source = (setup.data_dir / "commongen" / "test_src.txt").read_text().splitlines()
    assert result.artifacts["test_concepts.txt"].load().splitlines() == source
    assert len(result.artifacts["test_predictions.txt"].load().splitlines()) == len(source)


def test_the_continual_demo_forgets(trial):
    continual = {"train_rows": [200, 200, 200], "held_out_rows": 24}
    result = trial({"data": {"continual": continual, "test_sets": 12}})
    assert (result.ran["finetune"], result.ran["predict"]) == (3, 6)
    assert result.metrics["bwt/rouge_l"] < -5
    assert result.metrics["bwt/meteor"] is None


def test_transfer_gives_the_brackets_of_table_3():
    published = {3: [45.25], 4: [46.31, 44.97], 5: [45.62, 45.27, 43.53]}
    summary = transfer.summarise(
        {
            f"size_{step}": {f"size_{3 + i}": {"m": value} for i, value in enumerate(row)}
            for step, row in published.items()
        }
    )
    assert {name: value for name, value in summary.items() if "change" in name} == pytest.approx(
        {
            "size_3/after_4/change/m": 1.06,
            "size_3/after_5/change/m": -0.69,
            "size_4/after_5/change/m": 0.30,
        }
    )
    assert summary["size_4/after_5/m"] == 45.27
    assert summary["bwt/m"] == pytest.approx((0.37 + 0.30) / 2)
    assert summary["m"] == pytest.approx(sum(published[5]) / 3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"n": 721}, "n is 721, but there are only 720 rows"),
        ({"model": "tiny-t5"}, "tiny-t5 has no <mask> token"),
        ({"data": {"source": "commongen"}}, "knows only the demo's words"),
        ({"data": {"continual": {}}}, "size 3 asks for 5867 rows, but the data has only 320"),
        ({"ratings": ["absent.csv"]}, "Cannot read the rating sheet absent.csv"),
    ],
)
def test_bad_settings_are_refused_before_any_work(setup, changes, message):
    with pytest.raises(InputError, match=message):
        CommonGenTrial(**merge(DEMO, changes)).prepare(setup)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"vocab_size": 4}, "has no <mask> token"), ({"model_type": "bert"}, "is a bert model")],
)
def test_an_unsuitable_checkpoint_is_refused(setup, save_model, change, message):
    path = save_model("bart") / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=message):
        CommonGenTrial(model=str(path.parent)).prepare(setup)


def test_a_warm_up_longer_than_the_run_is_announced(setup):
    config = CommonGenTrial(**merge(DEMO, {"finetuning": {"warmup_steps": 10_000}}))
    assert "ends after 20 of its 10000 warm-up steps" in " ".join(config.prepare(setup).notes)
