"""Each family of models and each kind of module, against the libraries' own implementations."""

import json
from dataclasses import replace

import adapters
import peft
import pytest
import torch
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM

from tests.lifelong import tiny
from tests.lifelong.families import FAMILIES, OTHERS, backbone
from tests.lifelong.test_equations import textbook_loss
from tests.lifelong.tiny import NEW, OLD, rows, uncached_greedy
from tests.training.test_fast_paths import assert_same_loss
from trainables.lifelong import architecture, handler, loader, summed
from trainables.lifelong.backbone import load
from trainables.lifelong.decoding import generate
from trainables.lifelong.final import Final
from trainables.lifelong.losses import train_loss
from trainables.lifelong.model import RoutedModel
from trainables.lifelong.network import Format, LoRA, Replay, Training
from trainables.lifelong.stages.adapt import adapt
from trainables.lifelong.stages.finetune import Elastic, finetune
from trainables.lifelong.stages.importance import weigh
from trainables.lifelong.tokens import Sample
from trainables.lifelong.trial import LifelongTrial
from trainables.training import loop
from trainables.training.config import AdamW, Engine
from trialtree import Blob, InputError, Setup

pytestmark = pytest.mark.slow

LORA = LoRA(rank=2, alpha=3, dropout=0)
IDS = torch.tensor([[5, 9, 2, 30, 7, 7, 11], [8, 1, 40, 3, 3, 6, 4]])
TRAIN = Blob(rows(4))
TRAINING = Training(AdamW(lr=0.01, weight_decay=0.1), Engine(), epochs=1, batch_size=2, mu=0.25)
LAYOUTS = {
    "llama": ("layers", "self_attn", "mlp"),
    "qwen2": ("layers", "self_attn", "mlp"),
    "gpt_neox": ("layers", "attention", "mlp"),
    "gpt2": ("h", "attn", "mlp"),
}

each_family = pytest.mark.parametrize("family", FAMILIES)
each_model = pytest.mark.parametrize("family", FAMILIES | OTHERS)
each_module = pytest.mark.parametrize("lora", [None, LORA], ids=["houlsby", "lora"])


def routed(family, lora=None, **changes):
    return tiny.routed(backbone=backbone(family), lora=lora, **changes)


def library_model(family):
    return AutoModelForCausalLM.from_pretrained(backbone(family).folder())


def assert_same_logits(ours, task, theirs):
    expected = theirs.eval()(input_ids=IDS).logits[..., : ours.ans]
    torch.testing.assert_close(ours(task, IDS)[..., :-1], expected, rtol=1e-4, atol=1e-4)


@each_model
def test_one_lora_module_equals_peft_with_its_default_targets(family):
    ours = routed(family, LORA)
    assert not torch.allclose(
        ours("old", IDS)[..., :-1], library_model(family)(IDS).logits, atol=0.1
    )
    config = peft.LoraConfig(r=2, lora_alpha=3, fan_in_fan_out="gpt2" in family)
    if family == "phi":  # PEFT also adapts its feed-forward network.
        config.target_modules = {"q_proj", "v_proj"}
    theirs = peft.get_peft_model(library_model(family), config)
    layers = [m for m in theirs.modules() if isinstance(m, peft.tuners.lora.LoraLayer)]
    for layer, site in zip(layers, ours.sites("old"), strict=True):
        [pair] = site.values()
        layer.lora_A["default"].load_state_dict(pair.lora_A.state_dict())
        layer.lora_B["default"].load_state_dict(pair.lora_B.state_dict())
    assert_same_logits(ours, "old", theirs)


@each_model
@each_module
def test_packing_keeps_padding_out_of_the_feed_forward_network_and_changes_no_gradient(
    family, lora
):
    model, seen = routed(family, lora), []
    model.unfreeze("new", ["new@0", "old@1"])
    batch = [model.tokeniser.sample(rows(1)[0]), Sample([3], [4])]
    first = model.lm.get_submodule(next(iter(architecture.blocks(model.lm))))
    linear = [part for part in first.modules() if isinstance(part, architecture.LINEAR)]
    linear[-1].register_forward_pre_hook(lambda _, given: seen.append(given[0][..., 0].numel()))
    packed, padded = (
        train_loss(model, "new", batch, 0.25, loop.Shard(pack=p)) for p in (True, False)
    )
    assert_same_loss(packed, padded, model)
    assert (seen[0] < seen[1]) == (family != "opt")


@each_family
def test_one_houlsby_module_equals_the_adapters_library(family):
    ours, theirs, kind = routed(family), library_model(family), family.partition("-")[0]
    layers, attention, _ = LAYOUTS[kind]
    interface = None
    if kind in ("qwen2", "gpt_neox"):  # The library supports these through a plugin interface.
        neox = kind == "gpt_neox"
        projections = {f"attn_{letter}_proj": f"{letter}_proj" for letter in "qkv"}
        interface = adapters.AdapterModelInterface(
            adapter_methods=["bottleneck"],
            model_embeddings="embed_in" if neox else "embed_tokens",
            model_layers=layers,
            layer_self_attn=attention,
            layer_cross_attn=None,
            **{"attn_qkv_proj": "query_key_value"} if neox else projections,
            attn_o_proj="dense" if neox else "o_proj",
            layer_intermediate_proj="mlp.dense_h_to_4h" if neox else "mlp.up_proj",
            layer_output_proj="mlp.dense_4h_to_h" if neox else "mlp.down_proj",
        )
    adapters.init(theirs, interface=interface)
    config = adapters.DoubleSeqBnConfig(reduction_factor=4)
    theirs.add_adapter("old", config, set_active=True)
    for index, block in enumerate(getattr(theirs.base_model, layers)):
        module = ours.pool[f"old@{index}"]
        block.attention_adapters.adapters["old"].load_state_dict(module["attn"].state_dict())
        block.output_adapters.adapters["old"].load_state_dict(module["mlp"].state_dict())
    assert_same_logits(ours, "old", theirs)


@each_model
@each_module
def test_batched_cached_decoding_equals_one_at_a_time_without_a_cache(family, lora):
    model = routed(family, lora)
    prompts = [[*model.prefix("new"), *model.tokeniser.prompt(r, 0), model.ans] for r in rows(4)]
    prompts.append([3] * 36)
    expected = [uncached_greedy(model, "new", prompt, 6) for prompt in prompts]
    assert len(set(map(len, expected))) > 1
    assert generate(model, "new", prompts, max_new_tokens=6) == expected


@pytest.mark.parametrize("family", ["llama", "qwen2", "gemma2"])
@pytest.mark.parametrize("single_pass", [False, True])
def test_eq_7_equals_the_textbook_with_or_without_a_start_token(family, single_pass):
    model = routed(family, LORA, format=Format(16, None, single_pass))
    start = model.tokeniser.start
    assert len(start) == (family != "qwen2") and model.prefix("new")[: len(start)] == start
    batch = [model.tokeniser.sample(row) for row in rows(5)]
    assert max(len(start + prompt + answer) + 3 for prompt, answer in batch) == 16
    ours = train_loss(model, "new", batch, 0.25, loop.Shard(pack=True))
    torch.testing.assert_close(ours, textbook_loss(model, "new", batch, 0.25))


@each_family
@each_module
def test_adaptation_changes_only_the_tuned_modules_and_the_alphas(monkeypatch, family, lora):
    changed, names, train = set(), set(), loop.train

    def watched(model, *arguments, **options):
        before = {name: p.clone() for name, p in model.named_parameters()}
        train(model, *arguments, **options)
        names.update(before)
        changed.update(n for n, p in model.named_parameters() if not torch.equal(p, before[n]))

    monkeypatch.setattr(loop, "train", watched)
    model, replays = routed(family, lora), [Replay(OLD, Blob([([4, 5], [6])]))]
    modules, tuned = model.trained("new", model.pool).modules, frozenset({"new@0", "old@1"})
    adapt(model.network, modules, NEW, tuned, TRAIN, TRAINING, replays, {"old": 2.0})
    intended = ("pool.new@0.", "pool.old@1.", "coefficients.new@0")
    assert changed == {name for name in names if name.startswith(intended)}
    assert len(changed) >= 5


@pytest.mark.parametrize("family", [*FAMILIES, "phi"])
def test_finetuning_changes_and_restores_every_weight_with_tied_or_untied_outputs(family):
    network = tiny.random_network(backbone=backbone(family))
    routes = [network.bare("a")]
    before = RoutedModel(network, {}, routes).finetuned().load()
    pull = Elastic(weigh(network, "a", TRAIN, None), 1.0)
    weights = finetune(network, {"a": TRAIN}, TRAINING, [], pull)
    after = weights.load()
    assert [name for name in before if torch.equal(before[name], after[name])] == []
    has_head = any(name.startswith(("lm_head", "embed_out")) for name in after)
    assert has_head == (family not in ("llama", "gpt2"))
    later = RoutedModel(replace(network, finetuned=weights), {}, [network.bare("b"), *routes])
    assert later.finetuned().load().keys() == {*after, "token.b"}
    assert all(torch.equal(later.finetuned().load()[name], after[name]) for name in after)


@pytest.mark.parametrize("family", ["llama", "gpt_neox", "gpt2"])
@each_module
def test_gradient_checkpointing_recomputes_each_task_along_its_own_route(family, lora):
    def gradients(recompute):
        model = routed(family, lora).train()
        model.unfreeze("new", ["new@0", "old@1"])
        if recompute:
            model.gradient_checkpointing_enable({})
        batch, shard = [model.tokeniser.sample(row) for row in rows(3)], loop.Shard(pack=True)
        calls = []
        next(model.pool["old@0"].children()).register_forward_pre_hook(lambda *_: calls.append(1))
        sum(train_loss(model, task, batch, 0.25, shard) for task in ("new", "old")).backward()
        if recompute:  # The old task trains nothing in this layer, and so runs it only once.
            assert len(calls) == 3
        return [p.grad for p in model.parameters() if p.requires_grad]

    torch.testing.assert_close(gradients(True), gradients(False), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("family", ["llama", "gpt_neox"])
@each_module
def test_bf16_stays_near_fp32_and_keeps_modules_and_embeddings_in_fp32(family, lora):
    exact, half = routed(family, lora)("new", IDS), routed(family, lora, precision="bf16")
    with loop.autocast("cpu", "bf16"):
        assert 0 < (half("new", IDS) - exact).norm() / exact.norm() < 0.1
    kept = [half.lm.get_input_embeddings().weight, *half.pool.parameters()]
    assert {p.dtype for p in kept} == {torch.float32}


@pytest.mark.parametrize("family", [*FAMILIES, "phi"])
@each_module
def test_an_export_gives_the_same_answers_in_the_loader_and_in_the_libraries(
    tmp_path, family, lora
):
    model = routed(family, lora)
    both = summed("both", [("old@0", "old@1"), ("new@0", "old@1")])
    routes, data = {"old": OLD, "new": NEW, "both": both}, [rows(4)[0], rows(4)[3]]
    modules = model.trained("new", model.pool).modules
    final = Final(model.network, modules, routes, dict.fromkeys(routes, Blob(data)), 1)
    handler.export(final, tmp_path)
    ours, loaded = (
        RoutedModel(model.network, modules, list(routes.values())),
        loader.load(tmp_path),
    )
    contexts = [row["context"] for row in data]
    for task in routes:
        answers = handler.generate(final, contexts, task)
        assert any(answers) and [loaded.generate(task, text) for text in contexts] == answers
        assert_same_logits(ours, task, loaded.lm)
        if lora:
            plain = AutoModelForCausalLM.from_pretrained(tmp_path)
            theirs = peft.PeftModel.from_pretrained(plain, tmp_path / "peft" / task)
            assert_same_logits(ours, task, theirs)
    in_adapters = not lora and family.startswith("gpt2")
    assert [path.name for path in tmp_path.glob("adapters/*")] == ["old"] * in_adapters
    _, *for_library = (tmp_path / "README.md").read_text().split("```python\n")[1:]
    assert len(for_library) == bool(lora or in_adapters)
    for text in for_library:
        code = text.partition("```")[0].replace("from loader import Prompts", "")
        printed = []
        names = {"folder": tmp_path, "Prompts": loader.Prompts, "print": printed.append}
        exec(code.replace("'An input'", repr(contexts[0])), names)
        assert printed == handler.generate(final, contexts[:1], "old")


def prepare(tmp_path, **settings):
    (tmp_path / "a.csv").write_text(
        "x,y\n" + "".join(f"name {'food ' * i},area\n" for i in range(20))
    )
    task = {
        "train": str(tmp_path / "a.csv"),
        "input": "x",
        "target": "y",
        "instruction": "?",
        "metric": "em",
    }
    settings = {"tasks": {"a": task}, "order": ["a"], "data": {"max_tokens": 40}} | settings
    return LifelongTrial(**settings).prepare(Setup(tmp_path))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"data": {"max_tokens": 41}}, "reads at most 40"),
        (
            {"module": "lora", "lora": {"targets": ["q_proj", "c_attn"]}},
            "no linear layer named c_attn. Choose from: self_attn.q_proj, ",
        ),
    ],
)
def test_settings_that_do_not_suit_the_model_are_refused(tmp_path, settings, message):
    assert prepare(tmp_path, model=backbone("llama").name).inputs.layers == 2
    with pytest.raises(InputError, match=message):
        prepare(tmp_path, model=backbone("llama").name, **settings)


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("bert", "has an encoder"),
        ("t5", "has an encoder"),
        ("rwkv", "does not decode with a key-value cache"),
        ("unheard_of", "model type `unheard_of`"),
    ],
)
def test_a_model_of_another_kind_is_refused_before_training(tmp_path, kind, message):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": kind}))
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(InputError, match=message):
        prepare(tmp_path, model=str(tmp_path))


def test_a_model_without_its_untied_output_layer_is_refused(tmp_path):
    folder = backbone("qwen2").folder()
    AutoModel.from_config(AutoConfig.from_pretrained(folder)).save_pretrained(tmp_path)
    headless = replace(backbone("qwen2"), name=str(tmp_path))
    assert len(architecture.blocks(architecture.outline(headless))) == 2
    with pytest.raises(InputError, match=r"no weights for lm_head\.weight"):
        load(headless)
