"""Scripts that were written for other libraries run unchanged."""

import shutil
from pathlib import Path

import pytest
from pytest import approx

from tests.harness import ROOT, sweep
from trialtree.store.store import Store
from trialtree.store.sweep_reader import StoredSweep

pytestmark = pytest.mark.slow

STOCK = Path(__file__).with_name("stock")


@pytest.fixture
def stock(scripts):
    shutil.copytree(STOCK, scripts.path)
    return scripts


def test_hydra_lightning_deepspeed_and_trainer_run_on_ray(stock):
    file = stock.path / "stock.yaml"
    (trial,) = sweep(file, stock.home)["trials"]
    expected = {
        "hydra/val_loss": 1,
        "lightning/val_error": 0.5,
        "lightning/processes": 1,
        "deepspeed/weight": 0.5,
        "deepspeed/processes": 2,
    }
    assert {name: trial["metrics"][name] for name in expected} == approx(expected)
    assert 0 < trial["metrics"]["eval_loss"] < 4 and "eval/loss" not in trial["metrics"]
    (record,) = StoredSweep.find(Store(stock.home / "store"), "stock").records.values()
    assert [point.step for point in record.points if point.name == "loss"] == [2, 4]
    kept = ("model.safetensors", "zero_pp_rank_0_mp", "zero_pp_rank_1_mp", "epoch=1-step=2.ckpt")
    assert all(name in str(record.model) for name in kept)
    assert not [*stock.path.rglob("mlflow.db"), *stock.path.rglob("mlruns")]
    assert sweep(file, stock.home)["stages"]["executed"] == 0


def test_editing_hydras_conf_runs_the_step_again_and_its_outputs_do_not(stock):
    stock.put(
        "s.yaml", r"command: {run: python with_hydra.py, metrics: 'val_loss (?P<val_loss>\S+)'}"
    )
    assert stock.sweep().metrics == approx({"val_loss": 3.2**2})
    (stock.path / "outputs/another_day").mkdir(parents=True)
    assert not stock.sweep().executed
    stock.put("conf/optimiser/sgd.yaml", "lr: 0.25")
    assert stock.sweep().metrics == {"val_loss": 4}


def test_a_trainer_in_a_python_stage_gives_curves_and_no_database(project):
    shutil.copytree(STOCK, project.path)
    code = """
    import tempfile
    import with_trainer

    @stage
    def fit(seed):
        with tempfile.TemporaryDirectory() as folder:
            return with_trainer.train(0.25 / seed, folder)

    def go(seed): return fit(seed)
    """
    outcome = project.write(code).sweep(seeds=(1, 2))
    for record, loss in zip(outcome.records, outcome.values, strict=True):
        assert [point.step for point in record.points if point.name == "fit/loss"] == [2, 4]
        assert [p.value for p in record.points if p.name == "fit/eval_loss"] == [loss]
    assert not [*project.path.rglob("mlflow.db"), *project.path.rglob("mlruns")]


def test_a_trainer_that_reports_nowhere_is_scored_by_the_model_that_it_ends_with(scripts):
    code = """
    import torch
    from transformers import Trainer, TrainingArguments

    class Model(torch.nn.Linear):
        def forward(self, labels):
            return {"loss": ((self.bias - labels) ** 2).mean()}

    for name, restores in {"kept": True, "last": False}.items():
        torch.nn.init.zeros_((model := Model(1, 1)).bias)
        arguments = TrainingArguments(
            str(out / name), num_train_epochs=3, learning_rate=1, lr_scheduler_type="constant",
            eval_strategy="epoch", save_strategy="epoch", report_to="none", use_cpu=True,
            metric_for_best_model=f"{name}_loss", load_best_model_at_end=restores,
        )
        data = {name: [{"labels": 1.0}]}
        Trainer(model, arguments, train_dataset=[{"labels": 9.0}], eval_dataset=data).train()
    arguments = TrainingArguments(
        str(out), learning_rate=0, eval_strategy="steps", eval_steps=2, report_to="none"
    )
    trainer = Trainer(model, arguments, train_dataset=data[name], eval_dataset=data[name])
    trainer.train()
    trainer.evaluate([{"labels": 7.0}])
    """
    outcome = scripts.write("command: python t.py {out}", t=code).sweep()
    assert [step for step, _ in outcome.curve("eval_kept_loss")] == [1, 2, 3]
    losses = [outcome.metrics[f"eval_{name}loss"] for name in ("kept_", "last_", "")]
    assert losses == [approx(0, abs=1e-4), approx(4, abs=1e-4), None]


def test_lightning_with_wandb_is_scored_by_its_monitored_checkpoint(stock):
    setup = """callbacks=[lightning.pytorch.callbacks.ModelCheckpoint(monitor="val_error")],
        logger=lightning.pytorch.loggers.WandbLogger(save_dir=args.root, offline=True),
        max_epochs=3"""
    stock.edit("with_lightning.py", "max_epochs=2", setup)
    stock.put("s.yaml", "command: python with_lightning.py --lr 1.5 --root {out}")
    outcome = stock.sweep()
    assert outcome.curve("val_error") == [(0, 4), (1, 8), (2, 16)]
    assert outcome.metrics["val_error"] == 4


def test_the_trl_example_is_planned_as_the_docs_show_it(scripts):
    shutil.copytree(ROOT / "examples/trl_lm_eval", scripts.path, ignore=lambda *_: [".venv"])
    text = (scripts.path / "opposites.yaml").read_text()
    assert text[text.index("steps:") :] in (ROOT / "docs/steps.md").read_text()
    scripts.put("s.yaml", text.replace(".venv/bin/", "env "))
    assert "4 to run" in scripts.plan()


def test_verify_accepts_a_trainers_timings_and_logs_but_not_other_weights(stock, run, monkeypatch):
    stock.put("s.yaml", "command: python with_trainer.py --lr 0.25 --output_dir {out}")
    stock.edit("with_trainer.py", 'save_strategy="no"', "save_steps=2")
    noise = "float(__import__('os').getenv('PYTEST_NOISE', 0))"  # A launcher's is no input.
    nudge = f"    trainer.model.weight.data += {noise}; trainer.save_model()\n    return scores"
    stock.edit("with_trainer.py", "    return scores", nudge)
    run("sweep", "s.yaml")
    assert ": equal" in run("verify", "s").out
    monkeypatch.setenv("PYTEST_NOISE", "1e-6")
    assert "model.safetensors.weight differs" in run("verify", "s", status=1).out


def test_a_trainer_with_datasets_and_wandb_follows_its_data_and_tokenises_once(
    scripts, monkeypatch, tmp_path
):
    # The cache of `datasets` is keyed by the private folder's path. That is the first free one in
    # the user's cache folder, which the steps of other tests may take in between.
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.delenv("WANDB_DISABLED", raising=False)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    code = """
    import datasets, torch, wandb
    from transformers import Trainer, TrainingArguments

    class Model(torch.nn.Linear):
        def forward(self, labels):
            return {"loss": ((self.bias - labels) ** 2).mean()}

    def tokenise(row):
        print("tokenised 1")
        return {"labels": float(row["x"])}

    rows = datasets.load_dataset("json", data_files="rows.jsonl")["train"].map(tokenise)
    torch.nn.init.constant_((model := Model(1, 1)).bias, float(words[0]))
    arguments = TrainingArguments("results", learning_rate=0, report_to="wandb", use_cpu=True)
    trainer = Trainer(model, arguments, train_dataset=rows, eval_dataset=rows)
    trainer.train()
    trainer.evaluate()
    """
    sweep = "command: {run: 'python t.py {b}', metrics: 'tokenised (?P<tokenised>1)'}\n"
    scripts.write(sweep + "grid: {b: [0, 1]}", t=code)
    for x, losses in ((2, [4, 1]), (3, [9, 4])):
        scripts.put("rows.jsonl", f'{{"x": {x}}}\n')
        metrics = [record.metrics for record in scripts.sweep().records.values()]
        assert [own["eval_loss"] for own in metrics] == losses
        assert ["tokenised" in own for own in metrics] == [True, False]
        assert not scripts.sweep().executed
