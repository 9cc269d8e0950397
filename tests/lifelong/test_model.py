"""The routed GPT-2, its tokeniser and its decoding."""

import adapters
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import GPT2Config, GPT2LMHeadModel, GPT2Model

from tests.lifelong.tiny import NEW, OLD, random_network, routed, rows, uncached_greedy
from trainables.lifelong import synthetic
from trainables.lifelong.decoding import generate
from trainables.lifelong.model import RoutedModel
from trainables.lifelong.network import Format, Route, module_name
from trainables.lifelong.stages import replay
from trainables.lifelong.stages.represent import represent
from trainables.lifelong.tokens import Tokeniser
from trialtree import Blob

NETWORK = random_network()


def test_a_single_route_equals_the_model_of_the_adapters_library():
    ours = routed()
    theirs = GPT2Model(GPT2Config(**NETWORK.backbone.config))
    theirs.load_state_dict(NETWORK.backbone.weights.load())
    adapters.init(theirs)
    theirs.add_adapter("old", adapters.DoubleSeqBnConfig(reduction_factor=4), set_active=True)
    for index, block in enumerate(theirs.h):
        module = ours.pool[f"old@{index}"]
        block.attention_adapters.adapters["old"].load_state_dict(module["attn"].state_dict())
        block.output_adapters.adapters["old"].load_state_dict(module["mlp"].state_dict())
    ids = torch.tensor([[5, 9, 2, 30]])
    torch.testing.assert_close(ours.states("old", ids), theirs.eval()(ids).last_hidden_state)
    assert not torch.allclose(ours("new", ids), ours("old", ids), atol=0.01)


def test_new_modules_and_tokens_depend_on_the_seed_and_their_names_alone():
    def drawn(network, routes):
        model = RoutedModel(network, {}, routes)
        module = model.trained("old", ["old@1"]).modules["old@1"]
        return module, model.lm.transformer.wte.weight[model.task_token["old"]].tolist()

    assert drawn(NETWORK, [OLD]) == drawn(NETWORK, [NEW, OLD])
    other = drawn(random_network(seed=2), [OLD])
    assert all(a != b for a, b in zip(drawn(NETWORK, [OLD]), other, strict=True))


@pytest.mark.parametrize("task", ["old", "new"])
def test_batched_cached_generation_equals_one_at_a_time_without_a_cache(task):
    model = routed()
    prompts = [[*model.tokeniser.prompt(row, 0), model.ans] for row in rows(12)]
    prompts += [prompts[0], [3] * 35]
    # Use a token that this model generates as the end token, so that rows finish unevenly.
    model.tokeniser.end = uncached_greedy(model, task, prompts[0], 12)[-1]
    expected = [uncached_greedy(model, task, prompt, 12) for prompt in prompts]
    assert len({len(tokens) for tokens in expected}) > 2
    for size in (1, 5, 64):
        assert generate(model, task, prompts, max_new_tokens=12, batch_size=size) == expected


def test_sampling_is_the_same_in_any_batch_and_follows_the_top_k():
    model = routed()
    start = [model.task_token["new"]]

    def sample(count, length, seed=0, **options):
        prompts = [start] * count
        return generate(
            model, "new", prompts, max_new_tokens=length, top_k=3, seed=seed, **options
        )

    assert sample(6, 8) == sample(6, 8, batch_size=1) != sample(6, 8, seed=1)
    best, tokens = model("new", torch.tensor([start]))[0, -1].topk(3)
    drawn = [row[0] if row else model.tokeniser.end for row in sample(2000, 1)]
    assert set(drawn) == set(tokens.tolist())
    shares = [drawn.count(token) / 2000 for token in tokens.tolist()]
    assert shares == pytest.approx(best.softmax(0).tolist(), abs=0.04)


def test_a_pseudo_sample_needs_exactly_one_ans(monkeypatch):
    ans = len(synthetic.VOCABULARY)
    written = [[1, 2, ans, 3], [1, 2], [1, ans, 2, ans], [ans]]
    monkeypatch.setattr("trainables.lifelong.decoding.generate", lambda *_, **__: written)
    pseudo = replay.imitate(NETWORK, {}, OLD, "new", 4, 20)
    assert (pseudo.kept, pseudo.samples.load()) == (2, [[[1, 2], [3]], [[], []]])
    assert pseudo.texts.load().splitlines()[:2] == ["name food __ans__ area", "name food"]


def test_each_new_task_gets_other_pseudo_samples_of_an_unchanged_old_task():
    first, again, later = (replay.imitate(NETWORK, {}, OLD, new, 4, 20).texts for new in "aab")
    assert first == again
    assert set(first.load().splitlines()).isdisjoint(later.load().splitlines())


def test_a_representation_is_the_last_token_of_the_context_whatever_the_padding():
    model, data = RoutedModel(NETWORK, {}, [OLD]), rows(3)
    states = represent(NETWORK, {}, OLD, Blob(data), 100).load()["representations"]
    contexts = [model.tokeniser.encode(row["context"]) for row in data]
    expected = torch.stack([model.states("old", torch.tensor([ids]))[0, -1] for ids in contexts])
    torch.testing.assert_close(states[states[:, 0].argsort()], expected[expected[:, 0].argsort()])


@given(st.integers(0, 30), st.integers(0, 30), st.integers(0, 30), st.none() | st.integers(1, 9))
def test_a_long_example_loses_its_context_first(context, question, answer, cut):
    tokeniser = Tokeniser(NETWORK.words, Format(20, cut, False))
    row = {"context": "name " * context, "question": "food " * question}
    prompt, kept = tokeniser.sample(row | {"answers": ["area " * answer]})
    context = min(context, cut or context)
    assert len(prompt) + len(kept) == min(context + question + answer, 17)
    if question + answer <= 17:
        assert (prompt.count(2), len(kept)) == (question, answer)


@pytest.fixture
def distilgpt2(pretrained_model):
    return pretrained_model("distilbert/distilgpt2")


@pytest.mark.slow
def test_a_pretrained_model_keeps_its_logits_and_gets_modules_as_large_as_in_the_paper(distilgpt2):
    network = random_network(backbone=distilgpt2, layers=6, reduction_factor=16)
    route = Route("t", tuple({module_name("t", layer): 1.0} for layer in range(6)))
    model = RoutedModel(network, {}, [route, Route("bare", ({},) * 6)])
    assert 2 * sum(p.numel() for p in model.pool.parameters()) == 1_789_056  # For 12 layers.
    text = "name[Café], £5 <|endoftext|> __ans__"
    ids = model.tokeniser.encode(text)
    assert max(ids) < model.tokeniser.end == 50256 and model.ans == 50257
    assert model.tokeniser.decode([*ids, model.ans]) == text
    expected = GPT2LMHeadModel.from_pretrained(distilgpt2.folder())(torch.tensor([ids])).logits
    ours = model("bare", torch.tensor([ids]))[..., :-1]
    torch.testing.assert_close(ours, expected, rtol=1e-4, atol=1e-3)
