"""Epochs of text pairs on the DeepSpeed loop: what the training stages have in common."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from random import Random
from typing import Any

from torch import Tensor

from trainables.common.seeds import derive
from trainables.commongen.settings import Training
from trainables.commongen.writer import Pair, Writer
from trainables.training import loop
from trainables.training.config import Engine


def rate(step: int, warmup: int, total: int) -> float:
    """The factor on the learning rate, for steps counted from 0."""
    if warmup == 0:
        return 1.0
    return step / warmup if step < warmup else (total - step) / (total - warmup)


def fit(
    writer: Writer,
    draw_sources: Callable[[Random], list[str]],
    targets: Sequence[str],
    training: Training,
    engine: Engine,
    seed: int,
    after_epoch: Callable[[int], None] = lambda epoch: None,
    memory: dict[str, Any] | None = None,
) -> None:
    """Teach `writer` to turn sources, which are drawn anew for each epoch, into `targets`.

    The order of rows has its own random stream, so variants with one seed see the same batches.
    """
    encoded = writer.encode_targets(targets, training.target_tokens)
    per_epoch = math.ceil(len(targets) / training.batch_size)

    def steps() -> Iterator[loop.Step]:
        for epoch in range(training.epochs):
            texts = draw_sources(Random(derive(seed, "sources", epoch)))
            sources = writer.encode_sources(texts, training.source_tokens)
            pairs = list(zip(sources, encoded, strict=True))
            Random(derive(seed, "order", epoch)).shuffle(pairs)
            for index in range(per_epoch):
                batch = pairs[index * training.batch_size : (index + 1) * training.batch_size]
                step, total = epoch * per_epoch + index, training.epochs * per_epoch
                yield loop.Step(
                    partial(batch_loss, writer, batch), rate(step, training.warmup_steps, total)
                )
            after_epoch(epoch + 1)

    loop.train(
        writer.model,
        steps(),
        optimiser=training.optimiser,
        engine=engine,
        seed=seed,
        memory=memory,
    )


def batch_loss(writer: Writer, batch: Sequence[Pair], shard: loop.Shard) -> Tensor:
    """The shard's part of the batch's mean loss per token."""
    rows, factor = shard.take(batch)
    summed = writer.summed_loss(rows, shard.graphs, shard.pack)
    return summed * factor / sum(len(target) for _, target in batch)
