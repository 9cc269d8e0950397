"""DMEA, top to bottom: expansion, selection and adaptation for each new task."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from trainables.lifelong.config import Lifelong
from trainables.lifelong.inputs import Task
from trainables.lifelong.network import (
    Modules,
    Network,
    Replay,
    Route,
    Weights,
    module_name,
    on_routes,
)
from trainables.lifelong.stages.adapt import adapt
from trainables.lifelong.stages.expand import expand
from trainables.lifelong.stages.frequencies import count_words
from trainables.lifelong.stages.initialise import Counts, fixed_coefficients, initialise
from trainables.lifelong.stages.measure import measure
from trainables.lifelong.stages.replay import imitate
from trainables.lifelong.stages.represent import represent
from trainables.lifelong.stages.select import select
from trainables.lifelong.stages.subspace import find_subspace
from trialtree import log_artifact, log_metrics, scope


def strongest(layer: Mapping[str, float], new: str) -> str:
    """The module with the largest coefficient. A tie goes to an old one, then by name."""
    return min(layer, key=lambda name: (-layer[name], name == new, name))


def fused(task: str, selections: Iterable[tuple[str, ...]]) -> Route:
    """The route of eq. 5: the distinct modules of these selections, with every alpha at 1."""
    layers = zip(*selections, strict=True)
    return Route(task, tuple(dict.fromkeys(sorted(set(layer)), 1.0) for layer in layers))


@dataclass
class Dmea:
    """What is kept of the tasks so far, which includes none of their examples.

    It stays in the trial's driver. Each stage gets just the part that it reads.
    """

    config: Lifelong
    network: Network
    modules: Modules = field(default_factory=dict)
    routes: dict[str, Route] = field(default_factory=dict)
    selected: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Each task's own module in each layer."""
    counts: dict[str, Counts] = field(default_factory=dict)
    bases: dict[str, Weights] = field(default_factory=dict)

    def learn(self, task: Task) -> None:
        config, name = self.config, task.name
        new = tuple(module_name(name, layer) for layer in range(self.network.layers))
        if config.initialization:
            self.counts[name] = count_words(task.train)
        if not self.routes:
            self._adapt(task, new, similar=())
            if config.transfer:  # The first task has no expansion to take its subspace from.
                self._remember_subspace(task, self.routes[name], self.modules)
            return

        mixture, candidates = self._expand(task)
        own = tuple(map(strongest, mixture.layers, new))
        self._log({"reuse": sum(m in self.modules for m in own) / len(own)})
        similar: Iterable[str] = ()
        if config.transfer:
            self._remember_subspace(task, mixture, candidates)
            similar = self._select(name)
        self.modules |= {module: candidates[module] for module in own}
        self._adapt(task, own, similar)

    def _expand(self, task: Task) -> tuple[Route, Modules]:
        config, old = self.config, dict(sorted(self.selected.items()))
        if config.initialization:
            old_counts = {name: self.counts[name] for name in old}
            start = initialise(task.name, self.counts[task.name], old_counts, old)
        else:
            start = fixed_coefficients(task.name, old, config.fixed_start)
        searched = expand(
            self.network,
            on_routes(self.modules, start),
            start,
            task.train,
            config.expansion(),
            config.expansion_warmup,
            held_epochs=int(config.held_share * config.expansion_epochs),
        )
        return searched.route, self.modules | searched.modules

    def _remember_subspace(self, task: Task, route: Route, modules: Modules) -> None:
        config, used = self.config, on_routes(modules, route)
        states = represent(self.network, used, route, task.train, config.representations)
        subspace = find_subspace(states, config.n, config.epsilon, config.centre)
        self.bases[task.name] = subspace.basis
        log_metrics({f"rank/{task.name}": subspace.rank})

    def _select(self, name: str) -> frozenset[str]:
        old_bases = {old: self.bases[old] for old in sorted(self.routes)}
        selection = select(self.bases[name], old_bases, self.config.K)
        log_metrics({f"similarity/{name}/{old}": q for old, q in selection.similarities.items()})
        return selection.tasks

    def _adapt(self, task: Task, own: tuple[str, ...], similar: Iterable[str]) -> None:
        config, tuned = self.config, frozenset(own)
        route = fused(task.name, [own, *(self.selected[name] for name in similar)])
        replays = self._replays(task, tuned) if config.replay else []
        modules = on_routes(self.modules, route, *(replay.route for replay in replays))
        common = (self.network, modules, route, tuned, task.train)
        scaled = config.scaling and bool(replays)
        ratios = {replay.route.task: 1.0 for replay in replays}
        if scaled:
            ratios = measure(*common, replays, config.q, config.mu, config.batch_size)
        again = config.q if scaled and config.remeasure else None
        trained = adapt(*common, config.adaptation(task.name), replays, ratios, again)
        self.modules |= trained.modules
        self.routes[task.name], self.selected[task.name] = trained.route, own

    def _replays(self, task: Task, tuned: frozenset[str]) -> list[Replay]:
        """Of every old task that passes through a tuned module, if only by fusion."""
        config = self.config
        touched = [route for _, route in sorted(self.routes.items()) if route.modules & tuned]
        replays = []
        for route in touched:
            count = max(int(config.replay_ratio * task.size / len(touched)), 1)
            with scope(route.task):
                modules = on_routes(self.modules, route)
                pseudo = imitate(self.network, modules, route, count, config.top_k)
            self._log({f"well_formed/{route.task}": pseudo.kept / count})
            log_artifact(f"pseudo/{task.name}/{route.task}.txt", pseudo.texts)
            if pseudo.kept:
                replays.append(Replay(route, pseudo.samples))
        return replays

    def _log(self, metrics: dict[str, float]) -> None:
        log_metrics(metrics, step=len(self.routes) + 1)
