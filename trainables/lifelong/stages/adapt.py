"""The adaptation stage (§4.3), which tunes a task's modules and replays the tasks using them."""

from collections.abc import Iterator
from functools import partial

from trainables.common.examples import Example
from trainables.common.seeds import derive
from trainables.lifelong.batches import ReplaySampler, decaying_epochs
from trainables.lifelong.extra_loss import ExtraLoss
from trainables.lifelong.network import Modules, Network, Replay, Route, Trained, Training
from trialtree import Blob, Function, log_metrics, stage


@stage(on="group")
def adapt(
    network: Network,
    modules: Modules,
    route: Route,
    tuned: frozenset[str],
    train: Blob[list[Example]],
    training: Training,
    replays: list[Replay],
    ratios: dict[str, float] | None,
    remeasure_with: int | None = None,
    own_eta: Function | None = None,
    extra: ExtraLoss | None = None,
    eta_epochs: int | None = None,
) -> Trained:
    """Train only the `tuned` modules and the coefficients of `route`.

    If there are `replays`, each batch of the new task is followed by a batch of an old task. With
    the `ratios` of eq. 8, the two losses are summed into one step (eq. 9), because clipping and
    Adam would largely undo eta in a separate step. Without `ratios`, each batch has its own step,
    as in ACM, and that step moves only the modules on the batch's route.

    If `remeasure_with` is given, the ratios are measured again between epochs, on that many
    examples. `own_eta` replaces the formula for eta. With `eta_epochs`, eq. 8 counts that many
    equal parts of the run as its epochs. `extra` adds a term to the new task's loss.
    """
    from torch import Tensor

    from trainables.lifelong.losses import train_loss
    from trainables.lifelong.model import RoutedModel
    from trainables.lifelong.scaling import checked_scale, eta, gradient_ratios, total_loss
    from trainables.lifelong.tokens import Sample
    from trainables.training import loop

    task, mu, size = route.task, training.mu, training.batch_size
    seed = derive(network.seed, "adapt", task)
    model = RoutedModel(network, modules, [route, *(replay.route for replay in replays)])
    model.unfreeze(task, tuned)
    samples = [model.tokeniser.sample(row) for row in train.load()]
    pseudo = {r.route.task: [Sample(*ids) for ids in r.samples.load()] for r in replays}
    replay_sampler = ReplaySampler(pseudo, seed)
    measured: dict[str, dict[str, float]] = {}
    extra_share = extra.start(model, task) if extra else None

    def loss(name: str, batch: list[Sample], shard: loop.Shard) -> Tensor:
        share = train_loss(model, name, batch, mu, shard)
        return share + extra_share(batch, shard.count) if extra_share and name == task else share

    def joint_loss(
        batch: list[Sample], old: str, replayed: list[Sample], scale: float, shard: loop.Shard
    ) -> Tensor:
        return total_loss(loss(task, batch, shard), loss(old, replayed, shard), scale)

    def remeasured(epoch: int, q: int) -> dict[str, float]:
        if str(epoch) not in measured:
            measured[str(epoch)] = gradient_ratios(
                model, task, samples, pseudo, tuned, q=q, mu=mu, batch_size=size
            )
        return measured[str(epoch)]

    def summed_steps(ratios: dict[str, float]) -> Iterator[loop.Step]:
        parts, logged = eta_epochs or training.epochs, None
        for epoch, batches in enumerate(decaying_epochs(samples, size, seed, training.epochs)):
            if epoch and remeasure_with:
                ratios = remeasured(epoch, remeasure_with)
            first = epoch * len(batches)
            for step, (batch, rate) in enumerate(batches, first):
                t = step * parts // (training.epochs * len(batches))
                if step == first or t != logged:  # The ratios or t may have changed.
                    scales = {old: checked_scale(own_eta or eta, ratios[old], t) for old in pseudo}
                if t != logged:
                    log_metrics({f"eta/{old}": scale for old, scale in scales.items()}, step=t)
                    logged = t
                old, replayed = replay_sampler.take(len(batch))
                yield loop.Step(partial(joint_loss, batch, old, replayed, scales[old]), rate)

    def separate_steps() -> Iterator[loop.Step]:
        for batches in decaying_epochs(samples, size, seed, training.epochs):
            for batch, rate in batches:
                turns = [(task, batch)]
                if pseudo:
                    turns.append(replay_sampler.take(len(batch)))
                for name, rows in turns:
                    idle = tuned - model.routes[name].modules
                    yield loop.Step(partial(loss, name, rows), rate, hold=idle)

    on_all_routes = frozenset.intersection(*(route.modules for route in model.routes.values()))
    loop.train(
        model,
        summed_steps(ratios) if ratios else separate_steps(),
        optimiser=training.optimiser,
        engine=training.engine,
        seed=seed,
        parts={} if ratios else {n: model.pool[n].parameters() for n in tuned - on_all_routes},
        memory=measured,
    )
    return model.trained(task, tuned)
