"""Tests that `generate` and `export` reproduce a trial's own predictions."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from trialtree.commands.inference import new_folder
from trialtree.store.store import Store
from trialtree.store.sweep_reader import StoredSweep

TASKS = ("cnn", "hotel")
LIFELONG = (
    "dmea_ablations",
    "--set=variants={dmea: {}, whole: {method: finetune, whole_lr: 1.0e-3, epochs: 2}}",
    "--set=grid.order=[[cnn, hotel]]",
    "--set=seeds=[1]",
)
BART = (
    "bart_ablations",
    "--set=variants={ours: {}}",
    "--set=config.pretraining.epochs=1",
    "--set=config.data={source: synthetic, valid_sets: 4, test_sets: 12}",
    "--set=seeds=[1]",
)


def trial(shipped, name, variant):
    store = Store(shipped.environment["TRIALTREE_HOME"] / "store")
    records = StoredSweep.find(store, name).records.values()
    [files] = (r.artifacts for r in records if r.axes["variant"] == variant)

    def read(task):
        rows = store.blob(files[f"examples/test/{task}.json"]).load()
        predictions = store.blob(files[f"predictions/test/{task}.txt"]).load().splitlines()
        assert len(set(predictions)) > 3
        return SimpleNamespace(inputs=[row["context"] for row in rows], outputs=predictions)

    return read


@pytest.fixture(scope="module")
def trials(shipped):
    for arguments in (LIFELONG, BART):
        shipped("sweep", *arguments, "--profile=demo")
    names = {"dmea": LIFELONG[0], "whole": LIFELONG[0], "ours": BART[0]}
    return {variant: trial(shipped, name, variant) for variant, name in names.items()}


@pytest.fixture(scope="module")
def exported(shipped, trials):
    """Return the outputs of the exported models, from a process that can't import trialtree."""
    for name, variant in ((LIFELONG[0], "dmea"), (LIFELONG[0], "whole"), (BART[0], "ours")):
        shipped("export", name, f"--only=variant={variant}", "--output", f"exports/{variant}")
    folders = {variant: str(shipped.folder / "exports" / variant) for variant in trials}
    prompts = [
        f"<mask> {' <mask> '.join(concepts.split())} <mask>"
        for concepts in trials["ours"]("commongen").inputs
    ]
    jobs = {
        f"{variant} {task}": ["fused", folders[variant], task, trials[variant](task).inputs]
        for variant in ("dmea", "whole")
        for task in TASKS
    } | {
        "adapter": ["adapter", folders["dmea"], "cnn", trials["dmea"]("cnn").inputs],
        "bart": ["standard", folders["ours"], prompts],
        **{f"readme {variant}": ["readme", folder] for variant, folder in folders.items()},
    }
    script = [sys.executable, Path(__file__).with_name("without_trialtree.py")]
    done = subprocess.run(script, input=json.dumps(jobs), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_generate_gives_the_trials_predictions(shipped, trials, tmp_path):
    for variant in ("dmea", "whole"):
        for task in TASKS:
            known = trials[variant](task)
            options = (f"--only=variant={variant}", "--task", task)
            done = shipped("generate", LIFELONG[0], *options, *known.inputs)
            assert done.out.splitlines() == known.outputs
    known = trials["ours"]("commongen")
    lines = ["", *(concepts.replace(" ", ", ") for concepts in known.inputs)]
    (tmp_path / "in.txt").write_text("\r\n".join(lines), encoding="utf-8-sig")
    done = shipped("generate", BART[0], "--input", tmp_path / "in.txt", "--json")
    assert done.json["outputs"] == ["", *known.outputs]


def test_exported_bart_reproduces_the_predictions_in_plain_transformers(trials, exported):
    assert exported["bart"] == trials["ours"]("commongen").outputs


def test_a_single_path_reproduces_the_predictions_in_the_adapters_library(trials, exported):
    assert exported["adapter"] == trials["dmea"]("cnn").outputs


@pytest.mark.parametrize("variant", ["dmea", "whole"])
def test_the_exported_loader_reproduces_the_predictions(trials, exported, variant):
    for task in TASKS:
        assert exported[f"{variant} {task}"] == trials[variant](task).outputs


def test_a_fused_route_is_not_offered_as_an_adapter(shipped, exported):
    folder = shipped.folder / "exports/dmea"
    route = json.loads((folder / "tasks.json").read_text())["tasks"]["hotel"]["route"]
    assert max(map(len, route)) == 2
    assert [path.name for path in (folder / "adapters").iterdir()] == ["cnn"]


def test_the_code_in_each_exports_readme_runs(exported):
    by_loader, by_adapter = exported["readme dmea"]
    assert by_loader == by_adapter != ""
    assert len(exported["readme whole"]) == len(exported["readme ours"]) == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("dmea_ablations name", "2 trials of dmea_ablations match. Choose one: --only variant="),
        ("dmea_ablations name --only variant=dmae", "Did you mean 'dmea'"),
        ("dmea_ablations name --only variant=dmea", "Give --task with: cnn, hotel"),
        ("dmea_ablations pizza --only variant=dmea --task cnn", "doesn't know 'pizza'"),
        ("bart_ablations quark", "doesn't know 'quark'"),
        ("bart_ablations dog --task cnn", "takes no --task"),
        ("bart_ablations dog --device abacus", "--device"),
        ("bart_ablations", "--input FILE"),
        ("bart_ablations --input nowhere.txt", "can't read nowhere.txt"),
        ("bart_ablations dog --profile paper", "has not run with the profile"),
    ],
)
def test_bad_input_is_explained(shipped, trials, arguments, cause):
    assert cause in shipped("generate", *arguments.split(), status=2).err


def test_an_export_that_fails_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), new_folder(tmp_path / "model") as draft:
        (draft / "half").touch()
        raise KeyboardInterrupt
    assert not any(tmp_path.iterdir())
    with new_folder(tmp_path) as draft:
        (draft / "whole").touch()
    assert [path.name for path in tmp_path.iterdir()] == ["whole"]
