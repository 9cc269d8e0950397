"""The GPT-2 backbone, which a worker loads once and reuses for all its stages."""

from copy import deepcopy
from functools import lru_cache
from typing import Any

import torch
from torch import nn
from transformers import GPT2Config, GPT2Model

from trainables.common.pretrained import Pretrained
from trainables.lifelong.network import Tiny


def copy_of(backbone: Pretrained | Tiny, *, writable: bool) -> Any:
    """Return a copy of the backbone as a `GPT2Model` on the CPU.

    Unless `writable` is true, the copy shares the memory of its weights with the cached original.
    """
    original = load(backbone)
    shared = () if writable else original.parameters()
    return deepcopy(original, {id(p): nn.Parameter(p.data, requires_grad=False) for p in shared})


@lru_cache(maxsize=1)
def load(backbone: Pretrained | Tiny) -> Any:
    """Return the backbone as a `GPT2Model`. It is cached, so callers must not modify it."""
    if isinstance(backbone, Tiny):
        # Keep the random state, so that a stage draws the same numbers with or without the cache.
        with torch.random.fork_rng([]):
            model = GPT2Model(GPT2Config(**backbone.config))
        model.load_state_dict(backbone.weights.load())
    else:
        model = GPT2Model.from_pretrained(backbone.folder(), dtype=torch.float32)
    if model.config.activation_function == "gelu_new":
        for block in model.h:
            block.mlp.act = nn.GELU("tanh")  # The same function, in one kernel instead of seven.
    return model
