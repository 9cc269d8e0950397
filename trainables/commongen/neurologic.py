"""NeuroLogic decoding (Lu et al. 2021): a beam search for sentences that use every concept."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, NamedTuple

import torch
from torch import Tensor

from trainables.commongen.settings import NeuroLogic

Tokens = tuple[int, ...]
Clause = frozenset[Tokens]
"""The ways to write one concept. A sentence meets the clause if it contains any of them."""


@dataclass(frozen=True)
class Hypothesis:
    """The start of a sentence, or a whole one."""

    tokens: Tokens
    log_probability: float
    unmet: frozenset[Clause]
    parent: int
    """The model's row for the hypothesis that this one continues."""

    def extended(self, token: int, log_probability: float, row: int) -> "Hypothesis":
        """Return this hypothesis, which is the model's `row`, followed by `token`."""
        tokens = (*self.tokens, token)
        unmet = (c for c in self.unmet if not any(tokens[-len(form) :] == form for form in c))
        return Hypothesis(tokens, log_probability, frozenset(unmet), row)

    def is_advanced_by(self, token: int) -> bool:
        """Return whether `token` starts or continues a form of an unmet clause."""
        tokens = (*self.tokens, token)
        return any(
            tokens[-length:] == form[:length]
            for clause in self.unmet
            for form in clause
            for length in range(1, len(form) + 1)
        )


class Option(NamedTuple):
    """A token that may follow a hypothesis."""

    log_probability: float
    """That of the hypothesis with the token."""
    row: int
    token: int
    rank: int
    """The number of likelier tokens after the same hypothesis."""


def step(
    beam: dict[int, Hypothesis],
    options: Sequence[Option],
    ends: Collection[int],
    settings: NeuroLogic,
) -> tuple[list[Hypothesis], list[Hypothesis]]:
    """Return the next beam, and the sentences that end now. `options` has the likeliest first.

    Without clauses, this is a step of plain beam search.
    """

    def take(option: Option) -> Hypothesis:
        return beam[option.row].extended(option.token, option.log_probability, option.row)

    likely = options[: settings.prune]
    complete = [option for option in options if not beam[option.row].unmet]
    # A sentence that lacks a concept ends only if the model likes nothing better.
    endings = complete[: settings.beams] + [o for o in likely if beam[o.row].unmet and not o.rank]
    candidates = [
        take(option)
        for option in likely
        if option.token not in ends
        and (option.rank <= settings.beams or beam[option.row].is_advanced_by(option.token))
    ]
    ended = [take(option) for option in endings if option.token in ends]
    return list(in_turns(candidates, settings.tolerance))[: settings.beams], ended


def in_turns(candidates: Sequence[Hypothesis], tolerance: int) -> Iterator[Hypothesis]:
    """Group the candidates by the clauses that they meet, and yield each group's best in turn.

    Those that meet over `tolerance` clauses fewer than the best one are dropped.
    """
    fewest = min((len(candidate.unmet) for candidate in candidates), default=0)
    groups: dict[frozenset[Clause], list[Hypothesis]] = {}
    for candidate in candidates:
        if len(candidate.unmet) <= fewest + tolerance:
            groups.setdefault(candidate.unmet, []).append(candidate)
    for turn in zip_longest(*groups.values()):
        yield from sorted(filter(None, turn), key=lambda h: -h.log_probability)


def merit(sentence: Hypothesis, length_penalty: float) -> tuple[int, float]:
    """Rank a sentence by the clauses that it meets, and then as beam search does."""
    return -len(sentence.unmet), sentence.log_probability / len(sentence.tokens) ** length_penalty


def can_beat(start: Hypothesis, best: Hypothesis, settings: NeuroLogic) -> bool:
    """Return whether any sentence that begins with `start` could have more merit than `best`."""
    lengths = len(start.tokens), settings.max_tokens
    bound = max(start.log_probability / length**settings.length_penalty for length in lengths)
    return (0, bound) > merit(best, settings.length_penalty)


def search(
    model: Any,
    ids: Tensor,
    *,
    clauses: Sequence[Collection[Clause]],
    ends: Collection[int],
    settings: NeuroLogic,
    logits_processor: Any,
    stopping_criteria: Any,
    generation_config: Any,
    **inputs: Any,
) -> list[Tokens]:
    """Return the new tokens of the best sentence for each row of `ids`, given its `clauses`.

    This is a `custom_generate` function for transformers, whose `logits_processor` must force one
    of the `ends` at `settings.max_tokens`.
    """
    beams = [{i: Hypothesis((), 0.0, frozenset(own), i)} for i, own in enumerate(clauses)]
    best: dict[int, Hypothesis] = {}
    inputs["cache_position"] = torch.arange(ids.shape[1], device=ids.device)
    while len(ids):
        logits = model(**model.prepare_inputs_for_generation(ids, **inputs)).logits[:, -1]
        scores = logits_processor(ids, logits.log_softmax(-1))
        values, tokens = (t.tolist() for t in scores.topk(min(settings.prune, scores.shape[1])))
        kept: list[Hypothesis] = []
        for index, beam in enumerate(beams):
            options = [
                Option(start.log_probability + value, row, token, rank)
                for row, start in beam.items()
                for rank, (value, token) in enumerate(zip(values[row], tokens[row], strict=True))
                if value > -math.inf
            ]
            live, ended = step(beam, sorted(options, reverse=True), ends, settings)
            if sentences := [*filter(None, [best.get(index)]), *ended]:
                best[index] = max(sentences, key=lambda h: merit(h, settings.length_penalty))
                if not any(can_beat(start, best[index], settings) for start in live):
                    live = []
            beams[index] = dict(enumerate(live, len(kept)))
            kept += live
        ids = _follow(kept, ids, inputs)
    return [best[index].tokens for index in range(len(clauses))]


def _follow(kept: Sequence[Hypothesis], ids: Tensor, inputs: dict[str, Any]) -> Tensor:
    """Return the ids of the `kept` hypotheses, and give `inputs` a row for each of them."""
    rows = ids.new_tensor([hypothesis.parent for hypothesis in kept])
    last = ids.new_tensor([hypothesis.tokens[-1] for hypothesis in kept])[:, None]
    inputs["past_key_values"].reorder_cache(rows)
    inputs["cache_position"] = inputs["cache_position"][-1:] + 1
    mask = inputs["attention_mask"][rows]
    if encoded := inputs.get("encoder_outputs"):
        encoded.last_hidden_state = encoded.last_hidden_state[rows]
    else:
        mask = torch.cat([mask, torch.ones_like(last)], 1)
    inputs["attention_mask"] = mask
    return torch.cat([ids[rows], last], 1)
