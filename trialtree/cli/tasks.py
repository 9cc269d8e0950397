"""The commands that work on tasks' data and outputs: `score`, `data` and `sheet`."""

import sys
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated

import typer

from trialtree import sites
from trialtree.cli import declared_tasks
from trialtree.cli.options import (
    CATALOG,
    HOME,
    Catalog,
    DataDir,
    Home,
    Json,
    Name,
    Only,
    Profile,
    Set,
    StoreUri,
    Sweep,
    load,
    plan_of,
    setup_of,
    store_of,
)
from trialtree.core.config import Config, Setup
from trialtree.core.console import print_status, show
from trialtree.errors import InputError
from trialtree.values.function import find


def score(
    task: Annotated[
        str, typer.Argument(help="The task to score. `trialtree data` lists the tasks.")
    ],
    predictions: Annotated[
        Path,
        typer.Option(
            metavar="FILE",
            help="A text file with one prediction per line, in the order of the split's examples.",
        ),
    ],
    split: Annotated[
        str, typer.Option(metavar="valid|test", help="The split that the predictions are for.")
    ] = "test",
    sweep: Sweep = None,
    profile: Profile = None,
    settings: Set = None,
    home: Home = HOME,
    data_dir: DataDir = None,
    catalog: Catalog = CATALOG,
    as_json: Json = False,
) -> None:
    """Score a file of predictions with a task's metrics.

    The predictions may come from any system.
    """
    from trialtree.cli.text_input import read_lines

    if split not in ("valid", "test"):
        raise InputError(f"--split is '{split}', but should be valid or test.")
    setup, lines = setup_of(home, data_dir), read_lines(predictions)
    with redirect_stdout(sys.stderr):
        setup, declared = _own_tasks(sweep, profile, settings, setup, catalog)
        scores = find(catalog).score(task, lines, split, setup, declared)
    show(scores, as_json)


def data(
    tasks: Annotated[
        list[str] | None,
        typer.Argument(help="The tasks to show. Default: the tasks that --sweep declares."),
    ] = None,
    sweep: Sweep = None,
    profile: Profile = None,
    settings: Set = None,
    home: Home = HOME,
    data_dir: DataDir = None,
    catalog: Catalog = CATALOG,
    as_json: Json = False,
) -> None:
    """Download, check and preview the data of tasks.

    This shows the size of each split and the first examples. With neither a task nor --sweep, it
    lists the available tasks.
    """
    with redirect_stdout(sys.stderr):
        setup, declared = _own_tasks(sweep, profile, settings, setup_of(home, data_dir), catalog)
        names, module = tasks or list(declared), find(catalog)
        if sweep and not names:
            raise InputError(
                f"{sweep} declares no tasks under config.tasks. Name the tasks to show."
            )
        if names:
            description = module.describe(names, setup, declared)
        else:
            description = {"tasks": list(module.NAMES)}
    show(description, as_json)


def sheet(
    name: Name,
    output: Annotated[Path, typer.Option(metavar="FILE", help="The CSV file to write.")],
    profile: Profile = None,
    home: Home = HOME,
    store_uri: StoreUri = None,
    data_dir: DataDir = None,
    settings: Set = None,
    only: Only = None,
    catalog: Catalog = CATALOG,
) -> None:
    """Write a sweep's generated sentences as a rating sheet.

    The sheet is a CSV file for people to fill in. It is blind: it doesn't show which system wrote
    a sentence. The sweep must have finished, and you must give the same options that it ran with.
    """
    plan = plan_of(name, profile, home, data_dir, settings, only, store_uri=store_uri)
    if plan.sweep.spec.search:
        raise InputError(f"{name} is a search. Name the sweep file that it wrote for its winner.")
    setup = plan.setup
    store, trials = store_of(home, store_uri, create=True), []
    for trial in plan.trials:
        if (record := store.finished_trial(trial.id, trial.version)) is None:
            raise InputError(
                f"the trial '{trial.name}' has no result in {setup.home}. Run the sweep first, "
                "with the same options."
            )
        artifacts = {file: store.blob(blob) for file, blob in record.artifacts.items()}
        trials.append(SimpleNamespace(axes=trial.axes, artifacts=artifacts))
    print_status(f"Wrote {find(catalog).export_sheet(trials, output)} sentences to {output}")


COMMANDS = (score, data, sheet)


def _own_tasks(
    sweep: str | None, profile: str | None, settings: list[str] | None, setup: Setup, catalog: str
) -> tuple[Setup, dict[str, Config]]:
    """Return the set-up for reading the tasks that `--sweep` declares, and those tasks."""
    if sweep is None:
        if profile or settings:
            raise InputError("--profile and --set apply to a sweep file. Name it with --sweep.")
        return setup, {}
    loaded = load(sweep, profile, settings, sites.current().hardware())
    declared = declared_tasks.tasks(loaded, find(f"{catalog}:OwnTask"))
    return replace(setup, sweep_dir=loaded.folder), declared
