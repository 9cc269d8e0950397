"""Batching of training examples, and the learning rate schedule."""

import random
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Generic, TypeVar

from trainables.common.seeds import derive

T = TypeVar("T")

WARMUP_EPOCHS = 0.005
"""The length of the warm-up in `decaying_epochs`, as a fraction of one epoch."""
DECODING_BATCH = 64


def epoch_batches(rows: Sequence[T], size: int, seed: int, epoch: int) -> list[list[T]]:
    """Shuffle the rows for this epoch and split them into batches of at most `size`."""
    shuffled = draw(rows, len(rows), derive(seed, "epoch", epoch))
    return [shuffled[start : start + size] for start in range(0, len(shuffled), size)]


def decaying_epochs(
    rows: Sequence[T], size: int, seed: int, epochs: int
) -> Iterator[list[tuple[list[T], float]]]:
    """Yield each epoch's batches, each paired with its learning rate multiplier.

    The schedule warms up and then decays linearly. It advances by examples, not by steps.
    """
    seen, total, warmup = 0, epochs * len(rows), WARMUP_EPOCHS * len(rows)
    for epoch in range(epochs):
        batches = []
        for batch in epoch_batches(rows, size, seed, epoch):
            rate = warm_up(seen + len(batch), warmup) * decay(seen, warmup, total)
            batches.append((batch, rate))
            seen += len(batch)
        yield batches


class ReplaySampler(Generic[T]):
    """An endless source of batches to replay.

    The old tasks take turns, in an order that is reshuffled after each round. A task's samples are
    reused when they run out.
    """

    def __init__(self, samples: Mapping[str, Sequence[T]], seed: int) -> None:
        self._pools = {t: recycled(rows, derive(seed, "pool", t)) for t, rows in samples.items()}
        self._turns = recycled(sorted(samples), derive(seed, "turns"))

    def take(self, size: int) -> tuple[str, list[T]]:
        """Return the next old task and `size` of its samples."""
        task = next(self._turns)
        return task, list(islice(self._pools[task], size))


def draw(rows: Sequence[T], count: int, seed: int) -> list[T]:
    """Return up to `count` random rows. With one seed, a smaller draw is a prefix of a larger."""
    shuffled = list(rows)
    random.Random(seed).shuffle(shuffled)
    return shuffled[:count]


def recycled(rows: Sequence[T], seed: int) -> Iterator[T]:
    """Yield the rows endlessly, and reshuffle them for each round."""
    generator = random.Random(seed)
    while rows:
        yield from generator.sample(rows, len(rows))


def warm_up(seen: int, warmup: float) -> float:
    """Return the warm-up's learning rate multiplier. `seen` includes this batch's examples."""
    return min(seen / warmup, 1.0) if warmup else 1.0


def decay(seen: int, warmup: float, total: int) -> float:
    """Return a multiplier that falls linearly from 1 after the warm-up to 0 at `total`.

    `seen` excludes this batch's examples.
    """
    return min((total - seen) / (total - warmup), 1.0)
