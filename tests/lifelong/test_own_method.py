"""A user's own method and its extra loss term, and O-LoRA, which is written as one."""

import sys
from functools import partial

import numpy as np
import pytest
import torch
import yaml

from tests.harness import ROOT, inline
from tests.lifelong.families import backbone
from tests.lifelong.test_baselines import first_loss
from tests.lifelong.tiny import random_modules, random_network, rows
from trainables.lifelong import Learner, Task, fused, o_lora, summed
from trainables.lifelong.config import Lifelong
from trainables.lifelong.extra_loss import ExtraLoss
from trainables.lifelong.methods import METHODS
from trainables.lifelong.model import RoutedModel
from trainables.lifelong.network import LoRA
from trainables.lifelong.stages.sizes import Sizes
from trainables.lifelong.trial import LifelongTrial, run
from trialtree import Blob, InputError, Setup
from trialtree.core.validation import checked
from trialtree.sweep_file import schema

O_LORA = "trainables.lifelong.o_lora:learn"
LORA = LoRA(rank=2, dropout=0)
PAIRS = [(f"{task}@0", f"{task}@1") for task in "abc"]
NAMES = [name for pair in PAIRS for name in pair]
TASKS = tuple(Task(name, "em", 4, Blob(rows(4)), {}) for name in "abc")


def learner(family="llama", **settings):
    config = Lifelong(**{"module": "lora", "epochs": 1, "batch_size": 2, "lr": 0.01} | settings)
    return Learner(
        config, random_network(backbone=backbone(family), lora=LORA), Sizes(1, 1), TASKS
    )


def by_hand(modules, orthogonality, norm):
    """Compute O-LoRA's penalty for task c from the stored matrices, one entry at a time."""
    total = 0.0
    for layer in range(2):
        new = {k: v.double().numpy() for k, v in modules[f"c@{layer}"].load().items()}
        total += norm * sum(np.sqrt((matrix**2).sum()) for matrix in new.values())
        for old in "ab":
            for key, matrix in modules[f"{old}@{layer}"].load().items():
                if "lora_A" in key:
                    dots = [u @ v for u in matrix.double().numpy() for v in new[key]]
                    total += orthogonality * sum(map(abs, dots))
    return total


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_o_lora_adds_its_penalty_to_the_loss_once_over_all_shards(monkeypatch, family):
    modules = random_modules(*NAMES, backbone=backbone(family), lora=LORA)

    def loss(**options):
        third = learner(family)
        third.modules, third.selected = dict(modules), dict(zip("ab", PAIRS, strict=False))
        return first_loss(monkeypatch, partial(o_lora.learn, **options), third, TASKS[2])

    added = loss(orthogonality=0.5, norm=0.3) - loss(orthogonality=0)
    assert added == pytest.approx(by_hand(modules, 0.5, 0.3), rel=1e-5)


def test_summed_pairs_equal_their_products_merged_into_the_weights():
    network = random_network(backbone=backbone("llama"), lora=LORA)
    modules = random_modules(*NAMES, backbone=network.backbone, lora=LORA)
    ours = RoutedModel(network, modules, [summed("c", PAIRS)])
    merged = RoutedModel(network, {}, [network.bare("c")])
    for name, weights in modules.items():
        matrices, block = weights.load(), merged.lm.model.layers[int(name[-1])]
        for site in ("q_proj", "v_proj"):
            a, b = (matrices[f"self_attn/{site}.lora_{letter}.weight"] for letter in "AB")
            getattr(block.self_attn, site).weight += 16 * b @ a
    ids = torch.tensor([[5, 9, 2, 30]])
    assert not ours.coefficients
    torch.testing.assert_close(ours("c", ids), merged("c", ids), rtol=1e-3, atol=1e-3)


@pytest.mark.slow
def test_o_lora_freezes_old_pairs_answers_with_all_and_becomes_orthogonal():
    def overlap(orthogonality):
        own = learner(epochs=10, lr=0.02)
        for task in TASKS:
            before = dict(own.modules)
            o_lora.learn(own, task, orthogonality)
            assert before.items() < own.modules.items()
        assert own.routes == {name: summed(name, PAIRS) for name in "abc"}
        assert own.parameters() == {"backbone": 1, "added": 6, "trained": 2}
        return by_hand(own.modules, 1, 0)

    assert overlap(5.0) < overlap(0.0) / 3


def constant(model, task, value):
    return lambda batch: torch.tensor(value * len(batch))


def test_an_extra_loss_reaches_whole_model_training_and_sees_the_whole_batch(monkeypatch):
    plain, extra = (
        first_loss(monkeypatch, partial(learner().finetune, extra_loss=term), TASKS[0])
        for term in (None, partial(constant, value=1.5))
    )
    assert extra - plain == pytest.approx(3.0)


def test_misuse_of_the_interface_is_explained():
    own = learner().new_modules(TASKS[0])
    for arguments, message in [
        ({"extra_loss": lambda model, task: None}, "at the top level of a module"),
        ({"extra_loss": partial(constant, 1)}, "by keyword"),
        ({"route": fused("b", [own])}, "a route of its own name"),
        ({"also_tuned": ["b@0"]}, "b@0 can't be tuned"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            learner().adapt(TASKS[0], own, **arguments)
    with pytest.raises(TypeError, match="not a function of the batch"):
        ExtraLoss.of(max).start(1, 2)
    with pytest.raises(TypeError, match="not a scalar tensor"):
        ExtraLoss.of(partial(constant, value=[1.0])).start(None, "a")([0, 0], 1)
    with pytest.raises(InputError, match="Set `module: lora`"):
        o_lora.learn(learner(module="houlsby"), TASKS[0])
    for settings, message in [
        ({"method": O_LORA, "options": {"lambda1": 1}}, "unexpected keyword argument 'lambda1'"),
        ({"method": "olora"}, "Give module:function, or one of: dmea"),
    ]:
        with pytest.raises(InputError, match=message):
            checked(Lifelong, settings, "file")


@pytest.mark.parametrize("method", [*METHODS, O_LORA])
def test_every_method_runs_on_an_untied_llama_with_lora(tmp_path, method):
    tasks = {}
    for name in ("food", "area"):
        lines = "".join(
            f"{'name ' * (i % 4)}{'size ' * (i // 4)}{name},{name}\n" for i in range(12)
        )
        (path := tmp_path / f"{name}.csv").write_text("x,y\n" + lines)
        tasks[name] = {
            "train": str(path),
            "input": "x",
            "target": "y",
            "instruction": "?",
            "metric": "em",
        }
    config = LifelongTrial(
        method=method,
        model=backbone("llama-untied").name,
        module="lora",
        lora={"targets": ["q_proj", "v_proj", "down_proj"]},
        tasks=tasks,
        order=list(tasks),
        data={"max_tokens": 16},
        epochs=15,
        lr=0.01,
        whole_lr=0.02,
        ewc_lambda=1,
        expansion_epochs=1,
        batch_size=10,
    )
    metrics = run(config, 1, config.prepare(Setup(tmp_path)).inputs)
    if method in ("untrained", "copy_input"):
        assert metrics["parameters/trained"] == metrics["test/bwt"] == 0
    else:
        assert metrics["steps/score/1"] == metrics["test/area"] == 100


def test_the_method_of_the_docs_runs_and_editing_its_term_reruns_only_what_uses_it(
    warm_home, tmp_path
):
    page = (ROOT / "docs/dmea.md").read_text()
    code = "# anchored.py\n" + page.partition("# anchored.py\n")[2].partition("```")[0]
    (tmp_path / "anchored.py").write_text(code)
    shipped = schema.load("dmea_methods", "demo").spec
    short = {
        "order": ["res", "hotel"],
        "epochs": 1,
        "data": {"train_rows": 16, "eval_rows": 2, "max_tokens": 32},
    }
    sweep = {
        "trainable": "trainables.lifelong:run",
        "config": shipped.config | short | {"fkt": True},
        "variants": {"mine": {"method": "anchored:learn", "options": {"strength": 2.0}}},
    }
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump(sweep))
    home = warm_home()

    def trainings():
        sys.modules.pop("anchored", None)
        ran = inline(tmp_path / "mine.yaml", home)
        [(name, record)] = ran.records.items()
        assert record.error is None
        return [label for label in ran.executed(name) if label.endswith("adapt")]

    assert trainings() == ["1-res/adapt", "2-hotel/adapt", "2-hotel/alone/adapt"]
    (tmp_path / "anchored.py").write_text(code.replace(".square()", ".abs()"))
    assert trainings() == ["2-hotel/adapt"]
