"""The order of training examples, and the learning rate along it."""

import random
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Generic, TypeVar

from trainables.common.seeds import derive

T = TypeVar("T")

WARMUP_EPOCHS = 0.005
DECODING_BATCH = 64


def epoch_batches(rows: Sequence[T], size: int, seed: int, epoch: int) -> list[list[T]]:
    shuffled = draw(rows, len(rows), derive(seed, "epoch", epoch))
    return [shuffled[start : start + size] for start in range(0, len(shuffled), size)]


def decaying_epochs(
    rows: Sequence[T], size: int, seed: int, epochs: int
) -> Iterator[list[tuple[list[T], float]]]:
    """Each epoch's batches, with the factor on the learning rate. It advances by example."""
    seen, total, warmup = 0, epochs * len(rows), WARMUP_EPOCHS * len(rows)
    for epoch in range(epochs):
        batches = []
        for batch in epoch_batches(rows, size, seed, epoch):
            batches.append(
                (batch, warm_up(seen + len(batch), warmup) * decay(seen, warmup, total))
            )
            seen += len(batch)
        yield batches


class Rehearsal(Generic[T]):
    """Old tasks take turns in reshuffled rounds, and their samples are recycled."""

    def __init__(self, samples: Mapping[str, Sequence[T]], seed: int) -> None:
        self._pools = {t: recycled(rows, derive(seed, "pool", t)) for t, rows in samples.items()}
        self._turns = recycled(sorted(samples), derive(seed, "turns"))

    def take(self, size: int) -> tuple[str, list[T]]:
        task = next(self._turns)
        return task, list(islice(self._pools[task], size))


def draw(rows: Sequence[T], count: int, seed: int) -> list[T]:
    """Up to `count` rows at random. A smaller draw is the start of a larger one."""
    shuffled = list(rows)
    random.Random(seed).shuffle(shuffled)
    return shuffled[:count]


def recycled(rows: Sequence[T], seed: int) -> Iterator[T]:
    """The rows for ever, in reshuffled rounds."""
    generator = random.Random(seed)
    while rows:
        yield from generator.sample(rows, len(rows))


def warm_up(seen: int, warmup: float) -> float:
    """The factor on the learning rate once `seen` examples, this batch's too, have been drawn."""
    return min(seen / warmup, 1.0) if warmup else 1.0


def decay(seen: int, warmup: float, total: int) -> float:
    """Falls from 1 after the warm-up to 0 at `total`. `seen` is without this batch."""
    return min((total - seen) / (total - warmup), 1.0)
