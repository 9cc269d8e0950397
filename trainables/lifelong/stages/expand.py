"""The expansion stage (§4.1): search, in each layer, for the module that suits a new task."""

from collections.abc import Iterator
from functools import partial

from trainables.data.examples import Example
from trainables.lifelong.batches import epoch_batches, warm_up
from trainables.lifelong.network import Modules, Network, Route, Trained, Training
from trainables.seeds import derive
from trialtree import Blob, stage


@stage(on="group")
def expand(
    network: Network,
    modules: Modules,
    route: Route,
    train: Blob[list[Example]],
    training: Training,
    warmup_examples: int,
    held_epochs: int,
) -> Trained:
    """Train the coefficients of `route` and its new modules. The old `modules` stay frozen.

    The coefficients wait for `held_epochs`, or the untrained module would lose at once.
    """
    from trainables import loop
    from trainables.lifelong.losses import train_loss
    from trainables.lifelong.model import RoutedGPT2

    task, new = route.task, route.modules - set(modules)
    seed = derive(network.seed, "expand", task)
    model = RoutedGPT2(network, modules, [route])
    model.unfreeze(task, new)
    samples = [model.tokeniser.sample(row) for row in train.load()]

    def steps() -> Iterator[loop.Step]:
        seen = 0
        for epoch in range(training.epochs):
            for batch in epoch_batches(samples, training.batch_size, seed, epoch):
                seen += len(batch)
                loss = partial(train_loss, model, task, batch, training.mu)
                yield loop.Step(loss, warm_up(seen, warmup_examples), hold=epoch < held_epochs)

    loop.train(
        model,
        steps(),
        optimiser=training.optimiser,
        engine=training.engine,
        seed=seed,
        held=model.coefficients_of(task),
    )
    return model.trained(task, new)
