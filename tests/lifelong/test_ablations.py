"""The demo's trials: what each switch changes, what is shared, and what an edit reruns."""

import json
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from tests.harness import ROOT, inline, plan_of, sweep
from trainables.data.tasks import NAMES
from trainables.lifelong import synthetic
from trainables.lifelong.stages.initialise import initialise
from trialtree.store.store import Store
from trialtree.sweep_file import schema
from trialtree.values import codec

ONE_ORDER = ("seeds=[1]", "grid.order=[random-3]", "config.first_tasks=3")
VARIANTS = ("dmea", "no_transfer", "no_scaling", "no_initialization", "no_replay")


class Demo:
    def __init__(self, home):
        self.home, self.store = home, Store(home / "store")
        self.ran = inline("dmea_ablations", home, *ONE_ORDER)
        self.records = {name.split()[0]: record for name, record in self.ran.records.items()}

    def keys(self, variant):
        return {use.label: use.key for use in self.records[variant].stages}

    def arguments(self, variant, label):
        return self.ran.requests[self.keys(variant)[label]].arguments

    def differences(self, variant):
        """Return the first training stage that differs from `dmea`'s, and in which arguments."""
        for label, key in self.keys(variant).items():
            if label.endswith(("/adapt", "/expand")) and key != self.keys("dmea")[label]:
                ours, theirs = self.arguments(variant, label), self.arguments("dmea", label)
                return label, {name for name in ours if ours[name] != theirs[name]}


@pytest.fixture(scope="module")
def demo(warm_home):
    demo = Demo(warm_home())
    assert [record.error for record in demo.records.values()] == [None] * 5
    return demo


def test_the_demo_learns_its_tasks_and_can_forget_them(demo):
    floors = "variants={untrained: {method: untrained}, copy: {method: copy_input}}"
    for floor in inline("dmea_ablations", demo.home, *ONE_ORDER, floors).records.values():
        assert floor.metrics["test/cnn"] < 50 and 0 < floor.metrics["test/hotel"] < 50
    learnt = demo.store.blob(demo.records["dmea"].artifacts["scores.json"]).load()["test"]
    assert learnt[0]["cnn"] > 80 and learnt[1]["hotel"] > 80
    # Forced to reuse every module, and with no replay, the second task overwrites the first.
    forced = "variants={reuse: {replay: false, initialization: false, c: 5}}"
    [record] = inline("dmea_ablations", demo.home, *ONE_ORDER, forced).records.values()
    assert record.metrics["test/forgetting"] > 30


def test_no_input_belongs_to_two_synthetic_tasks():
    owners = defaultdict(set)
    for task in NAMES:
        for row in synthetic.examples(task, "train", 200):
            owners[frozenset(row["context"].split()[::2]), row["question"]].add(task)
    assert all(len(tasks) == 1 for tasks in owners.values())


def test_the_scale_reaches_the_initial_coefficients_of_eq_3(demo):
    arguments = demo.arguments("dmea", "3-sql/initialise")
    hints = initialise.hints
    given = {k: codec.decode(v, hints[k], demo.store.blob) for k, v in arguments.items()}
    start = demo.arguments("dmea", "3-sql/expand")["route"]["layers"]["$value"]
    for scaled, plain in zip(start, initialise(**given | {"scale": 1.0}).layers, strict=True):
        assert max(plain.values()) > 0
        assert scaled == pytest.approx({module: 0.133 * v for module, v in plain.items()})


def test_a_trial_says_when_few_pseudo_samples_were_usable(demo):
    forced = "variants={reuse: {initialization: false, c: 5, epochs: 1, lr: 1.0e-9}}"
    two_tasks = (*ONE_ORDER, "config.first_tasks=2")
    [record] = inline("dmea_ablations", demo.home, *two_tasks, forced).records.values()
    [kept] = [round(384 * p.value) for p in record.points if p.name == "well_formed/cnn"]
    note = demo.store.blob(record.artifacts["caveats.txt"]).load()
    assert kept < 192 and f"{kept} of 384 of cnn when learning hotel" in note
    assert "caveats.txt" not in demo.records["no_replay"].artifacts


def test_a_trial_that_samples_also_reports_the_greedy_score(demo):
    ran = inline(
        "dmea_ablations", demo.home, *ONE_ORDER, "config.decoding=top_k", only=["variant=dmea"]
    )
    [record] = ran.records.values()
    greedy = demo.records["dmea"].metrics["test/score"]
    assert record.metrics["test/greedy/score"] == greedy != record.metrics["test/score"]


@pytest.mark.parametrize("name", ["ablations", "methods", "transfer"])
def test_the_paper_profile_samples_and_shows_the_greedy_score(name):
    spec = schema.load(f"dmea_{name}", "paper").spec
    assert spec.config["decoding"] == "top_k"
    assert ("test/score", "test/greedy/score") in [t.metrics for t in spec.table.layouts.values()]


def test_every_variant_shares_the_first_task(demo):
    assert len({demo.keys(variant)["1-cnn/adapt"] for variant in VARIANTS}) == 1


def test_no_transfer_only_stops_the_fusion(demo):
    label, arguments = demo.differences("no_transfer")
    assert label.endswith("/adapt") and "route" in arguments and arguments <= {"route", "modules"}
    widths = {}
    for variant, record in demo.records.items():
        routes = demo.store.blob(record.artifacts["routes.json"]).load()
        widths[variant] = {len(layer) for route in routes.values() for layer in route}
    assert (widths["dmea"], widths["no_transfer"]) == ({1, 2}, {1})
    assert not any(label.endswith("/select") for label in demo.keys("no_transfer"))


def test_no_initialization_only_changes_where_the_coefficients_start(demo):
    assert demo.differences("no_initialization") == ("2-hotel/expand", {"route"})
    start = demo.arguments("no_initialization", "2-hotel/expand")["route"]["layers"]["$value"]
    assert start[0] == {"cnn@0": 0.02, "hotel@0": -0.02}


REUSING = (*ONE_ORDER, "config.expansion_lr=1e-12", "config.epochs=3")


@pytest.fixture(scope="module")
def reusing(demo):
    """Run trials whose expansion learns nothing, so that they reuse modules and replay tasks."""
    only = ["variant=dmea,no_scaling,no_replay"]
    ran = inline("dmea_ablations", demo.home, *REUSING, only=only)
    return {
        name.split()[0]: {
            u.label: ran.requests[u.key] for u in record.stages if u.key in ran.requests
        }
        for name, record in ran.records.items()
    }


def test_no_scaling_only_sets_eta_to_one_and_no_replay_only_drops_the_old_tasks(reusing):
    full, unscaled, alone = (reusing[v]["2-hotel/adapt"].arguments for v in reusing)
    assert full["tuned"]["$value"] == ["cnn@0", "cnn@1"] and full["ratios"]["cnn"] != 1
    assert [replay["route"]["task"] for replay in full["replays"]] == ["cnn"]
    assert full["eta_epochs"] == 9
    assert unscaled == full | {"ratios": {"cnn": 1.0}, "eta_epochs": None}
    assert alone == full | {"ratios": None, "replays": [], "eta_epochs": None}


def test_the_demo_leaves_each_old_task_as_many_samples_as_it_was_learnt_from(reusing):
    counts = {
        label: request.arguments["count"]
        for label, request in reusing["dmea"].items()
        if label.endswith("/imitate")
    }
    assert counts == {
        "2-hotel/cnn/imitate": 4 * 96,
        "3-sql/cnn/imitate": 2 * 96,
        "3-sql/hotel/imitate": 2 * 96,
    }


def test_training_reads_no_example_of_an_earlier_task_and_no_held_out_example(demo, reusing):
    tasks = plan_of("dmea_ablations", demo.home, *ONE_ORDER).trials[0].inputs["tasks"]["$value"]
    seen = set()
    for label, request in reusing["dmea"].items():
        if label.endswith(("/predict", "/score")):
            continue
        text = json.dumps(request.arguments)
        for task in tasks:
            assert not any(rows[codec.BLOB] in text for rows in task["evaluation"].values())
            if task["train"][codec.BLOB] in text:
                seen.add((label.split("/")[0][2:], task["name"]))
    assert seen == {(task["name"], task["name"]) for task in tasks}


def test_settings_that_lead_to_the_same_decisions_share_the_training(demo):
    settings = ("config.first_tasks=2", "config.n=20", "config.epsilon=0.5", "config.K=3")
    ran = inline("dmea_ablations", demo.home, *ONE_ORDER, *settings, only=["variant=dmea"])
    assert {r.stage.rpartition(":")[2] for r in ran.requests.values()} == {
        "find_subspace",
        "select",
    }


RERUN = """
import json, sys
from tests.harness import inline
ran = inline("dmea_ablations", sys.argv[1], *sys.argv[2:], only=["variant=dmea"])
[name] = ran.records
print(json.dumps([ran.records[name].error, ran.executed(name)]))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "old", "new", "stages"),
    [
        ("tokens.py", "ANS_WEIGHT = 5", "# A comment.\nANS_WEIGHT = 5", set()),
        ("stages/select.py", "/ new.norm()", "/ new.norm() / 2", {"select"}),
        ("tokens.py", "ANS_WEIGHT = 5", "ANS_WEIGHT = 4", {"adapt", "expand", "predict"}),
    ],
)
def test_an_edit_reruns_what_depends_on_it(demo, tmp_path, file, old, new, stages):
    for folder in ("trainables", "trialtree", "search_spaces", "tests"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    path = Path(tmp_path, "trainables/lifelong", file)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    command = [sys.executable, "-c", RERUN, demo.home, *ONE_ORDER, "config.first_tasks=2"]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    error, labels = json.loads(output.splitlines()[-1])
    executed = {label.rpartition("/")[2] for label in labels}
    assert error is None and not executed & {"warm_up", "count_words", "initialise"}
    if "adapt" in stages:
        assert executed >= stages
    else:
        assert executed == stages
    assert ("1-cnn/adapt" in labels) == ("adapt" in stages)


@pytest.mark.slow
def test_on_ray_without_sharing_every_score_is_the_same_to_the_last_bit(demo, tmp_path):
    settings = [word for setting in ONE_ORDER for word in ("--set", setting)]
    options = ["--profile", "demo", "--no-share", "--only", "variant=dmea,no_replay", *settings]
    result = sweep("dmea_ablations", tmp_path, *options)
    assert result["stages"]["executed"] == result["stages"]["requested"] > 40
    for trial, planned in zip(result["trials"], ("dmea", "no_replay"), strict=True):
        assert trial["metrics"] == demo.records[planned].metrics

    def weights(home):
        return {path.name for path in home.glob("store/blobs/*/*.safetensors")}

    assert weights(tmp_path) and weights(tmp_path) <= weights(demo.home)
