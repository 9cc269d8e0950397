"""Pre-training of the demo's tiny GPT-2."""

from collections.abc import Iterator
from functools import partial

from trainables.lifelong.batches import decay, recycled
from trainables.lifelong.batches import warm_up as ramp
from trainables.lifelong.network import Tiny
from trainables.training.config import AdamW, Engine
from trialtree import Blob, device, stage

LAYERS = 2
POSITIONS = 48
STEPS = 400
BATCH_SIZE = 32


@stage(on="group")
def warm_up(vocabulary: tuple[str, ...], corpus: Blob[list[str]]) -> Tiny:
    """Pre-train the tiny GPT-2 on `corpus`. Like a real pretrained model, all seeds share it."""
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel

    from trainables.lifelong.tokens import END, word_level
    from trainables.training import loop

    end = vocabulary.index(END)
    config = {
        "vocab_size": len(vocabulary),
        "n_positions": POSITIONS,
        "n_layer": LAYERS,
        "n_embd": 64,
        "n_head": 4,
        "n_inner": 128,
        # With the usual 0.02, a model this narrow is slow to learn to look values up.
        "initializer_range": 0.1,
        "activation_function": "gelu_pytorch_tanh",
        "bos_token_id": end,
        "eos_token_id": end,
        **dict.fromkeys(("attn_pdrop", "embd_pdrop", "resid_pdrop"), 0.0),
    }
    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config(**config)).to(device())
    encoded = word_level(vocabulary).encode_batch(corpus.load())
    texts = recycled([torch.tensor([*text.ids, end]) for text in encoded], seed=0)

    def loss(batch: list[torch.Tensor], shard: loop.Shard) -> torch.Tensor:
        rows, factor = shard.take(batch)
        ids = torch.nn.utils.rnn.pad_sequence(list(rows), True, -100).to(model.device)
        inputs = ids[:, :-1].clamp(min=0)
        logits = model(inputs, attention_mask=torch.ones_like(inputs), use_cache=False).logits
        total = torch.nn.functional.cross_entropy(
            logits.flatten(0, 1), ids[:, 1:].flatten(), reduction="sum"
        )
        return factor * total / sum(len(row) - 1 for row in batch)

    def steps() -> Iterator[loop.Step]:
        for step in range(STEPS):
            batch = [next(texts) for _ in range(BATCH_SIZE)]
            yield loop.Step(partial(loss, batch), ramp(step + 1, 20) * decay(step, 200, STEPS))

    loop.train(model, steps(), optimiser=AdamW(lr=5e-3, clip=1.0), engine=Engine(), seed=0)
    return Tiny(config, vocabulary, Blob(model.transformer.state_dict()))
