"""Descriptions of the model that a trial starts from. This module does not import torch."""

from dataclasses import dataclass
from typing import Literal

from trainables.common.pretrained import Pretrained

Family = Literal["bart", "gpt2", "t5"]


@dataclass(frozen=True)
class Tiny:
    """The demo's untrained model, with one token for each word."""

    family: Family
    words: tuple[str, ...]


Backbone = Pretrained | Tiny
