"""Each fast path computes the same values as its textbook form, on the CPU."""

import pytest
import torch
from transformers import NoRepeatNGramLogitsProcessor

from tests.lifelong.tiny import random_modules, random_network, routed, rows
from trainables.commongen import bart, synthetic
from trainables.commongen.backbone import Tiny
from trainables.commongen.repeats import NoRepeats
from trainables.commongen.writer import Writer
from trainables.lifelong.decoding import generate
from trainables.lifelong.gpt2 import packed
from trainables.lifelong.gpt2.losses import folded_loss
from trainables.lifelong.gpt2.readers import GraphReader, TiledReader
from trainables.lifelong.losses import train_loss
from trainables.lifelong.model import RoutedModel
from trainables.lifelong.modules import fuse, fuse_at_once
from trainables.lifelong.network import Format, LoRA, Route
from trainables.lifelong.readers import Reader
from trainables.lifelong.tokens import Sample
from trainables.training import cuda_graphs, fused_loss
from trainables.training.dropout import dropout
from trainables.training.loop import Shard, autocast


class Unrecorded:
    """A replacement for `LossGraphs` that notes the padded shapes and calls the loss directly."""

    def loss(self, name, function, inputs):
        self.shapes = [tensor.shape for tensor in inputs]
        return function(*inputs)


def assert_same_loss(ours, expected, model):
    trained = [p for p in model.parameters() if p.requires_grad]
    torch.testing.assert_close(ours, expected)
    found, wanted = (torch.autograd.grad(loss, trained) for loss in (ours, expected))
    torch.testing.assert_close(found, wanted, rtol=1e-4, atol=1e-5)


def test_buckets_are_few_and_waste_little():
    assert all(
        size <= cuda_graphs.bucket(size) <= max(size + 7, 1.25 * size) for size in range(1, 9999)
    )
    assert len({cuda_graphs.bucket(size) for size in range(1, 1025)}) == 24


@pytest.mark.parametrize("chunk", [3, fused_loss.CHUNK])
@pytest.mark.parametrize("frozen", [False, True])
def test_the_loss_in_chunks_equals_cross_entropy(monkeypatch, chunk, frozen):
    monkeypatch.setattr(fused_loss, "CHUNK", chunk)
    monkeypatch.setattr(fused_loss, "TILE", chunk)
    torch.manual_seed(0)
    model = torch.nn.ParameterList([torch.randn(10, 6), torch.randn(13, 6)])
    hidden, matrix = model
    matrix.requires_grad_(not frozen)
    labels, weights, bias = torch.randint(13, (10,)), torch.rand(10), torch.randn(13)
    nll = torch.nn.functional.cross_entropy(hidden @ matrix.T + bias, labels, reduction="none")
    ours = fused_loss.weighted_nll(hidden, matrix, labels, weights, bias)
    assert_same_loss(3 * ours, 3 * (nll * weights).sum(), model)


@pytest.mark.parametrize("words", [1, fused_loss.TILE, 2 * fused_loss.TILE + 5])
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_logits_in_tiles_equal_one_product(words, precision):
    torch.manual_seed(0)
    hidden, matrix = torch.randn(3, 4, 8)[:, -1], torch.randn(words, 8)
    with autocast("cpu", precision):
        ours = fused_loss.product(hidden, matrix)
    torch.testing.assert_close(ours, hidden @ matrix.T)


@pytest.mark.parametrize("count", [1, 2, 5])
def test_modules_side_by_side_equal_a_loop_over_them(count):
    names = [f"m{index}" for index in range(count)]
    route = Route("t", ({name: index / 3 for index, name in enumerate(names)}, {}))
    model = RoutedModel(random_network(), random_modules(*names), [route])
    adapters, coefficients = [model.pool[n]["mlp"] for n in names], model.coefficients.get("t@0")
    model.unfreeze("t", [])
    for adapter in adapters:
        adapter.requires_grad_(True)
    hidden, probe = torch.randn(2, 3, 7, 16)
    outputs = [adapter(hidden, hidden) for adapter in adapters]
    expected = fuse(outputs, coefficients) if count > 1 else outputs[0]
    ours = fuse_at_once(hidden, adapters, coefficients)
    torch.testing.assert_close(ours, expected)
    assert_same_loss((ours * probe).mean(), (expected * probe).mean(), model)


@pytest.mark.parametrize("single_pass", [False, True])
@pytest.mark.parametrize("mu", [0.0, 0.25])
@pytest.mark.parametrize("piece", [(0, 1), (1, 2), (6, 7)])
@pytest.mark.parametrize("lora", [None, LoRA(rank=2, alpha=2, targets=("c_attn", "c_proj"))])
def test_folded_weights_equal_eq_7_when_padded_bucketed_or_packed(single_pass, mu, piece, lora):
    model = routed(format=Format(40, None, single_pass), lora=lora)
    model.unfreeze("new", ["new@0", "old@1"])
    batch, padding = [model.tokeniser.sample(row) for row in rows(5)], Unrecorded()
    for shard in (Shard(*piece), Shard(*piece, padding), Shard(*piece, pack=True)):
        ours = folded_loss(model, "new", batch, mu, shard)
        assert_same_loss(ours, train_loss(model, "new", batch, mu, Shard(*piece)), model)
    assert all(shape[-1] % 8 == 0 for shape in padding.shapes)


@pytest.mark.parametrize("whole", [False, True])
def test_a_graph_finds_the_gradients_on_aliases_of_tied_or_mixed_weights(monkeypatch, whole):
    """Run `LossGraphs` without its recording, which alone needs a GPU."""
    monkeypatch.setattr(cuda_graphs, "record", lambda function, pool: function)
    monkeypatch.setattr(torch.cuda, "graph_pool_handle", lambda: None)
    network = random_network()
    model = RoutedModel(network, {}, [network.bare("new")], whole=True) if whole else routed()
    model.unfreeze("new", [] if whole else ["new@0", "old@1"])
    batch = [model.tokeniser.sample(row) for row in rows(5)]
    ours = folded_loss(model, "new", batch, 0.25, Shard(graphs=cuda_graphs.LossGraphs(model)))
    assert_same_loss(ours, train_loss(model, "new", batch, 0.25, Shard()), model)


def test_our_pass_through_bart_equals_transformers_when_padded_bucketed_or_packed():
    torch.manual_seed(0)
    writer, padding = Writer(Tiny("bart", synthetic.vocabulary())), Unrecorded()
    writer.model.final_logits_bias.normal_()
    with torch.no_grad():  # All layer norms start equal, which would hide swapping two.
        for parameter in writer.model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    pairs = [([0, 9, 8, 7, 2], [0, 11, 2]), ([0, 12, 2], [0, 13, 14, 15, 16, 2])]
    for given, pack in ((None, False), (padding, False), (None, True)):
        ours = bart.summed_loss(writer.model, pairs, given, pack)
        assert_same_loss(ours, writer.summed_loss(pairs), writer.model)
    assert padding.shapes == [(2, 8)] * 4


def test_our_pass_through_bart_draws_transformers_dropout():
    writer = Writer(Tiny("bart", synthetic.vocabulary()))
    rates = {"dropout": 0.1, "attention_dropout": 0.2, "activation_dropout": 0.3}
    writer.model.config.update(rates)
    writer.model = type(writer.model)(writer.model.config).train()
    pairs = [([0, 9, 8, 7, 2], [0, 11, 2]), ([0, 12, 2], [0, 13, 14, 15, 16, 2])]
    with pytest.MonkeyPatch.context() as patch:
        # transformers draws for layer drop, even at a rate of 0.
        patch.setattr(torch, "rand", lambda _: 1.0)
        torch.manual_seed(0)
        expected = writer.summed_loss(pairs)
    torch.manual_seed(0)
    assert_same_loss(bart.summed_loss(writer.model, pairs, None, False), expected, writer.model)


@pytest.mark.parametrize("tied", [True, False])
def test_packed_bart_gives_the_optimiser_only_dense_gradients(tied):
    model = Writer(Tiny("bart", synthetic.vocabulary())).model
    if not tied:
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.detach().clone())
    bart.summed_loss(model, [([0, 9, 2], [0, 11, 2])], None, True).backward()
    assert {p.grad.layout for p in model.parameters()} == {torch.strided}


def test_packing_feeds_no_padding_to_a_matrix_product():
    model, seen = routed(), []
    for block in model.lm.transformer.h:
        block.mlp.c_fc.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].shape[1]))
    sample = model.tokeniser.sample(rows(1)[0])
    train_loss(model, "new", [sample, Sample([3], [4])], 0.0, Shard(pack=True))
    labels = len(sample.answer) + 1 + 2
    assert seen == [len(sample.prompt) + 1 + labels, labels]


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_with_four_masks_per_draw_is_unbiased_and_uncorrelated(rate):
    torch.manual_seed(0)
    ones = torch.ones(50_001, 4)
    dropped = dropout(ones, rate, True)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
    torch.testing.assert_close(dropped.mean(0), torch.ones(4), rtol=0, atol=0.02)
    torch.testing.assert_close(dropped.T.corrcoef(), torch.eye(4), rtol=0, atol=0.02)
    assert dropout(ones[:3, :3], rate, True).shape == (3, 3)
    assert torch.equal(dropout(ones, rate, False), ones)


def test_the_packed_pass_drops_out_where_transformers_does(monkeypatch):
    """Use torch's own dropout masks, and one row in which every token has a label."""
    monkeypatch.setattr(packed, "dropout", torch.nn.functional.dropout)
    model = routed(format=Format(40, None, True)).train()
    model.unfreeze("new", ["new@0", "old@1"])
    layers = [layer for layer in model.lm.modules() if isinstance(layer, torch.nn.Dropout)]
    for index, layer in enumerate(layers, 1):
        layer.p = index / 20

    def loss(shard):
        torch.manual_seed(0)
        return train_loss(model, "new", [model.tokeniser.sample(rows(1)[0])], 0.25, shard)

    assert_same_loss(loss(Shard(pack=True)), loss(Shard()), model)


def test_each_row_may_have_its_own_limit():
    model, prompts = routed(), [[5], [4, 9, 7], [5]]
    whole = generate(model, "new", prompts, max_new_tokens=6)
    assert [len(row) for row in whole] == [6, 6, 6]
    expected = [whole[0][:2], [], whole[2]]
    assert generate(model, "new", prompts, max_new_tokens=[2, 0, 6]) == expected


@pytest.mark.parametrize("size", [1, 2, 3])
def test_the_ban_on_repeats_matches_transformers(size):
    torch.manual_seed(0)
    for length in range(1, 12):
        ids, scores = torch.randint(3, (20, length)), torch.randn(20, 5)
        expected = NoRepeatNGramLogitsProcessor(size)(ids, scores)
        assert torch.equal(NoRepeats(size, longest=99)(ids, scores), expected)
    assert expected.isinf().any()
    assert torch.equal(NoRepeats(size, longest=12)(ids, scores), scores)


@torch.no_grad()
@pytest.mark.parametrize("graphed", [False, True])
@pytest.mark.parametrize("lora", [None, LoRA(rank=2, alpha=2)])
def test_the_readers_for_gpt2_equal_the_general_one(monkeypatch, graphed, lora):
    monkeypatch.setattr(cuda_graphs, "record", lambda function: (function(), function)[1])
    model, prompts = routed(lora=lora), [[5], [3] * 30, [4, 9, 7], [8, 6]]
    plain = Reader(model, "new")
    fixed = GraphReader(model, "new", 4) if graphed else TiledReader(model, "new")
    logits = plain.start(prompts)
    torch.testing.assert_close(fixed.start(prompts), logits)
    for step in range(36):
        tokens = logits.argmax(-1)
        going = {8: [0, 2, 3], 25: [1, 2]}.get(step, list(range(len(tokens))))
        logits = plain.advance(tokens, going)
        torch.testing.assert_close(fixed.advance(tokens, going), logits, rtol=1e-4, atol=1e-4)
