"""The state that a method carries from task to task, and the steps that methods are built from."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from trainables.lifelong.config import Lifelong
from trainables.lifelong.extra_loss import ExtraLoss
from trainables.lifelong.inputs import Task
from trainables.lifelong.network import (
    Modules,
    Network,
    Replay,
    Route,
    Training,
    Weights,
    module_name,
    on_routes,
)
from trainables.lifelong.stages.adapt import adapt
from trainables.lifelong.stages.expand import expand
from trainables.lifelong.stages.finetune import Elastic, finetune
from trainables.lifelong.stages.initialise import Counts
from trainables.lifelong.stages.recall import recall
from trainables.lifelong.stages.replay import imitate
from trainables.lifelong.stages.select import Kept
from trainables.lifelong.stages.sizes import Sizes
from trialtree import Function, log_artifact, log_metrics, scope

FEW_USABLE = 0.5
"""The report warns if less than this share of an old task's pseudo samples is well formed."""

Own = tuple[str, ...]
"""The name of a task's own module in each layer."""


def strongest(layer: Mapping[str, float], new: str) -> str:
    """Return the module with the largest coefficient in `layer`.

    In a tie, an old module beats the `new` one, and old modules are ordered by name.
    """
    return min(layer, key=lambda name: (-layer[name], name == new, name))


def fused(task: str, selections: Iterable[Own]) -> Route:
    """Return the route of eq. 5: the distinct modules of `selections`, with every alpha at 1."""
    layers = zip(*selections, strict=True)
    return Route(task, tuple(dict.fromkeys(sorted(set(layer)), 1.0) for layer in layers))


def summed(task: str, selections: Iterable[Own]) -> Route:
    """Return a route on which each distinct module of `selections` adds its whole change."""
    return replace(fused(task, selections), summed=True)


@dataclass
class Learner:
    """The state of a lifelong method between tasks.

    It stays in the trial's driver, and each stage receives only the part that it reads.
    """

    config: Lifelong
    network: Network
    sizes: Sizes
    order: tuple[Task, ...]
    """All tasks. Only `multitask` and `real_replay` read the examples of any but the current
    one."""
    smoke: bool = False
    """Whether this is a smoke run. It forces module reuse and replay, because they are the most
    expensive path and a few training steps would not lead to them."""
    modules: Modules = field(default_factory=dict)
    routes: dict[str, Route] = field(default_factory=dict)
    selected: dict[str, Own] = field(default_factory=dict)
    counts: dict[str, Counts] = field(default_factory=dict)
    kept: dict[str, Kept] = field(default_factory=dict)
    importance: Weights | None = None
    memory: dict[str, Any] = field(default_factory=dict)
    """Whatever else a user's method keeps from task to task."""
    trained: int = 0
    """The number of parameters that the latest training updated."""
    scarce: list[str] = field(default_factory=list)
    """A phrase with the counts for each replay that had few well-formed pseudo samples."""

    def new_modules(self, task: Task) -> Own:
        """Return the name of the new module that `task` would add to each layer."""
        return tuple(module_name(task.name, layer) for layer in range(self.network.layers))

    def search(self, task: Task, start: Route, entropy: float = 0.0) -> tuple[Own, Route, Modules]:
        """Run expansion from the route `start`, and keep the strongest module of each layer.

        Returns the kept modules' names, the route with its learnt coefficients, and the weights of
        all candidate modules.
        """
        config = self.config.for_task(task.name)
        searched = expand(
            self.network,
            on_routes(self.modules, start),
            start,
            task.train,
            config.expansion(),
            config.expansion_warmup,
            int((1 if self.smoke else config.held_share) * config.expansion_epochs),
            entropy,
        )
        own = tuple(map(strongest, searched.route.layers, self.new_modules(task)))
        self._log({"reuse": sum(module in self.modules for module in own) / len(own)})
        candidates = self.modules | searched.modules
        self.modules |= {module: candidates[module] for module in own}
        return own, searched.route, candidates

    def passing_through(self, modules: Iterable[str]) -> list[str]:
        """Return the old tasks whose routes use any of these modules, even if only by fusion."""
        return [name for name, route in self.routes.items() if route.modules.intersection(modules)]

    def quota(self, task: Task, old_tasks: Iterable[str]) -> dict[str, int]:
        """Return how many samples of each old task to replay while learning `task`.

        The result is empty if replay is off.
        """
        config, names = self.config.for_task(task.name), sorted(old_tasks)
        total = config.replay_ratio * task.size
        return {name: max(int(total / len(names)), 1) for name in names if config.replay}

    def imitate(self, task: Task, old_tasks: Iterable[str]) -> list[Replay]:
        """Generate pseudo samples of each old task along that task's own route.

        A task with no well-formed sample is left out. A smoke run uses real samples for it
        instead.
        """
        replays = []
        for old, count in self.quota(task, old_tasks).items():
            route = self.routes[old]
            with scope(old):
                modules = on_routes(self.modules, route)
                pseudo = imitate(self.network, modules, route, task.name, count, self.config.top_k)
            self._log({f"well_formed/{old}": pseudo.kept / count})
            log_artifact(f"pseudo/{task.name}/{old}.txt", pseudo.texts)
            if pseudo.kept < FEW_USABLE * count:
                self.scarce.append(f"{pseudo.kept} of {count} of {old} when learning {task.name}")
            if pseudo.kept:
                replays.append(Replay(route, pseudo.samples))
            elif self.smoke:
                [rows] = (known.train for known in self.order if known.name == old)
                replays.append(Replay(route, recall(self.network, old, rows, count)))
        return replays

    def adapt(
        self,
        task: Task,
        own: Own,
        replays: Sequence[Replay] = (),
        *,
        route: Route | None = None,
        also_tuned: Iterable[str] = (),
        mu: float | None = None,
        extra_loss: Callable[..., Any] | None = None,
        ratios: dict[str, float] | None = None,
        remeasure_with: int | None = None,
        own_eta: Function | None = None,
        eta_epochs: int | None = None,
    ) -> None:
        """Tune the task's `own` modules and those in `also_tuned`, and record the result.

        Pass `route` if the task also uses other modules. `mu` replaces the config's weight of the
        data generation loss. `extra_loss(model, task)` is called once in the worker, and returns
        a function that gives a term to add to the loss of each batch of `task`. The `adapt` stage
        describes the remaining arguments.
        """
        route, tuned = route or fused(task.name, [own]), frozenset(own).union(also_tuned)
        routes = [route, *(replay.route for replay in replays)]
        _check_routes(task, routes, tuned, self.network.layers)
        result = adapt(
            self.network,
            on_routes(self.modules, *routes),
            route,
            tuned,
            task.train,
            _with_mu(self.config.for_task(task.name).adaptation(task.name), mu),
            list(replays),
            ratios,
            remeasure_with,
            own_eta,
            ExtraLoss.of(extra_loss),
            eta_epochs,
        )
        self.modules |= result.modules
        self.routes[task.name], self.selected[task.name] = result.route, own
        self.trained = len(tuned) * self.sizes.module + _count_alphas(route)

    def finetune(
        self,
        *tasks: Task,
        replays: Sequence[Replay] = (),
        mu: float | None = None,
        extra_loss: Callable[..., Any] | None = None,
        pull: Elastic | None = None,
    ) -> None:
        """Train the whole model on all of `tasks` together. See `adapt` for the arguments."""
        config = self.config.for_task(tasks[0].name if len(tasks) == 1 else None)
        train = dict(sorted((task.name, task.train) for task in tasks))
        training, extra = _with_mu(config.finetuning(), mu), ExtraLoss.of(extra_loss)
        weights = finetune(self.network, train, training, list(replays), pull, extra)
        self.network = replace(self.network, finetuned=weights)
        self.routes |= {task.name: self.network.bare(task.name) for task in tasks}
        self.trained = self.sizes.backbone

    def parameters(self) -> dict[str, float]:
        """Return the numbers of backbone, added and most recently trained parameters."""
        added = len(self.modules) * self.sizes.module + sum(
            map(_count_alphas, self.routes.values())
        )
        return {"backbone": self.sizes.backbone, "added": added, "trained": self.trained}

    def _log(self, metrics: dict[str, float]) -> None:
        log_metrics(metrics, step=len(self.routes) + 1)


def _count_alphas(route: Route) -> int:
    """Return the number of coefficients of `route`. A layer with one module has none."""
    return sum(len(layer) for layer in route.layers if len(layer) > 1 and not route.summed)


def _with_mu(training: Training, mu: float | None) -> Training:
    return training if mu is None else replace(training, mu=float(mu))


def _check_routes(task: Task, routes: list[Route], tuned: frozenset[str], layers: int) -> None:
    """Raise `ValueError` unless the first route is the task's, and the routes reach `tuned`."""
    route = routes[0]
    if route.task != task.name or len(route.layers) != layers:
        raise ValueError(
            f"{task.name} needs a route of its own name with {layers} layers, but it got that of "
            f"{route.task} with {len(route.layers)}"
        )
    if idle := sorted(tuned.difference(*(route.modules for route in routes))):
        raise ValueError(f"the module {idle[0]} can't be tuned, because it is on no route")
