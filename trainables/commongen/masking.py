"""The inputs of the two stages: corrupted sentences (section 2.1) and concepts (section 2.2)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Literal

MASK = "<mask>"

Selection = Literal["independent", "fixed_count"]
Layout = Literal["around", "before", "none", "spaced", "random"]


@dataclass(frozen=True)
class Corruption:
    """The settings with which stage one corrupts a sentence."""

    probability: float
    selection: Selection = "independent"
    single_mask: bool = False
    """Whether to use the paper's Random Mask: drop the selected words, then insert one mask.

    The mask's position is random.
    """


def select(length: int, probability: float, selection: Selection, rng: Random) -> set[int]:
    """Choose the positions to mask (section 2.1, step 1).

    "fixed_count" chooses exactly floor(probability * length) of them, as the authors' code does.
    """
    if selection == "fixed_count":
        return set(rng.sample(range(length), math.floor(probability * length)))
    return {position for position in range(length) if rng.random() < probability}


def mask_spans(words: Sequence[str], selected: set[int]) -> list[str]:
    """Replace each run of selected words with one mask (section 2.1, step 2)."""
    return [
        MASK if position in selected else word
        for position, word in enumerate(words)
        if not {position - 1, position} <= selected
    ]


def shuffle_around_masks(pieces: Sequence[str], rng: Random) -> list[str]:
    """Shuffle the words and leave the masks in place (section 2.1, step 3)."""
    words = [piece for piece in pieces if piece != MASK]
    rng.shuffle(words)
    return [piece if piece == MASK else words.pop() for piece in pieces]


def insert_one_mask(words: Sequence[str], rng: Random) -> list[str]:
    """Insert one mask at a random position before, between or after the words."""
    gap = rng.randint(0, len(words))
    return [*words[:gap], MASK, *words[gap:]]


def corrupt(words: Sequence[str], corruption: Corruption, rng: Random) -> list[str]:
    """Return the masked and shuffled sentence, which the paper calls y-tilde."""
    selected = select(len(words), corruption.probability, corruption.selection, rng)
    pieces = shuffle_around_masks(mask_spans(words, selected), rng)
    if corruption.single_mask:
        return insert_one_mask([piece for piece in pieces if piece != MASK], rng)
    return pieces


def prompt(concepts: Sequence[str], layout: Layout, rng: Random) -> str:
    """Return the input of stage two (section 2.2). Only the "random" layout draws from `rng`.

    >>> prompt(["ski", "mountain"], "around", Random())
    '<mask> ski <mask> mountain <mask>'
    """
    if layout == "none":
        return " ".join(concepts)
    if layout == "spaced":
        return "".join(f" {concept}" for concept in concepts)
    if layout == "random":
        return " ".join(insert_one_mask(concepts, rng))
    text = " ".join(f"{MASK} {concept}" for concept in concepts)
    return f"{text} {MASK}" if layout == "around" else text
