"""The methods. Each says how a learner takes on its next task."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from trainables.lifelong.dmea import dmea
from trainables.lifelong.inputs import Task
from trainables.lifelong.learner import Learner
from trainables.lifelong.network import Replay
from trainables.lifelong.stages.finetune import Elastic
from trainables.lifelong.stages.importance import weigh
from trainables.lifelong.stages.initialise import fixed_coefficients
from trainables.lifelong.stages.recall import recall
from trialtree import scope


def adapter_cl(learner: Learner, task: Task) -> None:
    """New modules for every task."""
    learner.adapt(task, learner.new_modules(task))


def adapter_lamol(learner: Learner, task: Task) -> None:
    """One set of modules for all tasks, with pseudo samples of the old ones."""
    own = learner.new_modules(learner.order[0])
    learner.adapt(task, own, learner.imitate(task, learner.routes))


def acm(learner: Learner, task: Task) -> None:
    """Reuse or add a module in each layer, then replay the old tasks that share any."""
    if not learner.routes:
        return adapter_cl(learner, task)
    config = learner.config.for_task(task.name)
    start = fixed_coefficients(task.name, learner.selected, config.fixed_start)
    own, *_ = learner.search(task, start, config.entropy)
    replays = learner.imitate(task, learner.passing_through(own))
    theirs = [module for replay in replays for module in replay.route.modules]
    too = config.similar if config.tune_replayed is None else config.tune_replayed
    learner.adapt(task, own, replays, also_tuned=theirs if too else ())


def finetune(learner: Learner, task: Task) -> None:
    """The whole model, with nothing against forgetting."""
    learner.finetune(task)


def ewc(learner: Learner, task: Task) -> None:
    """The whole model, with the weights that mattered to old tasks held near their values."""
    config, importance = learner.config.for_task(task.name), learner.importance
    learner.finetune(task, pull=Elastic(importance, config.ewc_lambda) if importance else None)
    if task != learner.order[-1]:
        learner.importance = weigh(learner.network, task.name, task.train, importance)


def lamol(learner: Learner, task: Task) -> None:
    """The whole model, with pseudo samples of all old tasks."""
    learner.finetune(task, replays=learner.imitate(task, learner.routes))


def real_replay(learner: Learner, task: Task) -> None:
    """LAMOL with as many real samples, which a lifelong learner may not keep."""
    network, train = (
        replace(learner.network, finetuned=None),
        {t.name: t.train for t in learner.order},
    )
    replays = []
    for old, count in learner.quota(task, learner.routes).items():
        with scope(old):
            replays.append(Replay(learner.routes[old], recall(network, old, train[old], count)))
    learner.finetune(task, replays=replays)


def multitask(learner: Learner, task: Task) -> None:
    """The whole model on all tasks at once, at the first step. Later steps only score it."""
    if not learner.routes:
        learner.finetune(*learner.order)


def nothing(learner: Learner, task: Task) -> None:
    """For the floors: GPT-2 as it comes, and answering with the input."""


class Method(NamedTuple):
    learn: Callable[[Learner, Task], None]
    alone: Callable[[Learner, Task], None]
    """What `learn` comes to on a single task: the reference of forward transfer."""


METHODS = {
    "dmea": Method(dmea, adapter_cl),
    "acm": Method(acm, adapter_cl),
    "adapter_cl": Method(adapter_cl, adapter_cl),
    "adapter_lamol": Method(adapter_lamol, adapter_cl),
    "finetune": Method(finetune, finetune),
    "ewc": Method(ewc, finetune),
    "lamol": Method(lamol, lamol),
    "real_replay": Method(real_replay, lamol),
    "multitask": Method(multitask, finetune),
    "untrained": Method(nothing, nothing),
    "copy_input": Method(nothing, nothing),
}
