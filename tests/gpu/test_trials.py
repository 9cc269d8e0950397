"""Whole demo trials, with their stages on a GPU."""

import gc
import math
from dataclasses import replace

import pytest
import torch

from tests.gpu.device import OnDevice
from tests.lifelong.tiny import NEW, random_modules, random_network, rows
from trainables import commongen, lifelong
from trainables.commongen.trial import CommonGenTrial
from trainables.lifelong.methods import METHODS
from trainables.lifelong.network import Training
from trainables.lifelong.stages.adapt import adapt
from trainables.lifelong.stages.finetune import finetune
from trainables.lifelong.stages.predict import predict
from trainables.lifelong.trial import LifelongTrial
from trainables.training.config import AdamW, Engine
from trialtree import Blob, Setup
from trialtree.sweep_file import schema

pytestmark = pytest.mark.usefixtures("cuda")

FAST = {"precision": "bf16", "compile": True}
FLOORS = ("untrained", "copy_input")
WARMED = {}


class Trial(OnDevice):
    """A context that warms up each tiny model once, and checks which stages use the GPU."""

    def call(self, stage, arguments):
        key = (stage.module, repr(arguments.arguments))
        if key in WARMED:
            return WARMED[key]
        before = allocations()
        result = super().call(stage, arguments)
        assert (allocations() > before) == (stage.on != "cpu"), stage.name
        if stage.name == "warm_up":
            WARMED[key] = result
        return result


def allocations():
    return torch.cuda.memory_stats().get("allocation.all.allocated", 0)


def demo(sweep):
    return schema.load(sweep, "demo").spec.config


def lifelong_trial(home, **changes):
    config = LifelongTrial(**demo("dmea_methods") | changes)
    with Trial("cuda:0").installed():
        return lifelong.run(config, 1, config.prepare(Setup(home, profile="demo")).inputs)


@pytest.mark.parametrize("engine", [{}, FAST], ids=["default", "fast"])
@pytest.mark.parametrize("method", [name for name in METHODS if name not in FLOORS])
def test_each_lifelong_method_learns(tmp_path, method, engine):
    tasks = 5 if method == "dmea" else 2
    metrics = lifelong_trial(tmp_path, method=method, engine=engine, first_tasks=tasks)
    floor = lifelong_trial(tmp_path, method="untrained", first_tasks=tasks)
    assert all(map(math.isfinite, metrics.values()))
    assert metrics["test/score"] > floor["test/score"] + 10


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"engine": FAST | {"zero_stage": 2}},
        {"model": "tiny-t5", "pretrain": False, "masks": "none", "engine": FAST},
        {"model": "tiny-gpt2", "pretrain": False, "masks": "none"},
    ],
    ids=["bart", "bart-fast", "t5", "gpt2"],
)
def test_two_stage_bart_and_its_baselines_learn(tmp_path, changes):
    config = CommonGenTrial(**demo("bart_main") | changes)
    inputs = config.prepare(Setup(tmp_path, profile="demo")).inputs
    with Trial("cuda:0").installed():
        metrics = commongen.run(config, 1, replace(inputs, metrics={"rouge": ""}))
    assert metrics["test/rouge_l"] > 40


@pytest.mark.parametrize("graphed", [False, True])
@pytest.mark.parametrize("zero", [0, 1, 2])
def test_memory_levels_off_over_many_stages(zero, graphed):
    network, modules, data = random_network(), random_modules("old@0", "old@1"), Blob(rows(4))
    training = Training(AdamW(lr=0.01), Engine(zero_stage=zero, compile=graphed), 1, 2, 0.25)
    held = []
    for _ in range(8):
        result = adapt(network, modules, NEW, frozenset({"new@0"}), data, training, [], None)
        predict(network, modules | result.modules, result.route, data, 1)
        finetune(network, {"new": data}, training, [])
        gc.collect()  # Workers do this too, because models have reference cycles.
        held.append((torch.cuda.memory_allocated(), torch.cuda.memory_reserved()))
    allocated, reserved = zip(*held, strict=True)
    assert allocated[-1] <= allocated[1]
    assert max(reserved[4:]) <= max(reserved[:4])
