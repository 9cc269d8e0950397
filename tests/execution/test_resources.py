"""The resources that stages and steps ask for."""

import os
import sys

import pytest

from tests.harness import inline, sweep
from trialtree import InputError, Setup, stage
from trialtree.core.needs import Needs
from trialtree.environment.machine import Machine, Resources
from trialtree.environment.nodes import ClusterResources, NodeType
from trialtree.estimates.summary import cost_summary
from trialtree.planning.plan import Plan
from trialtree.store.store import Store
from trialtree.sweep_file import schema

TRAINABLE = """
import os
from trialtree import Config, stage

def seen():
    import torch.distributed as dist

    size = dist.get_world_size() if dist.is_initialized() else 1
    return [os.getpid(), size, int(os.environ.get("OMP_NUM_THREADS", 1))]

@stage(on="group")
def train(seed: int) -> list[int]:
    return seen()

@stage(on="device")
def decode(seed: int) -> list[int]:
    return seen()

@stage(OPTIONS)
def score(seed: int) -> list[int]:
    return seen()

def run(config: Config, seed: int):
    keys = ("pid", "size", "threads")
    return {f"{f.name}/{k}": v for f in (train, decode, score) for k, v in zip(keys, f(seed))}
"""


STAGES = ("train", "decode", "score")


@pytest.fixture(autouse=True)
def own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def project(folder, options, more=""):
    (folder / "sized.py").write_text(TRAINABLE.replace("OPTIONS", options))
    (folder / "sized.yaml").write_text(f"trainable: sized:run\n{more}")
    return folder / "sized.yaml"


def cost(file, machine):
    store = Store(file.parent / "store")
    plan = Plan(schema.load(str(file), "demo", ()), Setup(file.parent, None, "demo"), machine)
    return cost_summary(plan, None, store, None).cost


@pytest.mark.parametrize(
    ("on", "needs", "expected"),
    [
        ("group", {}, (2, 2, 1, 2)),
        ("device", {}, (1, 2, 1, 4)),
        ("cpu", {}, (1, 2, 0, 8)),
        ("group", {"workers": 4}, (4, 2, 1, 1)),
        ("device", {"gpus": 0.5, "cpus": 1}, (1, 1, 0.5, 8)),
        ("device", {"gpus": 2}, (1, 2, 2, 2)),
        ("group", {"workers": 1, "gpus": 3}, (1, 2, 3, 1)),
        ("cpu", {"memory": "30GB"}, (1, 2, 0, 2)),
    ],
)
def test_a_stage_has_the_sweeps_resources_unless_it_asks_for_others(on, needs, expected):
    machine = Machine(16, ("T4",) * 4, memory_bytes=64 * 10**9)
    default = machine.group_spec(Resources(workers=2, cpus=2))
    spec = machine.stage_spec(default, "stage f", on, Needs(**needs))
    assert (spec.workers, spec.cpus, spec.gpus, spec.capacity) == expected
    assert needs or spec.numerics(on) == default.numerics(on)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"gpus": 1}, "needs on='device'"),
        ({"on": "device", "workers": 2}, "needs on='group'"),
        ({"on": "device", "gpus": 1.5}, "a whole number, or a share"),
        ({"on": "group", "workers": 2, "gpus": 2}, "at most one GPU each"),
        ({"on": "group", "workers": 2, "gpus": 0.5}, "can't share a GPU"),
        ({"cpus": 0.5}, "whole number"),
        ({"memory": 16}, "with its unit"),
        ({"memory": "16"}, "with its unit"),
    ],
)
def test_impossible_options_are_refused(options, cause):
    with pytest.raises(TypeError, match=cause):
        stage(**options)


def test_the_number_of_a_processs_gpus_enters_its_key_and_must_fit_one_node():
    cluster = ClusterResources.of(
        [NodeType.of("a", {"CPU": 8, "GPU": 4}, 3, False)], scale="fixed"
    )
    default = cluster.group_spec(Resources(gpus=4))
    keys = [
        cluster.stage_spec(default, "f", "device", Needs(gpus=gpus)).numerics("device")
        for gpus in (0.5, 1, 2, None)
    ]
    assert keys[0] == keys[1] != keys[2] != keys[3] and default.capacity == 3
    assert cluster.stage_spec(default, "f", "group", Needs(workers=8)).gpus == 1
    with pytest.raises(InputError, match="5 GPU"):
        cluster.group_spec(Resources(gpus=5))


def test_a_plan_refuses_a_stage_that_fits_no_node(tmp_path):
    nodes = [NodeType.of("small", {"CPU": 4, "memory": 8 * 10**9}, 9, is_head=False)]
    cluster = ClusterResources.of(nodes, scale="elastic")
    file = project(tmp_path, "")
    file.write_text("steps: {score: {run: 'true {out}', cpus: 8}}")
    with pytest.raises(
        InputError, match=r"step score needs 1 × \(8 CPU, 0 GPU\), but the cluster"
    ):
        cost(file, cluster)
    file.write_text("steps: {score: {run: 'true {out}', memory: 16GB}}")
    with pytest.raises(InputError, match=r"at most 8\.0 GB on a node\. Lower its"):
        cost(file, cluster)


def test_a_call_that_the_plan_could_not_foresee_fails_its_trial_with_the_cause(tmp_path):
    file = project(tmp_path, "cpus=64")
    assert cost(file, Machine(2, ())).unseen == ["train"]
    [record] = inline(file, tmp_path).records.values()
    assert record.error.startswith("stage score needs 1 × (64 CPU, 0 GPU), but this machine has 2")


def test_only_steps_with_a_gpu_count_towards_a_plans_gpu_hours(tmp_path):
    file, machine = project(tmp_path, ""), Machine(2, ("T4",))
    file.write_text("steps: {score: {run: 'true {out}', gpus: 0}}")
    assert not cost(file, machine).uses_gpus
    file.write_text("steps: {train: {run: 'true {out}', gpus: 1}}\nresources: {gpus: 0}")
    assert cost(file, machine).uses_gpus


@pytest.mark.slow
def test_cores_enter_a_stages_key_and_memory_does_not(tmp_path, monkeypatch):
    monkeypatch.setattr("tests.harness.Machine", lambda *_: Machine(2, (), memory_bytes=10**10))
    assert len(inline(project(tmp_path, "cpus=1"), tmp_path).requests) == 3
    file = project(tmp_path, "cpus=1, memory='2GB'", "resources: {memory: 1GB}")
    assert not inline(file, tmp_path).requests
    ran = inline(project(tmp_path, "cpus=2"), tmp_path)
    assert [request.stage for request in ran.requests.values()] == ["sized:score"]
    assert next(iter(ran.records.values())).metrics["score/threads"] == 2


@pytest.mark.faults
def test_two_shapes_that_each_fill_the_machine_take_turns(tmp_path):
    file = project(tmp_path, "cpus=2, memory='100MB'", "resources: {workers: 2, gpus: 0}\n")
    two_cores = ["taskset", "--cpu-list", ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))]
    trials = sweep(file, tmp_path / "home", "--set=seeds=[1, 2]", prefix=two_cores)["trials"]
    for metrics in (trial["metrics"] for trial in trials):
        sizes = [(metrics[f"{name}/size"], metrics[f"{name}/threads"]) for name in STAGES]
        assert sizes == [(2, 1), (1, 1), (1, 2)]
        assert metrics["score/pid"] != metrics["train/pid"]
