"""DMEA, top to bottom: expansion, selection and adaptation for each new task."""

from collections.abc import Iterable

from trainables.lifelong.inputs import Task
from trainables.lifelong.learner import Learner, Own, fused
from trainables.lifelong.network import Modules, Route, on_routes
from trainables.lifelong.stages.frequencies import count_words
from trainables.lifelong.stages.initialise import fixed_coefficients, initialise
from trainables.lifelong.stages.measure import measure
from trainables.lifelong.stages.represent import represent
from trainables.lifelong.stages.select import Kept, select
from trainables.lifelong.stages.subspace import find_subspace
from trialtree import Function, log_metrics


def dmea(learner: Learner, task: Task) -> None:
    config = learner.config
    if config.initialization:
        learner.counts[task.name] = count_words(task.train)
    if not learner.routes:
        learner.adapt(task, learner.new_modules(task))
        if config.transfer:  # The first task has no expansion to take its subspace from.
            _remember(learner, task, learner.routes[task.name], learner.modules)
        return

    own, mixture, candidates = learner.search(task, _start(learner, task))
    similar: Iterable[str] = ()
    if config.transfer:
        _remember(learner, task, mixture, candidates)
        similar = _select(learner, task)
    _adapt(
        learner, task, own, fused(task.name, [own, *map(learner.selected.__getitem__, similar)])
    )


def _start(learner: Learner, task: Task) -> Route:
    config, old = learner.config.for_task(task.name), dict(sorted(learner.selected.items()))
    if not config.initialization:
        return fixed_coefficients(task.name, old, config.fixed_start)
    counts = {name: learner.counts[name] for name in old}
    rule, scale = _own(config.initialization), config.initialization_scale
    return initialise(task.name, learner.counts[task.name], counts, old, rule, scale)


def _remember(learner: Learner, task: Task, route: Route, modules: Modules) -> None:
    """Keep what the similarity measure reads. The user's own may read anything."""
    config = learner.config.for_task(task.name)
    if config.similarity == "frequency":
        learner.kept[task.name] = Kept(counts=count_words(task.train))
        return
    used = on_routes(modules, route)
    states = represent(learner.network, used, route, task.train, config.representations)
    if config.similarity == "representation":
        learner.kept[task.name] = Kept(representations=states, n=config.n)
        return
    subspace = find_subspace(states, config.n, config.epsilon, config.centre)
    log_metrics({f"rank/{task.name}": subspace.rank})
    if config.similarity == "subspace":
        learner.kept[task.name] = Kept(basis=subspace.basis)
    else:
        learner.kept[task.name] = Kept(count_words(task.train), states, config.n, subspace.basis)


def _select(learner: Learner, task: Task) -> frozenset[str]:
    config = learner.config.for_task(task.name)
    selection = select(config.similarity, task.name, dict(sorted(learner.kept.items())), config.K)
    log_metrics({f"similarity/{task.name}/{old}": q for old, q in selection.similarities.items()})
    return selection.tasks


def _adapt(learner: Learner, task: Task, own: Own, route: Route) -> None:
    config = learner.config.for_task(task.name)
    replays = learner.imitate(task, learner.passing_through(own))
    if not (replays and config.scaling):
        ones = {replay.route.task: 1.0 for replay in replays}
        learner.adapt(task, own, replays, route=route, ratios=ones or None)
        return
    modules = on_routes(learner.modules, route, *(replay.route for replay in replays))
    common = (learner.network, modules, route, frozenset(own), task.train, replays)
    learner.adapt(
        task,
        own,
        replays,
        route=route,
        ratios=measure(*common, config.q, config.mu, config.batch_size),
        remeasure_with=config.q if config.remeasure else None,
        own_eta=_own(config.scaling),
    )


def _own(switch: Function | bool) -> Function | None:
    return switch if isinstance(switch, Function) else None
