"""A lifelong trial, which learns the tasks in turn and scores all learnt tasks after each one."""

from dataclasses import replace
from statistics import fmean

from trainables.lifelong import methods
from trainables.lifelong.config import Lifelong
from trainables.lifelong.final import HANDLER, Final
from trainables.lifelong.inputs import Inputs, Task, prepare
from trainables.lifelong.learner import Learner
from trainables.lifelong.network import Network, Route, Tiny, on_routes
from trainables.lifelong.notes import scarce_replay
from trainables.lifelong.stages.add_words import add_words
from trainables.lifelong.stages.copy_input import copy_input
from trainables.lifelong.stages.predict import predict
from trainables.lifelong.stages.score import score
from trainables.lifelong.stages.sizes import count_parameters
from trainables.lifelong.stages.warm_up import warm_up
from trainables.lifelong.summaries import backward_transfer, forgetting, forward_transfer
from trainables.lifelong.synthetic import VOCABULARY
from trialtree import (
    Blob,
    Prepared,
    Setup,
    keep_model,
    log_artifact,
    log_metrics,
    log_progress,
    scope,
)


class LifelongTrial(Lifelong):
    """The config that `run` takes: the settings, and how their data and model are prepared."""

    def prepare(self, setup: Setup) -> Prepared:
        """Load and check the tasks and the model."""
        return prepare(self, setup)


def run(config: LifelongTrial, seed: int, inputs: Inputs) -> dict[str, float]:
    """Learn the tasks in turn with the configured method, and return the trial's metrics.

    `test/score` and `valid/score` are the means of the tasks' scores after the last task. A search
    has no test data, so it measures forward transfer on the validation data.
    """
    config = config.model_copy(update={"engine": inputs.engine})
    splits = list(inputs.tasks[0].evaluation)
    reported = splits[-1]
    method, network = methods.chosen(config), _network(config, seed, inputs)
    sizes = count_parameters(network)
    learner = Learner(config, network, sizes, inputs.tasks, inputs.smoke)
    matrices: dict[str, list[dict[str, float]]] = {split: [] for split in splits}
    alone: dict[str, float] = {}
    metrics: dict[str, float] = {}
    by_step: dict[str, float] = {}
    for step, task in enumerate(inputs.tasks, 1):
        with scope(f"{step}-{task.name}"):
            method.learn(learner, task)
            for split, matrix in matrices.items():
                matrix.append({t.name: _evaluate(learner, t, split) for t in inputs.tasks[:step]})
                metrics[f"{split}/score"] = fmean(matrix[-1].values())
                metrics[f"{split}/forgetting"] = forgetting(matrix)
                metrics[f"{split}/bwt"] = backward_transfer(matrix)
                metrics |= {f"{split}/{name}": value for name, value in matrix[-1].items()}
            if config.fkt and step > 1:
                with scope("alone"):
                    reference = Learner(config, network, sizes, (task,))
                    method.alone(reference, task)
                    alone[task.name] = _evaluate(reference, task, reported, "alone")
        by_step[f"steps/score/{step}"] = metrics[f"{reported}/score"]
        if config.fkt:
            fkt = metrics[f"{reported}/fkt"] = forward_transfer(matrices[reported], alone)
            if alone:
                by_step[f"steps/fkt/{step}"] = fkt
        metrics |= {f"parameters/{kind}": count for kind, count in learner.parameters().items()}
        log_metrics(metrics, step=step)
        log_progress(step / len(inputs.tasks))
    if config.decoding != "greedy":
        metrics[f"{reported}/greedy/score"] = _greedy_score(learner, reported)
    log_artifact("scores.json", matrices | {"alone": alone})
    log_artifact("routes.json", {name: list(r.layers) for name, r in learner.routes.items()})
    log_artifact("modules.json", {name: list(own) for name, own in learner.selected.items()})
    if learner.scarce:
        log_artifact("caveats.txt", scarce_replay(learner.scarce))
    if config.method != "copy_input":
        keep_model(HANDLER, _final(learner, reported))
    return metrics | by_step


def _network(config: Lifelong, seed: int, inputs: Inputs) -> Network:
    source = inputs.backbone
    return Network(
        backbone=_tiny(source, inputs.new_words) if isinstance(source, Blob) else source,
        layers=inputs.layers,
        reduction_factor=config.reduction_factor,
        new_tokens=config.new_tokens,
        format=config.format,
        precision=config.engine.precision,
        seed=seed,
        lora=config.low_rank,
    )


def _tiny(corpus: Blob[list[str]], new_words: tuple[str, ...]) -> Tiny:
    model = warm_up(VOCABULARY, corpus)
    return add_words(model, new_words) if new_words else model


def _evaluate(learner: Learner, task: Task, split: str, folder: str | None = None) -> float:
    """Return the score of `task` on `split`, and log its predictions.

    If the task's weights have not changed, the predictions come from the store.
    """
    config, network, rows = learner.config, learner.network, task.evaluation[split]
    with scope(f"{split}/{task.name}"):
        if config.method == "copy_input":
            predictions = copy_input(rows)
        else:
            route, top_k = _route(learner, task), _top_k(config)
            predictions = predict(network, on_routes(learner.modules, route), route, rows, top_k)
        log_artifact(f"predictions/{folder or split}/{task.name}.txt", predictions)
        if folder is None:
            log_artifact(f"examples/{split}/{task.name}.json", rows)
        return score(task.metric, predictions, rows)


def _greedy_score(learner: Learner, split: str) -> float:
    """Return the mean score that the learner gets with greedy decoding."""
    greedy = replace(learner, config=learner.config.model_copy(update={"decoding": "greedy"}))
    with scope("greedy"):
        return fmean(_evaluate(greedy, task, split, "greedy") for task in learner.order)


def _final(learner: Learner, split: str) -> Final:
    routes = {task.name: _route(learner, task) for task in learner.order}
    rows = {task.name: task.evaluation[split] for task in learner.order}
    modules = on_routes(learner.modules, *routes.values())
    return Final(learner.network, modules, routes, rows, _top_k(learner.config))


def _route(learner: Learner, task: Task) -> Route:
    return learner.routes.get(task.name, learner.network.bare(task.name))


def _top_k(config: Lifelong) -> int:
    return 1 if config.decoding == "greedy" else config.top_k
