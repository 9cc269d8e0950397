"""The model that a CommonGen trial keeps. This module does not import torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from trainables.common.seeds import derive
from trainables.commongen.backbone import Backbone
from trainables.commongen.masking import Layout, prompt
from trainables.commongen.settings import Decoding
from trainables.training.config import Precision
from trialtree import Blob

HANDLER = "trainables.commongen.handler"


@dataclass(frozen=True)
class Final:
    """The weights selected in the last round of fine-tuning, and the settings for decoding."""

    backbone: Backbone
    weights: Blob[dict[str, Any]]
    masks: Layout
    seed: int
    source_tokens: int
    decoding: Decoding
    precision: Precision


def fixed_prompt(concepts: Sequence[str], layout: Layout, seed: int) -> str:
    """Return the prompt for evaluation. A random mask depends only on the seed and concepts."""
    return prompt(concepts, layout, Random(derive(seed, "prompt", *concepts)))
