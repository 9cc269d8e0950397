"""Exactly the intended weights change in each phase."""

from dataclasses import replace

import pytest
import torch

from tests.lifelong.tiny import NEW, OLD, random_modules, random_network, rows
from trainables.lifelong import backbone, losses
from trainables.lifelong.model import RoutedModel
from trainables.lifelong.network import Replay, Route, Training
from trainables.lifelong.stages.adapt import adapt
from trainables.lifelong.stages.expand import expand
from trainables.lifelong.stages.finetune import finetune
from trainables.training import loop
from trainables.training.config import AdamW, Engine
from trialtree import Blob

pytestmark = pytest.mark.slow

TRAIN = Blob(rows(6))
TUNED = frozenset({"new@0", "old@1"})
ENGINES = [Engine(), Engine(zero_stage=2, gradient_accumulation=2), Engine(precision="bf16")]


def training(engine=ENGINES[0]):
    return Training(AdamW(lr=0.01, weight_decay=0.1, clip=1.0), engine, 2, batch_size=2, mu=0.25)


@pytest.fixture
def changed(monkeypatch):
    """Return a set that receives the names of the parameters that the training loop changes."""
    names, train = set(), loop.train

    def watched(model, *arguments, **options):
        before = {name: p.clone() for name, p in model.named_parameters()}
        train(model, *arguments, **options)
        names.clear()
        names.update(n for n, p in model.named_parameters() if not torch.equal(p, before[n]))

    monkeypatch.setattr(loop, "train", watched)
    return names


def parameters(*modules):
    parts = ["down.0.weight", "down.0.bias", "up.weight", "up.bias"]
    return {f"pool.{m}.{s}.adapter_{p}" for m in modules for s in ("attn", "mlp") for p in parts}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("held_epochs", [1, 2])
def test_expansion_trains_the_new_modules_and_then_the_coefficients(changed, engine, held_epochs):
    start = Route("new", tuple({f"old@{i}": 0.5, f"new@{i}": 0.25} for i in range(2)))
    network, old = random_network(precision=engine.precision), random_modules("old@0", "old@1")
    result = expand(network, old, start, TRAIN, training(engine), 4, held_epochs)
    coefficients = {"coefficients.new@0", "coefficients.new@1"} if held_epochs < 2 else set()
    assert changed == parameters("new@0", "new@1") | coefficients
    assert set(result.modules) == {"new@0", "new@1"}
    assert (result.route == start) == (held_epochs == 2)
    assert {w.dtype for w in result.modules["new@0"].load().values()} == {torch.float32}


def adapted(engine=ENGINES[0], ratio=2.0, **options):
    fusing = Route("fusing", ({"fusing@0": 0.3, "old@0": 0.1}, {"fusing@1": 0.2, "old@1": 0.4}))
    modules = random_modules("old@0", "old@1", "new@0", "fusing@0", "fusing@1")
    replays = [Replay(route, Blob([([4, 5], [6]), ([7], [8, 9])])) for route in (fusing, OLD)]
    network, ratios = random_network(precision=engine.precision), {"old": ratio, "fusing": ratio}
    settings = replace(training(engine), epochs=options.pop("epochs", 2))
    return adapt(network, modules, NEW, TUNED, TRAIN, settings, replays, ratios, **options)


@pytest.mark.parametrize("engine", ENGINES)
def test_adaptation_trains_only_the_own_modules_and_alphas_of_the_task(changed, engine):
    result = adapted(engine)
    assert changed == parameters("new@0", "old@1") | {"coefficients.new@0"}
    assert set(result.modules) == TUNED and result.route.layers[0] != NEW.layers[0]


@pytest.mark.parametrize(
    ("eta_epochs", "expected"),
    [
        (None, [13.0] * 3 + [11.735759] * 3),
        (3, [13.0] * 2 + [11.735759] * 2 + [11.270671] * 2),
        (9, [13.0, 11.735759, 11.099574, 11.036631, 11.004958, 11.001824]),
    ],
)
def test_old_tasks_take_turns_and_their_loss_is_scaled_by_eta(monkeypatch, eta_epochs, expected):
    calls, totals = [], []

    def fixed_loss(model, task, batch, mu, shard):
        calls.append((task, len(batch)))
        return torch.tensor(10.0 if task == "new" else 1.0)

    def record(model, steps, **options):
        totals.extend(step.loss(loop.Shard()).item() for step in steps)

    monkeypatch.setattr(losses, "train_loss", fixed_loss)
    monkeypatch.setattr(loop, "train", record)
    adapted(ratio=3.0, eta_epochs=eta_epochs)
    assert totals == pytest.approx(expected)
    assert calls[::2] == [("new", 2)] * 6
    assert all(sorted(calls[i : i + 3 : 2]) == [("fusing", 2), ("old", 2)] for i in (1, 5, 9))


@pytest.mark.parametrize("engine", ENGINES[:2])
def test_measuring_again_changes_later_epochs_only(engine):
    assert adapted(engine) == adapted(engine) != adapted(engine, remeasure_with=4)
    assert adapted(engine, epochs=1) == adapted(engine, epochs=1, remeasure_with=4)


def test_the_backbone_is_loaded_once_and_no_stage_changes_it(monkeypatch):
    network = random_network()
    first = RoutedModel(network, {}, [OLD]).lm.transformer
    monkeypatch.delattr(backbone, "GPT2LMHeadModel")  # Loading it again would now fail.

    tuned = finetune(network, {"new": TRAIN}, training(), [])
    assert not torch.equal(tuned.load()["wpe.weight"], first.wpe.weight)
    RoutedModel(replace(network, finetuned=tuned), {}, [OLD])
    adapt(
        replace(network, precision="bf16"), {}, NEW, TUNED, TRAIN, training(ENGINES[2]), [], None
    )
    assert (
        Blob(backbone.load(network.backbone).transformer.state_dict()) == network.backbone.weights
    )
