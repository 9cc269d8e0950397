from dataclasses import replace

import pytest
import torch
from transformers import get_linear_schedule_with_warmup

from trainables.common import pretrained
from trainables.commongen import fitting, synthetic
from trainables.commongen.backbone import Tiny
from trainables.commongen.masking import Corruption
from trainables.commongen.settings import Decoding, Training
from trainables.commongen.stages.pretrain import pretrain
from trainables.commongen.writer import Writer
from trainables.training.config import AdamW, Engine
from trialtree import Blob

SOURCES = ["boy ball", "park dog girl throw hat", "kick"]
TARGETS = ["A boy kicks a ball in the park.", "The girl throws.", "A man will kick a box."]
BART = Tiny("bart", synthetic.vocabulary())


def untrained(family):
    torch.manual_seed(0)
    return Writer(replace(BART, family=family))


@pytest.mark.parametrize("family", ["bart", "t5", "gpt2"])
def test_a_padded_batch_has_the_loss_that_transformers_gives_row_by_row(family):
    writer = untrained(family)
    pairs = list(
        zip(writer.encode_sources(SOURCES, 48), writer.encode_targets(TARGETS, 48), strict=True)
    )
    expected = 0.0
    for source, target in pairs:
        ids, labels = source, target
        if family == "gpt2":
            ids, labels = source + target, [-100] * len(source) + target
        loss = writer.model(input_ids=torch.tensor([ids]), labels=torch.tensor([labels])).loss
        expected += loss.item() * len(target)
    assert writer.summed_loss(pairs).item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["bart", "t5", "gpt2"])
def test_each_family_learns_and_decodes_alike_batched_or_singly(family):
    writer = untrained(family)
    training = Training(optimiser=AdamW(lr=3e-3), epochs=100)
    fitting.fit(writer, lambda rng: SOURCES, TARGETS, training, Engine(), seed=0)
    sources = writer.encode_sources(SOURCES, 48)
    for size in (1, 3):
        assert writer.write(sources, Decoding(max_tokens=16, batch_size=size), "fp32") == TARGETS


@pytest.mark.parametrize("family", ["bart", "t5", "gpt2"])
def test_truncated_sentences_keep_their_end_token(family):
    writer = untrained(family)
    [target] = writer.encode_targets(TARGETS[:1], 4)
    assert (len(target), target[-1]) == (4, writer.eos)
    assert len(writer.encode_sources(SOURCES[1:2], 4)[0]) == 4


def test_a_checkpoints_generation_settings_are_ignored(save_model):
    plain = untrained("bart")
    sources, decoding = plain.encode_sources(SOURCES, 48), Decoding(max_tokens=8)
    expected = plain.write(sources, decoding, "fp32")
    banned = plain.tokenizer(" ".join(expected), add_special_tokens=False)["input_ids"]
    folder = save_model("bart", suppress_tokens=banned, min_length=56)
    assert banned
    assert Writer(pretrained.resolve(str(folder))).write(sources, decoding, "fp32") == expected


def test_the_schedule_is_transformers_linear_one():
    optimiser = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1)
    [expected] = get_linear_schedule_with_warmup(optimiser, 4, 10).lr_lambdas
    assert [fitting.rate(step, 4, 10) for step in range(10)] == list(map(expected, range(10)))
    assert fitting.rate(9, 0, 10) == 1


def test_accumulation_changes_no_weight():
    training = Training(optimiser=AdamW(lr=1e-2, eps=1e-3), epochs=2)
    whole, pieces = untrained("bart"), untrained("bart")
    for writer, engine in ((whole, Engine()), (pieces, Engine(gradient_accumulation=4))):
        fitting.fit(writer, lambda rng: SOURCES, TARGETS, training, engine, seed=0)
    torch.testing.assert_close(whole.weights(), pieces.weights())


def test_stage_one_redraws_its_corruption_each_epoch(monkeypatch):
    epochs, encode = [], Writer.encode_sources

    def recording(self, texts, limit):
        epochs.append(tuple(texts))
        return encode(self, texts, limit)

    monkeypatch.setattr(Writer, "encode_sources", recording)
    training = Training(optimiser=AdamW(lr=1e-3), epochs=3)
    pretrain(BART, None, Blob(TARGETS), Corruption(0.5), training, Engine(), seed=1)
    assert len(set(epochs)) == 3
    assert "." in " ".join(epochs[0] + epochs[1] + epochs[2]).split()
