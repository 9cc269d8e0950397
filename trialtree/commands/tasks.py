"""The commands that work on tasks' data and outputs: `score`, `data` and `sheet`."""

import sys
from contextlib import redirect_stdout
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from trialtree import sites
from trialtree.commands.plans import load, plan_of, setup_of
from trialtree.commands.requests import (
    Answer,
    DataRequest,
    ScoreRequest,
    SheetRequest,
    SweepChoice,
)
from trialtree.commands.text_input import read_lines
from trialtree.core.config import Config, Setup
from trialtree.core.console import aligned
from trialtree.core.validation import checked
from trialtree.errors import InputError
from trialtree.sweep_file.nested import merge
from trialtree.sweep_file.schema import LoadedSweep
from trialtree.values.function import find


def score(request: ScoreRequest) -> Answer:
    """Score a file of predictions."""
    if request.split not in ("valid", "test"):
        raise InputError(f"--split is '{request.split}', but should be valid or test.")
    lines = read_lines(request.predictions)
    with redirect_stdout(sys.stderr):
        setup, declared = _own_tasks(request)
        scores = find(request.catalog).score(request.task, lines, request.split, setup, declared)
    return Answer(data=scores, text=aligned(scores))


def data(request: DataRequest) -> Answer:
    """Describe the data of tasks, or list the tasks."""
    with redirect_stdout(sys.stderr):
        setup, declared = _own_tasks(request)
        names, module = list(request.tasks or declared), find(request.catalog)
        if request.sweep and not names:
            raise InputError(
                f"{request.sweep} declares no tasks under config.tasks. Name the tasks to show."
            )
        found = module.describe(names, setup, declared) if names else {"tasks": list(module.NAMES)}
    return Answer(data=found, text=aligned(found))


def sheet(request: SheetRequest) -> Answer:
    """Write the rating sheet of a finished sweep."""
    plan = plan_of(SweepChoice.within(request))
    if plan.sweep.spec.search:
        raise InputError(
            f"{request.name} is a search. Name the sweep file that it wrote for its winner."
        )
    store, trials = request.open_store(create=True), []
    for trial in plan.trials:
        if (record := store.finished_trial(trial.id, trial.version)) is None:
            raise InputError(
                f"the trial '{trial.name}' has no result in {plan.setup.home}. Run the sweep "
                "first, with the same options."
            )
        artifacts = {file: store.blob(blob) for file, blob in record.artifacts.items()}
        trials.append(SimpleNamespace(axes=trial.axes, artifacts=artifacts))
    count = find(request.catalog).export_sheet(trials, request.output)
    return Answer(remarks=f"Wrote {count} sentences to {request.output}")


def _own_tasks(request: ScoreRequest | DataRequest) -> tuple[Setup, dict[str, Config]]:
    """Return the set-up for reading the tasks that `--sweep` declares, and those tasks."""
    setup = setup_of(request.home, request.data_dir)
    if request.sweep is None:
        if request.profile or request.settings:
            raise InputError("--profile and --set apply to a sweep file. Name it with --sweep.")
        return setup, {}
    loaded = load(request.sweep, request.profile, request.settings, sites.current().hardware())
    declared = _declared(loaded, find(f"{request.catalog}:OwnTask"))
    return replace(setup, sweep_dir=loaded.folder), declared


def _declared(sweep: LoadedSweep, declaration: type[Config]) -> dict[str, Config]:
    """Return the tasks under `config.tasks` and those that the variants add, by name.

    If a variant declares a task differently from an earlier variant, its version is named
    `name@variant`.
    """
    found: dict[str, Config] = {}
    for variant, changes in sweep.spec.variants.items():
        where = sweep.where(variant)
        declared: Any = merge(sweep.spec.config, changes or {}).get("tasks") or {}
        if not isinstance(declared, dict):
            raise InputError(f"{where}: config.tasks should map each task's name to its settings.")
        for name, settings in declared.items():
            task = checked(declaration, settings or {}, where, f"config.tasks.{name}")
            if found.setdefault(name, task) != task:
                found[f"{name}@{variant}"] = task
    return found
