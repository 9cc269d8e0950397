"""A lifelong trial: learn the tasks in turn, and after each score all so far."""

from collections.abc import Sequence
from statistics import fmean

from trainables.lifelong.config import Lifelong
from trainables.lifelong.dmea import Dmea
from trainables.lifelong.inputs import Inputs, Task
from trainables.lifelong.network import Format, Network, Route, on_routes
from trainables.lifelong.stages.copy_input import copy_input
from trainables.lifelong.stages.predict import predict
from trainables.lifelong.stages.score import score
from trainables.lifelong.stages.warm_up import warm_up
from trainables.lifelong.synthetic import VOCABULARY
from trialtree import Blob, log_artifact, log_metrics, log_progress, scope

SPLITS = ("valid", "test")


def run(config: Lifelong, seed: int, inputs: Inputs) -> dict[str, float]:
    """`test/score` is the mean of the tasks' scores after the last task; so is `valid/score`."""
    learner = Dmea(config, _network(config, seed, inputs))
    history: dict[str, list[dict[str, float]]] = {split: [] for split in SPLITS}
    metrics: dict[str, float] = {}
    for step, task in enumerate(inputs.tasks, 1):
        with scope(f"{step}-{task.name}"):
            if config.method == "dmea":
                learner.learn(task)
            for split, rows in history.items():
                rows.append({t.name: _evaluate(learner, t, split) for t in inputs.tasks[:step]})
                metrics[f"{split}/score"] = fmean(rows[-1].values())
                metrics |= {f"{split}/{name}": value for name, value in rows[-1].items()}
        log_metrics(metrics, step=step)
        log_progress(step / len(inputs.tasks))
    log_artifact("scores.json", history)
    log_artifact("routes.json", {name: route.layers for name, route in learner.routes.items()})
    return metrics | {f"{split}/forgetting": forgetting(rows) for split, rows in history.items()}


def forgetting(history: Sequence[dict[str, float]]) -> float:
    """The mean, over all tasks but the last, of the best earlier score less the final one."""
    *earlier, final = history
    drops = [
        max(row[task] for row in earlier if task in row) - final[task] for task in list(final)[:-1]
    ]
    return fmean(drops) if drops else 0.0


def _network(config: Lifelong, seed: int, inputs: Inputs) -> Network:
    source = inputs.backbone
    return Network(
        backbone=warm_up(VOCABULARY, source) if isinstance(source, Blob) else source,
        layers=inputs.layers,
        reduction_factor=config.reduction_factor,
        new_tokens=config.new_tokens,
        format=Format(config.data.max_tokens, config.data.context_tokens, config.single_pass),
        precision=config.engine.precision,
        seed=seed,
    )


def _evaluate(learner: Dmea, task: Task, split: str) -> float:
    """A task whose modules haven't changed finds its predictions in the store."""
    config, network, rows = learner.config, learner.network, task.evaluation[split]
    with scope(f"{split}/{task.name}"):
        if config.method == "copy_input":
            predictions = copy_input(rows)
        else:
            route = learner.routes.get(task.name, Route(task.name, ({},) * network.layers))
            top_k = 1 if config.decoding == "greedy" else config.top_k
            predictions = predict(network, on_routes(learner.modules, route), route, rows, top_k)
        log_artifact(f"predictions/{split}/{task.name}.txt", predictions)
        return score(task.metric, predictions, rows)
