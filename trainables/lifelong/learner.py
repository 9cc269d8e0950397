"""What a method keeps from task to task, and the steps that methods are composed of."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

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
from trainables.lifelong.stages.finetune import Elastic, finetune
from trainables.lifelong.stages.initialise import Counts
from trainables.lifelong.stages.recall import recall
from trainables.lifelong.stages.replay import imitate
from trainables.lifelong.stages.select import Kept
from trainables.lifelong.stages.sizes import Sizes
from trialtree import Function, log_artifact, log_metrics, scope

FEW_USABLE = 0.5
"""The report warns when a smaller share of an old task's pseudo samples is well formed."""

Own = tuple[str, ...]
"""A task's own module in each layer."""


def strongest(layer: Mapping[str, float], new: str) -> str:
    """The module with the largest coefficient. A tie goes to an old one, then by name."""
    return min(layer, key=lambda name: (-layer[name], name == new, name))


def fused(task: str, selections: Iterable[Own]) -> Route:
    """The route of eq. 5: the distinct modules of these selections, with every alpha at 1."""
    layers = zip(*selections, strict=True)
    return Route(task, tuple(dict.fromkeys(sorted(set(layer)), 1.0) for layer in layers))


@dataclass
class Learner:
    """It stays in the trial's driver. Each stage gets just the part that it reads."""

    config: Lifelong
    network: Network
    sizes: Sizes
    order: tuple[Task, ...]
    """Only `multitask` and `real_replay` read the examples of a task other than the current."""
    smoke: bool = False
    """Take the costliest way, which a few steps of training wouldn't find: reuse, and replay."""
    modules: Modules = field(default_factory=dict)
    routes: dict[str, Route] = field(default_factory=dict)
    selected: dict[str, Own] = field(default_factory=dict)
    counts: dict[str, Counts] = field(default_factory=dict)
    kept: dict[str, Kept] = field(default_factory=dict)
    importance: Weights | None = None
    trained: int = 0
    """Parameters that the latest training updated."""
    scarce: list[str] = field(default_factory=list)
    """The counts of each replay for which few pseudo samples were well formed, in words."""

    def new_modules(self, task: Task) -> Own:
        return tuple(module_name(task.name, layer) for layer in range(self.network.layers))

    def search(self, task: Task, start: Route, entropy: float = 0.0) -> tuple[Own, Route, Modules]:
        """Keep the best module of each layer. Also returns the final mixture and its modules."""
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
        """The old tasks that use any of these modules, if only by fusion."""
        return [name for name, route in self.routes.items() if route.modules.intersection(modules)]

    def quota(self, task: Task, old_tasks: Iterable[str]) -> dict[str, int]:
        """How many samples of each of these to replay beside `task`."""
        config, names = self.config.for_task(task.name), sorted(old_tasks)
        total = config.replay_ratio * task.size
        return {name: max(int(total / len(names)), 1) for name in names if config.replay}

    def imitate(self, task: Task, old_tasks: Iterable[str]) -> list[Replay]:
        """Pseudo samples of each old task, made along its own route."""
        replays = []
        for old, count in self.quota(task, old_tasks).items():
            route = self.routes[old]
            with scope(old):
                modules = on_routes(self.modules, route)
                pseudo = imitate(self.network, modules, route, count, self.config.top_k)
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
        ratios: dict[str, float] | None = None,
        remeasure_with: int | None = None,
        own_eta: Function | None = None,
    ) -> None:
        """Tune the task's own modules, along `route` if it fuses others. See the stage."""
        route, tuned = route or fused(task.name, [own]), frozenset(own).union(also_tuned)
        result = adapt(
            self.network,
            on_routes(self.modules, route, *(replay.route for replay in replays)),
            route,
            tuned,
            task.train,
            self.config.for_task(task.name).adaptation(task.name),
            list(replays),
            ratios,
            remeasure_with,
            own_eta,
        )
        self.modules |= result.modules
        self.routes[task.name], self.selected[task.name] = result.route, own
        self.trained = len(tuned) * self.sizes.module + _alphas(route)

    def finetune(
        self, *tasks: Task, replays: Sequence[Replay] = (), pull: Elastic | None = None
    ) -> None:
        """Train the whole model on the tasks together."""
        config = self.config.for_task(tasks[0].name if len(tasks) == 1 else None)
        train = dict(sorted((task.name, task.train) for task in tasks))
        weights = finetune(self.network, train, config.finetuning(), list(replays), pull)
        self.network = replace(self.network, finetuned=weights)
        self.routes |= {task.name: self.network.bare(task.name) for task in tasks}
        self.trained = self.sizes.backbone

    def parameters(self) -> dict[str, float]:
        added = len(self.modules) * self.sizes.module + sum(map(_alphas, self.routes.values()))
        return {"backbone": self.sizes.backbone, "added": added, "trained": self.trained}

    def _log(self, metrics: dict[str, float]) -> None:
        log_metrics(metrics, step=len(self.routes) + 1)


def _alphas(route: Route) -> int:
    return sum(len(layer) for layer in route.layers if len(layer) > 1)
