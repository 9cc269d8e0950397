"""A run in parts equals a straight run, and trials of different lengths share their parts.

`test_loop.py` also runs `compare` on two workers.
"""

import itertools
import random
import re
import sys
from functools import partial

import numpy
import pytest
import torch
import torch.distributed as dist
from torch import nn

from tests.harness import ROOT, inline, plan_of
from tests.store.test_checkpoints import opened
from trainables.loop import Step, train, train_from
from trainables.settings import AdamW, Engine, State
from trialtree import Blob
from trialtree.core.stage import Context
from trialtree.estimates.summary import cost_summary
from trialtree.store.store import Store

pytestmark = pytest.mark.slow

OPTIMISER = AdamW(lr=0.05, weight_decay=0.1, clip=0.5)
ENGINES = [Engine(zero_stage=zero, gradient_accumulation=1 + zero % 2) for zero in (0, 1, 2)]
ENGINES += [
    Engine(zero_stage=3, offload=True),
    Engine(zero_stage=2, offload=True, precision="fp16"),
]


def problem(first, last):
    """Return a new model with buffers, and steps that draw from every global generator."""
    torch.manual_seed(0), random.seed(0), numpy.random.seed(0)
    model = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Dropout(0.3), nn.Linear(6, 1))

    def loss(batch, shard):
        rows, _ = shard.take(batch)
        noise = random.random() + numpy.random.normal()
        return (model(rows) - rows[:, :1] - noise).square().sum() / len(batch)

    batches = torch.randn(13, 12, 4)[first:last]
    return model, [Step(partial(loss, batch)) for batch in batches]


def in_parts(engine, *cuts):
    state = None
    for first, last in itertools.pairwise(cuts):
        model, steps = problem(first, last)
        state = train_from(state, model, steps, optimiser=OPTIMISER, engine=engine, seed=1)
        shared = [state.weights.load(), [worker.load() for worker in state.workers]]
        dist.broadcast_object_list(shared)  # In a sweep, the store passes rank 0's result on.
        state = State(Blob(shared[0]), tuple(map(Blob, shared[1])))
    return model, state


def compare(engine):
    straight, steps = problem(0, 13)
    train(straight, steps, optimiser=OPTIMISER, engine=engine, seed=1)
    model, state = in_parts(engine, 0, 1, 11, 13)
    torch.testing.assert_close(model.state_dict(), straight.state_dict(), rtol=0, atol=0)
    assert state == in_parts(engine, 0, 13)[1]


@pytest.mark.parametrize("engine", ENGINES)
def test_parts_equal_a_straight_run(engine):
    compare(engine)


@pytest.mark.parametrize("engine", [ENGINES[0], *ENGINES[3:]])
def test_a_part_that_resumes_from_its_checkpoint_ends_in_the_same_state(tmp_path, engine):
    class Saving(Context):
        def checkpoint(self):
            return opened(Store(tmp_path))

    start, go_on = in_parts(engine, 0, 3)[1], partial(train_from, optimiser=OPTIMISER, seed=1)
    with Saving().installed():
        uninterrupted = go_on(start, *problem(3, 13), engine=engine)
        model, steps = problem(3, 13)
        assert go_on(start, model, [None] * 7 + steps[7:], engine=engine) == uninterrupted


def test_a_generator_that_the_steps_do_not_use_is_no_part_of_the_state():
    def after(seed):
        model, _ = problem(0, 0)
        random.seed(seed), numpy.random.seed(seed)  # As when a worker first imports a library.
        steps = [Step(lambda _: model(torch.randn(4, 4)).sum())]
        return train_from(None, model, steps, optimiser=OPTIMISER, engine=Engine(), seed=1)

    assert after(1) == after(2)


def test_a_run_does_not_continue_as_another_one():
    _, state = in_parts(Engine(), 0, 1)
    go_on = partial(train_from, optimiser=OPTIMISER, seed=1)
    with pytest.raises(ValueError, match="another ZeRO stage"):
        go_on(state, *problem(1, 2), engine=Engine(zero_stage=2))
    with pytest.raises(ValueError, match="state of 2 workers"):
        go_on(State(state.weights, state.workers * 2), *problem(1, 2), engine=Engine())
    model, steps = problem(1, 2)
    model[0].bias.requires_grad_(False)
    with pytest.raises(ValueError, match=r"such as 0\.bias"):
        go_on(state, model, steps, engine=Engine())


def example(folder, page, name):
    """Write a page's example and a sweep over its lengths, and return the sweep file."""
    text = (ROOT / "docs" / page).read_text()
    (folder / f"{name}.py").write_text(re.search(rf"# {name}\.py\n(.*?)```", text, re.S)[1])
    sweep = folder / f"{name}.yaml"
    sweep.write_text(f"trainable: {name}:run\ngrid: {{epochs: [3, 1, 2]}}\n")
    return sweep


@pytest.mark.parametrize(("page", "name"), [("stages.md", "epochs"), ("training.md", "parts")])
def test_three_lengths_cost_three_epochs_in_the_plan_and_in_the_sweep(tmp_path, page, name):
    def planned(*settings):
        plan = plan_of(sweep, tmp_path, *settings)
        return cost_summary(plan, None, Store(tmp_path / "store"), None).cost.stages

    sweep = example(tmp_path, page, name)
    assert planned() == (6, 6)  # Each trial also has its own `bias`.
    ran = inline(sweep, tmp_path)
    assert sum(r.stage.endswith("train_epoch") for r in ran.requests.values()) == 3
    assert len({record.metrics["bias"] for record in ran.records.values()}) == 3
    longest = ran.records["default epochs=3 seed=1"]
    assert [point.name for point in longest.points] == ["train_epoch/loss"] * 3
    assert [use.label.removeprefix("train_epoch") for use in longest.stages[:3]] == [
        "",
        "-part.2",
        "-part.3",
    ]
    assert planned("grid.epochs=[3, 5]") == (3, 3)


def test_the_plain_pytorch_example_equals_a_straight_run(tmp_path, monkeypatch):
    example(tmp_path, "stages.md", "epochs")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "epochs", raising=False)
    epochs = __import__("epochs")
    torch.manual_seed(1)
    model = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.1), nn.Linear(8, 1))
    optimiser = torch.optim.AdamW(model.parameters(), 0.01)
    for _ in range(3):
        for batch in torch.randn(5, 16, 4):
            optimiser.zero_grad()
            (model(batch) - batch[:, :1]).square().mean().backward()
            optimiser.step()
    assert epochs.run(epochs.Settings(), 1) == {"bias": model[2].bias.item()}
