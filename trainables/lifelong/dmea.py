"""The DMEA method, which runs expansion, selection and adaptation for each new task."""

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
    """Learn `task` with DMEA: expand the modules, select similar old tasks, then adapt.

    The first task gets new modules and runs only adaptation.
    """
    config = learner.config
    if config.initialization:
        learner.counts[task.name] = count_words(task.train)
    if not learner.routes:
        learner.adapt(task, learner.new_modules(task))
        if config.transfer:  # The first task has no expansion to take its subspace from.
            _store_traits(learner, task, learner.routes[task.name], learner.modules)
        return

    own, mixture, candidates = learner.search(task, _initial_route(learner, task))
    similar: Iterable[str] = ()
    if config.transfer:
        _store_traits(learner, task, mixture, candidates)
        similar = _select(learner, task)
    route = fused(task.name, [own, *(learner.selected[name] for name in similar)])
    _adapt(learner, task, own, route)


def _initial_route(learner: Learner, task: Task) -> Route:
    """Return the route that expansion starts from, with the coefficients of eq. 3 or with ±c."""
    config, old = learner.config.for_task(task.name), dict(sorted(learner.selected.items()))
    if not config.initialization:
        return fixed_coefficients(task.name, old, config.fixed_start)
    counts = {name: learner.counts[name] for name in old}
    rule, scale = _user_function(config.initialization), config.initialization_scale
    return initialise(task.name, learner.counts[task.name], counts, old, rule, scale)


def _store_traits(learner: Learner, task: Task, route: Route, modules: Modules) -> None:
    """Store what the similarity measure needs to know about `task`.

    A user's measure may read any trait, so all are stored for it.
    """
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
    """Return the `K` old tasks most similar to `task`, and log all similarities."""
    config = learner.config.for_task(task.name)
    selection = select(config.similarity, task.name, dict(sorted(learner.kept.items())), config.K)
    log_metrics({f"similarity/{task.name}/{old}": q for old, q in selection.similarities.items()})
    return selection.tasks


def _adapt(learner: Learner, task: Task, own: Own, route: Route) -> None:
    """Tune the task's own modules along `route`, and replay the old tasks that use them."""
    config = learner.config.for_task(task.name)
    replays = learner.imitate(task, learner.passing_through(own))
    if not (replays and config.scaling):
        ones = {replay.route.task: 1.0 for replay in replays}
        learner.adapt(task, own, replays, route=route, ratios=ones or None)
        return
    modules = on_routes(learner.modules, route, *(replay.route for replay in replays))
    shared_arguments = (learner.network, modules, route, frozenset(own), task.train, replays)
    learner.adapt(
        task,
        own,
        replays,
        route=route,
        ratios=measure(*shared_arguments, config.q, config.mu, config.batch_size),
        remeasure_with=config.q if config.remeasure else None,
        own_eta=_user_function(config.scaling),
        eta_epochs=config.eta_epochs,
    )


def _user_function(switch: Function | bool) -> Function | None:
    return switch if isinstance(switch, Function) else None
