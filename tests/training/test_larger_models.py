"""ZeRO 3, offload, gradient checkpointing and 16-bit training, against plain PyTorch.

`test_loop.py` also runs `on_two_workers`.
"""

import copy
import re
from functools import partial

import pytest
import torch
import torch.distributed as dist
from torch import nn
from transformers import LlamaConfig, LlamaForCausalLM

from tests.harness import ROOT, inline
from trainables.loop import Shard, Step, train, unsharded
from trainables.settings import AdamW, Engine
from trainables.training import loss_scale
from trialtree.store.store import Store

pytestmark = pytest.mark.slow

# With an eps this large, Adam doesn't hide a gradient of the wrong size.
OPTIMISER = AdamW(lr=0.05, eps=0.1, weight_decay=0.1, clip=0.5)
# ZeRO 3 leaves small parameters whole, which is all of a tiny model's.
SHARD_ALL = {"zero_optimization": {"stage3_param_persistence_threshold": 0}}
ZERO_3 = {"zero_stage": 3, "deepspeed": SHARD_ALL}
ENGINES = [
    Engine(**ZERO_3),
    Engine(**ZERO_3, offload=True, gradient_accumulation=2, gradient_checkpointing=True),
    Engine(zero_stage=1, offload=True),
    Engine(zero_stage=2, offload=True, gradient_accumulation=2),
    Engine(zero_stage=2, gradient_checkpointing=True),
]
HALF = [
    Engine(precision="fp16"),
    Engine(precision="fp16", zero_stage=2, offload=True, gradient_accumulation=2),
    Engine(precision="fp16", **ZERO_3),
]


def problem(size=1.0):
    """Return a Llama with tied embeddings and a frozen layer, and steps of three rows."""
    torch.manual_seed(0)
    shape = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=21, num_hidden_layers=2, tie_word_embeddings=True, **shape)
    model = LlamaForCausalLM(config)
    model.model.layers[0].mlp.requires_grad_(False)

    def loss(batch, shard):
        rows, factor = shard.take(batch)
        logits = model(rows[:, :-1], use_cache=False).logits.flatten(0, 1).float()
        total = nn.functional.cross_entropy(logits, rows[:, 1:].flatten(), reduction="sum")
        return total * factor * size / len(batch)

    batches = torch.randint(21, (3, 3, 6))
    return model, [Step(partial(loss, batch), 1 / (1 + i)) for i, batch in enumerate(batches)]


def with_pytorch(size=1.0, settings=OPTIMISER):
    model, steps = problem(size)
    trained = [p for p in model.parameters() if p.requires_grad]
    groups = [
        {"params": [p for p in trained if p.ndim == 2], "weight_decay": settings.weight_decay},
        {"params": [p for p in trained if p.ndim == 1], "weight_decay": 0.0},
    ]
    optimiser = torch.optim.AdamW(groups, eps=settings.eps)
    for step in steps:
        optimiser.zero_grad()
        step.loss(Shard()).backward()
        if settings.clip:
            assert nn.utils.clip_grad_norm_(trained, settings.clip) > settings.clip
        for group in optimiser.param_groups:
            group["lr"] = settings.lr * step.rate
        optimiser.step()
    return model


def error(model, exact):
    """Return the error of a model's update, relative to the size of the exact update."""
    start, ours, exact = (
        nn.utils.parameters_to_vector(m.parameters()) for m in (problem()[0], model, exact)
    )
    return (ours - exact).norm() / (exact - start).norm()


def compare(engine):
    model, steps = problem()
    sizes, copies = [], []

    def evaluating():
        for step in steps:
            yield step
            sizes.append(model.lm_head.weight.numel())
            with unsharded(model), torch.no_grad():
                # The workers decode different lengths, which a sharded model can't.
                model.generate(torch.tensor([[3]]), max_new_tokens=1 + dist.get_rank())
                copies.append(copy.deepcopy(model.state_dict()))

    train(model, evaluating(), optimiser=OPTIMISER, engine=engine, seed=0)
    assert set(sizes) == {0 if engine.zero_stage == 3 else 21 * 16}
    torch.testing.assert_close(copies[-1], model.state_dict(), rtol=0, atol=0)
    if engine.precision == "fp16":
        assert 1e-5 < error(model, with_pytorch()) < 0.01
    else:
        torch.testing.assert_close(model.state_dict(), with_pytorch().state_dict())


def on_two_workers():
    for engine in ENGINES + HALF:
        compare(engine)


@pytest.mark.parametrize("engine", ENGINES + HALF)
def test_one_worker_equals_plain_pytorch(engine):
    compare(engine)


def test_after_zero_3_the_model_is_an_ordinary_one_and_trains_again():
    def twice(engine):
        model, steps = problem()
        for _ in range(2):
            train(model, steps, optimiser=OPTIMISER, engine=engine, seed=0)
        return copy.deepcopy(model)

    torch.testing.assert_close(twice(Engine(**ZERO_3)).state_dict(), twice(Engine()).state_dict())


@pytest.mark.parametrize(("recompute", "passes"), [(False, 3), (True, 6)])
def test_gradient_checkpointing_runs_each_layer_again(recompute, passes):
    model, steps = problem()
    model.model.embed_tokens.requires_grad_(False)
    attention, calls = model.model.layers[0].self_attn, []
    attention.register_forward_pre_hook(lambda *_: calls.append(1))
    before, optimiser = attention.v_proj.weight.clone(), AdamW(lr=0.01)
    train(
        model, steps, optimiser=optimiser, engine=Engine(gradient_checkpointing=recompute), seed=0
    )
    assert len(calls) == passes and not model.is_gradient_checkpointing
    assert (attention.v_proj.weight != before).all()


def test_gradient_checkpointing_is_refused_for_a_model_that_lacks_it():
    engine = Engine(gradient_checkpointing=True)
    with pytest.raises(ValueError, match="not a Linear"):
        train(nn.Linear(1, 1), [], optimiser=OPTIMISER, engine=engine, seed=0)


@pytest.mark.parametrize("engine", [{}, {"precision": "bf16"}, {"precision": "bf16", **ZERO_3}])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_model_loaded_in_16_bits_loses_no_update(dtype, engine):
    model, steps = problem()
    before = copy.deepcopy(model.to(dtype).state_dict())
    train(model, steps, optimiser=AdamW(lr=1e-6), engine=Engine(**engine), seed=0)
    moved = [(p != before[n]).flatten() for n, p in model.named_parameters() if p.requires_grad]
    assert torch.cat(moved).float().mean() > 0.999


@pytest.mark.parametrize("zero", [{}, ZERO_3])
def test_frozen_weights_stay_in_bf16_beside_trained_ones_in_fp32(zero):
    model, steps = problem()
    frozen = model.model.layers[0].mlp.bfloat16()
    train(model, steps, optimiser=OPTIMISER, engine=Engine(precision="bf16", **zero), seed=0)
    assert {p.dtype for p in frozen.parameters()} == {torch.bfloat16}
    assert error(model, with_pytorch()) < 0.1


def test_fp16_keeps_gradients_that_would_vanish_without_scaling(monkeypatch):
    settings = AdamW(lr=0.05, eps=1e-8)

    def trained():
        model, steps = problem(size=1e-7)
        train(model, steps, optimiser=settings, engine=Engine(precision="fp16"), seed=0)
        return error(model, with_pytorch(1e-7, settings))

    assert trained() < 0.01
    monkeypatch.setattr(loss_scale, "INITIAL", 1.0)
    assert trained() > 0.5


def test_fp16_repeats_an_update_that_overflows_and_then_tries_a_larger_scale(monkeypatch):
    monkeypatch.setattr(loss_scale, "GROW_EVERY", 1)
    model, steps = problem()
    calls = []

    def counted(number, shard):
        calls.append(number)
        return steps[number].loss(shard)

    repeated = [Step(partial(counted, number), step.rate) for number, step in enumerate(steps)]
    train(model, repeated, optimiser=OPTIMISER, engine=Engine(precision="fp16"), seed=0)
    assert calls.count(0) > 1 and len(calls) - calls.count(0) > 2
    assert error(model, with_pytorch()) < 0.01


def test_fp16_stops_if_no_scale_gives_finite_gradients():
    model, steps = problem(size=float("nan"))
    with pytest.raises(FloatingPointError, match="not finite in fp16"):
        train(model, steps, optimiser=OPTIMISER, engine=Engine(precision="fp16"), seed=0)


def test_the_example_of_the_docs_trains_under_its_sweep_files_engine(tmp_path):
    from transformers import ByT5Tokenizer

    model, _ = problem()
    model.resize_token_embeddings(384, mean_resizing=False)
    model.save_pretrained(tmp_path / "model")
    ByT5Tokenizer().save_pretrained(tmp_path / "model")
    text = (ROOT / "docs/training.md").read_text()
    for name in ("tune.py", "tune.yaml"):
        (tmp_path / name).write_text(re.search(rf"# {name}\n(.*?)```", text, re.S)[1])
    settings = ("resources.workers=1", f"config.model={tmp_path / 'model'}")
    [record] = inline(tmp_path / "tune.yaml", tmp_path, *settings).records.values()
    assert (record.error, [point.name for point in record.points]) == (None, ["tune/loss"])
    store = Store(tmp_path / "store")
    [weights] = store.stage(record.stages[0].key).blobs
    assert (store.blob(weights).load()["model.norm.weight"] != 1).all()
