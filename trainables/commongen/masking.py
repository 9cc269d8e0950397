"""The inputs of the two stages: corrupted sentences (section 2.1) and concepts (section 2.2)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Literal

MASK = "<mask>"

Selection = Literal["independent", "fixed_count"]
Layout = Literal["around", "before", "none", "random"]


@dataclass(frozen=True)
class Corruption:
    """How stage one damages a sentence."""

    probability: float
    selection: Selection = "independent"
    single_mask: bool = False
    """The paper's Random Mask: drop the selected words, and put one mask anywhere."""


def select(length: int, probability: float, selection: Selection, rng: Random) -> set[int]:
    """Step 1: the positions to mask. The authors' code takes exactly floor(p * length)."""
    if selection == "fixed_count":
        return set(rng.sample(range(length), math.floor(probability * length)))
    return {position for position in range(length) if rng.random() < probability}


def mask_spans(words: Sequence[str], selected: set[int]) -> list[str]:
    """Step 2: each run of selected words becomes one mask."""
    return [
        MASK if position in selected else word
        for position, word in enumerate(words)
        if not {position - 1, position} <= selected
    ]


def shuffle_around_masks(pieces: Sequence[str], rng: Random) -> list[str]:
    """Step 3: the words change places, and the masks keep theirs."""
    words = [piece for piece in pieces if piece != MASK]
    rng.shuffle(words)
    return [piece if piece == MASK else words.pop() for piece in pieces]


def insert_one_mask(words: Sequence[str], rng: Random) -> list[str]:
    """A mask in any of the gaps before, between and after the words."""
    gap = rng.randint(0, len(words))
    return [*words[:gap], MASK, *words[gap:]]


def corrupt(words: Sequence[str], corruption: Corruption, rng: Random) -> list[str]:
    """The paper's y-tilde."""
    selected = select(len(words), corruption.probability, corruption.selection, rng)
    pieces = shuffle_around_masks(mask_spans(words, selected), rng)
    if corruption.single_mask:
        return insert_one_mask([piece for piece in pieces if piece != MASK], rng)
    return pieces


def prompt(concepts: Sequence[str], layout: Layout, rng: Random) -> str:
    """Stage two's input. Only the layout "random" draws from `rng`.

    >>> prompt(["ski", "mountain"], "around", Random())
    '<mask> ski <mask> mountain <mask>'
    """
    if layout == "none":
        return " ".join(concepts)
    if layout == "random":
        return " ".join(insert_one_mask(concepts, rng))
    text = " ".join(f"{MASK} {concept}" for concept in concepts)
    return f"{text} {MASK}" if layout == "around" else text
