"""bf16 with pretrained weights, whose logits are far larger than those of random ones."""

from pathlib import Path

import pytest
import torch
from safetensors import safe_open

from tests.lifelong.tiny import random_network
from trainables.commongen.config import LOWEST_16_BIT_RATE, Pretraining
from trainables.commongen.writer import Writer
from trainables.lifelong.gpt2.layers import head
from trainables.lifelong.gpt2.readers import TiledReader
from trainables.lifelong.model import RoutedModel
from trainables.training.fused_loss import weighted_nll
from trainables.training.loop import autocast

pytestmark = pytest.mark.slow

SENTENCES = [
    "The Mill is a cheap coffee shop by the river, and families with children are welcome there.",
    "A skier in a red jacket skis down the mountain while a dog runs after him through the snow.",
]


@pytest.fixture
def gpt2(pretrained_model):
    return pretrained_model("distilbert/distilgpt2")


def assert_near(logits, exact):
    """Rounding the logits to bf16 would move the likely tokens' log-probabilities by about 0.1."""
    error = (logits.float().log_softmax(-1) - exact.log_softmax(-1)).abs()
    assert (error * exact.softmax(-1)).sum(-1).mean() < 0.04


@torch.no_grad()
@pytest.mark.parametrize("whole", [False, True])
def test_lifelong_gpt2_keeps_its_probabilities_in_bf16(gpt2, whole):
    network = random_network(backbone=gpt2, layers=6, precision="bf16")
    model = RoutedModel(network, {}, [network.bare("t")], whole=whole)
    text = model.tokeniser.encode(SENTENCES[0])
    ids, prompts = torch.tensor([text]), [text[: length + 1] for length in range(len(text))]
    exact = Writer(gpt2).model(ids).logits[0]
    with autocast("cpu", "bf16"):
        logits, hidden = model("t", ids)[0], model.states("t", ids)[0]
        decoded = TiledReader(model, "t").start(prompts)
        fused = weighted_nll(hidden[:-1], head(model), ids[0, 1:], torch.ones(len(text) - 1))
    assert_near(logits[:, :-1], exact)
    assert_near(decoded[:, :-1], exact)
    plain = torch.nn.functional.cross_entropy(logits[:-1], ids[0, 1:], reduction="sum")
    assert fused.item() == pytest.approx(plain.item(), abs=1e-3)


@torch.no_grad()
def test_commongen_gpt2_keeps_its_probabilities_in_bf16(gpt2):
    writer = Writer(gpt2)
    ids = torch.tensor(writer.encode_targets(SENTENCES[1:], 48))
    with autocast("cpu", "bf16"):
        logits = writer.model(ids).logits
    assert_near(logits, writer.model(ids).logits)


def test_bf16_distorts_barts_updates_at_the_papers_rate_but_not_at_the_limit(pretrained_model):
    file = Path(pretrained_model("facebook/bart-base").folder(), "model.safetensors")
    with safe_open(file, "pt") as stored:
        weights = stored.get_tensor("encoder.layers.2.fc1.weight")

    def gain(rate, steps=5):
        """Return how far the bf16 weights move, as a multiple of the fp32 weights' update."""
        change = (weights + steps * rate).bfloat16().float() - weights.bfloat16().float()
        return change.mean().item() / (steps * rate)

    assert gain(Pretraining().optimiser.lr) > 10
    assert gain(LOWEST_16_BIT_RATE) == pytest.approx(1, abs=0.25)
