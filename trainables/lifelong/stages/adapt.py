"""The adaptation stage (§4.3): tune a task's modules, while replaying the tasks that use them."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

from trainables.data.examples import Example
from trainables.lifelong.batches import decay, epoch_batches, recycled, warm_up
from trainables.lifelong.network import Modules, Network, Replay, Route, Trained, Training
from trainables.seeds import derive
from trialtree import Blob, log_metrics, stage

WARMUP_EPOCHS = 0.005


@stage(on="group")
def adapt(
    network: Network,
    modules: Modules,
    route: Route,
    tuned: frozenset[str],
    train: Blob[list[Example]],
    training: Training,
    replays: list[Replay],
    ratios: dict[str, float],
    remeasure_with: int | None = None,
) -> Trained:
    """Train the `tuned` modules and the coefficients of `route`, and nothing else.

    Each step adds one batch of an old task to the new batch (eq. 9), the old tasks taking turns.
    In a step of its own, clipping and Adam would largely undo eta. `ratios` are those of eq. 8;
    given `remeasure_with` as q, they are measured again after each epoch.
    """
    from torch import Tensor

    from trainables import loop
    from trainables.lifelong.losses import train_loss
    from trainables.lifelong.model import RoutedGPT2
    from trainables.lifelong.scaling import eta, gradient_ratios, total_loss
    from trainables.lifelong.tokens import Sample

    task, mu, size = route.task, training.mu, training.batch_size
    seed = derive(network.seed, "adapt", task)
    model = RoutedGPT2(network, modules, [route, *(replay.route for replay in replays)])
    model.unfreeze(task, tuned)
    samples = [model.tokeniser.sample(row) for row in train.load()]
    pseudo = {r.route.task: [Sample(*ids) for ids in r.samples.load()] for r in replays}
    pools = {old: recycled(rows, derive(seed, "pool", old)) for old, rows in pseudo.items()}
    turns = recycled(sorted(pools), derive(seed, "turns"))

    def joint_loss(
        batch: list[Sample], old: str, replayed: list[Sample], scale: float, shard: loop.Shard
    ) -> Tensor:
        new_loss = train_loss(model, task, batch, mu, shard)
        return total_loss(new_loss, train_loss(model, old, replayed, mu, shard), scale)

    def steps(ratios: dict[str, float]) -> Iterator[loop.Step]:
        seen, total, warmup = 0, training.epochs * len(samples), WARMUP_EPOCHS * len(samples)
        for epoch in range(training.epochs):
            if epoch and pseudo and remeasure_with:
                ratios = gradient_ratios(
                    model, task, samples, pseudo, tuned, q=remeasure_with, mu=mu, batch_size=size
                )
            scales = {old: eta(ratios[old], epoch) for old in pseudo}
            log_metrics({f"eta/{old}": scale for old, scale in scales.items()}, step=epoch)
            for batch in epoch_batches(samples, size, seed, epoch):
                rate = warm_up(seen + len(batch), warmup) * decay(seen, warmup, total)
                seen += len(batch)
                if (old := next(turns, None)) is None:
                    yield loop.Step(partial(train_loss, model, task, batch, mu), rate)
                else:
                    replayed = list(islice(pools[old], len(batch)))
                    yield loop.Step(partial(joint_loss, batch, old, replayed, scales[old]), rate)

    loop.train(
        model, steps(ratios), optimiser=training.optimiser, engine=training.engine, seed=seed
    )
    return model.trained(task, tuned)
