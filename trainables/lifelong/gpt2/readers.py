"""GPT-2's decoding, with a faster output layer on a CPU and with CUDA graphs on a GPU."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from trainables.lifelong.gpt2.layers import head
from trainables.lifelong.model import RoutedModel
from trainables.lifelong.readers import Reader
from trainables.training import cuda_graphs, fused_loss
from trainables.training.tensors import upload

ROOM = 64
"""The number of new tokens that one recorded graph reserves cache slots for, at most."""


class TiledReader(Reader):
    """A `Reader` that computes the logits for a part of the vocabulary at a time on a CPU."""

    def _read(self, ids: Tensor, mask: Tensor, **options: Any) -> Tensor:
        self.model.follow(self.task)
        hidden = self.model.lm.transformer(
            ids,
            attention_mask=mask,
            position_ids=self.positions,
            past_key_values=self.cache,
            use_cache=True,
            **options,
        ).last_hidden_state
        return fused_loss.product(hidden[:, -1], head(self.model))


class GraphReader(TiledReader):
    """A `Reader` that reads each token after the prompt by replaying a CUDA graph.

    A graph's shapes are fixed, so the cache has spare slots. Finished rows stay in the batch until
    the slots run out and a new graph is recorded.
    """

    def __init__(self, model: RoutedModel, task: str, max_tokens: int) -> None:
        super().__init__(model, task)
        self._room = min(max_tokens, ROOM)
        self._replay: Callable[[], Tensor] | None = None

    def start(self, prompts: Sequence[Sequence[int]]) -> Tensor:
        """Read the prompts without a graph, and move their keys and values to fixed slots."""
        logits = super().start(prompts)
        self.cache = _Slots([(layer.keys, layer.values) for layer in self.cache.layers])
        self._rows = torch.arange(len(prompts), device=self.model.device)
        self._used = self.mask.shape[1]
        return logits

    def advance(self, tokens: Tensor, unfinished: list[int]) -> Tensor:
        """Read one token per row by replaying the graph. Record one first if no slot is free."""
        if len(unfinished) < len(tokens):
            keep = upload(unfinished, self.model.device)
            tokens, self._rows = tokens[keep], self._rows[keep]
        if self._replay is None or self._used == self.mask.shape[1]:
            self._replay = self._record()
        self._ids.index_copy_(0, self._rows, tokens[:, None])
        # A finished row keeps advancing, and would pass the model's last position.
        self.positions.add_(1).clamp_(max=self.model.lm.config.n_positions - 1)
        self.mask[:, self._used].fill_(True)
        self._slot.fill_(self._used)
        self._used += 1
        return self._replay()[self._rows]

    def _record(self) -> Callable[[], Tensor]:
        spare = self._room + -(self._used + self._room) % 16  # Attention needs an aligned mask.
        self.cache.extend(self._rows, spare)
        self.mask = pad(self.mask[self._rows].bool(), (0, spare))
        self.positions = self.positions[self._rows, -1:]
        self._ids = torch.zeros_like(self.positions)
        self._slot = self._rows.new_full((1,), self._used)
        self._rows = torch.arange(len(self._rows), device=self.model.device)
        mask = self.mask[:, None, None]
        return cuda_graphs.record(lambda: self._read(self._ids, mask, cache_position=self._slot))


class _Slots:
    """A key-value cache that is written in place. It has the `update` method that GPT-2 calls."""

    def __init__(self, layers: list[tuple[Tensor, Tensor]]) -> None:
        self._layers = layers

    def extend(self, rows: Tensor, spare: int) -> None:
        """Keep only these rows, and give each `spare` more slots."""
        for index, layer in enumerate(self._layers):
            keys, values = (pad(states[rows], (0, 0, 0, spare)) for states in layer)
            self._layers[index] = keys, values

    def update(
        self, keys: Tensor, values: Tensor, layer: int, options: dict[str, Tensor]
    ) -> tuple[Tensor, Tensor]:
        for stored, new in zip(self._layers[layer], (keys, values), strict=True):
            stored.index_copy_(2, options["cache_position"], new)
        return self._layers[layer]
