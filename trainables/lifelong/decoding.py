"""Batched decoding with a key-value cache: greedy, or top-k sampling."""

import random
from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import DynamicCache

from trainables.lifelong.model import RoutedGPT2
from trainables.loop import autocast
from trainables.seeds import derive
from trialtree import log_progress

BATCH_SIZE = 64


def generate(
    model: RoutedGPT2,
    task: str,
    prompts: Sequence[Sequence[int]],
    *,
    max_new_tokens: int,
    top_k: int = 1,
    seed: int = 0,
    batch_size: int = BATCH_SIZE,
) -> list[list[int]]:
    """Each prompt's continuation, without the end token. `top_k` 1 is greedy.

    Each row has a random stream of its own, so its text doesn't depend on its batch.
    """
    first: dict[tuple[int, ...], int] = {}
    source = [first.setdefault(tuple(p), i) if top_k == 1 else i for i, p in enumerate(prompts)]
    order = sorted(set(source), key=lambda i: (len(prompts[i]), i))
    outputs: dict[int, list[int]] = {}
    with torch.no_grad(), autocast(model.device, model.network.precision):
        for start in range(0, len(order), batch_size):
            log_progress(start / len(order))
            batch = order[start : start + batch_size]
            streams = [random.Random(derive(seed, "row", i)) for i in batch]
            texts = _decode(
                model, task, [prompts[i] for i in batch], max_new_tokens, top_k, streams
            )
            outputs.update(zip(batch, texts, strict=True))
    return [outputs[i] for i in source]


def _decode(
    model: RoutedGPT2,
    task: str,
    prompts: list[Sequence[int]],
    max_new_tokens: int,
    top_k: int,
    streams: list[random.Random],
) -> list[list[int]]:
    end, longest = model.tokeniser.end, model.network.format.max_tokens - 1
    limits = [min(max_new_tokens, longest - len(prompt)) for prompt in prompts]
    ids = model.padded(prompts, end, left=True)
    mask = model.padded([[1] * len(prompt) for prompt in prompts], 0, left=True)
    # GPT-2 would count the padding as positions.
    positions = (mask.cumsum(1) - 1).clamp(min=0)
    cache = DynamicCache()
    outputs: list[list[int]] = [[] for _ in prompts]
    active = list(range(len(prompts)))
    while True:
        hidden = model(
            task,
            ids,
            attention_mask=mask,
            position_ids=positions,
            past_key_values=cache,
            use_cache=True,
        )
        chosen = _choose(model.logits(hidden[:, -1]), top_k, [streams[row] for row in active])
        going = []
        for place, (row, token) in enumerate(zip(active, chosen.tolist(), strict=True)):
            if token != end and limits[row] > 0:
                outputs[row].append(token)
                if len(outputs[row]) < limits[row]:
                    going.append(place)
        if not going:
            return outputs
        if len(going) < len(active):
            keep = torch.tensor(going, device=model.device)
            cache.batch_select_indices(keep)
            chosen, mask, positions = chosen[keep], mask[keep], positions[keep]
            active = [active[place] for place in going]
        ids, positions = chosen[:, None], positions[:, -1:] + 1
        mask = torch.nn.functional.pad(mask, (0, 1), value=1)


def _choose(logits: Tensor, top_k: int, streams: list[random.Random]) -> Tensor:
    if top_k == 1:
        return logits.argmax(-1)
    best, tokens = logits.topk(min(top_k, logits.shape[-1]))
    draws = logits.new_tensor([[stream.random()] for stream in streams])
    places = (best.softmax(-1).cumsum(-1) < draws).sum(-1, keepdim=True)
    return tokens.gather(-1, places.clamp(max=best.shape[-1] - 1))[:, 0]
