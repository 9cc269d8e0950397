"""Checking and loading a trial's data and model, before any training."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from trainables import pretrained
from trainables.data import tasks
from trainables.data.examples import Example
from trainables.lifelong import synthetic
from trainables.lifelong.config import TINY, Data, Lifelong
from trainables.lifelong.stages import warm_up
from trialtree import Blob, InputError, Prepared, Setup

SYNTHETIC_ROWS = 64


@dataclass(frozen=True)
class Task:
    name: str
    metric: str
    size: int
    """Of the training set."""
    train: Blob[list[Example]]
    evaluation: dict[str, Blob[list[Example]]]
    """The validation and test sets."""


@dataclass(frozen=True)
class Inputs:
    tasks: tuple[Task, ...]
    backbone: pretrained.Pretrained | Blob[list[str]]
    """A model, or the text to warm up the tiny one on."""
    layers: int


def prepare(config: Lifelong, setup: Setup) -> Prepared:
    if config.single_pass and setup.profile != "small":
        raise InputError(
            "config.single_pass is not the paper's recipe, so only --profile small may use it."
        )
    ready = _synthetic(config) if config.model == TINY else _real(config, setup)
    notes = list(ready.notes)
    if config.first_tasks:
        notes.append(f"Only the first {config.first_tasks} tasks of each order.")
    if config.single_pass:
        notes.append(
            "single_pass is on: both losses come from one pass, unlike the paper's recipe."
        )
    return Prepared(ready.inputs, tuple(notes), ready.sources)


def _synthetic(config: Lifelong) -> Prepared:
    _check_length(config, warm_up.POSITIONS)
    loaded = tuple(_synthetic_task(name, config.data) for name in config.tasks)
    note = "Synthetic tasks and a tiny model: these scores say nothing about the paper's."
    sources = {
        f"synthetic/{task.name}/{split}": blob.name.partition(".")[0]
        for task in loaded
        for split, blob in {"train": task.train, **task.evaluation}.items()
    }
    return Prepared(Inputs(loaded, _corpus(), warm_up.LAYERS), (note,), sources)


def _real(config: Lifelong, setup: Setup) -> Prepared:
    data = config.data
    tasks.check(config.tasks, setup, allow_partial=data.allow_partial)
    model = pretrained.resolve(config.model, config.revision)
    shape = json.loads(Path(model.folder(), "config.json").read_text())
    if shape.get("model_type") != "gpt2":
        raise InputError(
            f"config.model: {config.model} is a {shape.get('model_type')}, not GPT-2."
        )
    _check_length(config, shape["n_positions"])
    loaded = [_real_task(name, data, setup) for name in config.tasks]
    notes = [note for _, source in loaded for note in source.notes]
    if data.train_rows or data.eval_rows:
        notes.append(
            f"A small run of {config.model}, not comparable with the paper: at most "
            f"{data.train_rows or 'all'} training and {data.eval_rows or 'all'} test rows a task."
        )
    if data.context_tokens:
        notes.append(f"Inputs are cut to {data.context_tokens} tokens.")
    if "woz" in config.tasks:
        notes.append("woz is WOZ 2.0, which ACM uses; the paper calls its dialogue task MultiWOZ.")
    sources = {name: digest for _, source in loaded for name, digest in source.sources.items()}
    inputs = Inputs(tuple(task for task, _ in loaded), model, shape["n_layer"])
    return Prepared(inputs, tuple(notes), sources | {"model": f"{model.name}@{model.revision}"})


def _check_length(config: Lifelong, positions: int) -> None:
    if config.data.max_tokens > positions:
        raise InputError(
            f"config.data.max_tokens is {config.data.max_tokens}, but the model {config.model} "
            f"reads at most {positions}."
        )


@cache
def _real_task(name: str, data: Data, setup: Setup) -> tuple[Task, tasks.Task]:
    task = tasks.load(
        name,
        setup,
        train_rows=data.train_rows,
        eval_rows=data.eval_rows,
        allow_partial=data.allow_partial,
    )
    return _task(name, task.train, task.valid, task.test), task


@cache
def _synthetic_task(name: str, data: Data) -> Task:
    train = synthetic.examples(name, "train", data.train_rows or SYNTHETIC_ROWS)
    count = data.eval_rows or SYNTHETIC_ROWS
    return _task(name, train, *(synthetic.examples(name, s, count) for s in ("valid", "test")))


def _task(name: str, train: list[Example], valid: list[Example], test: list[Example]) -> Task:
    evaluation = {"valid": Blob(valid), "test": Blob(test)}
    return Task(name, tasks.METRICS[name], len(train), Blob(train), evaluation)


@cache
def _corpus() -> Blob[list[str]]:
    return Blob(synthetic.corpus())
