"""The command line. Heavy imports wait inside the commands, so that bad input is told at once."""

import json
import os
import shlex
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Annotated

import typer

from trialtree import declared, sweepfile
from trialtree.config import Config, Setup
from trialtree.errors import InputError, TrialtreeError
from trialtree.function import find
from trialtree.machine import Machine
from trialtree.plan import Plan, make_plan
from trialtree.printing import show

if TYPE_CHECKING:
    from trialtree.runner import Outcome

app = typer.Typer(
    help="Ablations and sweeps on Ray, where work that trials share is done once.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

HOME = Path(".trialtree")
CATALOG = "trainables.catalog"

Name = Annotated[str, typer.Argument(metavar="NAME_OR_FILE", help="A shipped sweep, or a file.")]
Home = Annotated[
    Path,
    typer.Option(envvar="TRIALTREE_HOME", help="Holds the store, MLflow's database and logs."),
]
DataDir = Annotated[
    Path | None,
    typer.Option(envvar="TRIALTREE_DATA_DIR", help="Read data here instead of downloading it."),
]
Profile = Annotated[
    str | None, typer.Option(help="demo, small or paper. Default: paper with a GPU, else demo.")
]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=YAML", help="Change a dotted key, after the profile."),
]
Only = Annotated[
    list[str] | None, typer.Option(metavar="AXIS=A,B", help="Take only these values of an axis.")
]
TrackingUri = Annotated[
    str | None,
    typer.Option(envvar="MLFLOW_TRACKING_URI", help="Default: an SQLite database in the home."),
]
Catalog = Annotated[str, typer.Option(help="The module that knows the tasks.")]
Sweep = Annotated[
    str | None, typer.Option(metavar="FILE", help="A sweep file that declares tasks of your own.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


@app.command()
def sweep(
    name: Name,
    profile: Profile = None,
    home: Home = HOME,
    data_dir: DataDir = None,
    settings: Set = None,
    only: Only = None,
    no_share: Annotated[
        bool, typer.Option("--no-share", help="Each trial computes all its stages itself.")
    ] = False,
    tracking_uri: TrackingUri = None,
    as_json: Json = False,
) -> None:
    """Run what is missing, then print the table. Run again, it resumes."""
    machine = Machine.detect()
    setup, plan = _plan(name, profile, home, data_dir, settings, only, machine, not no_share)
    for note in plan.notes:
        _tell(f"Note: {note}")

    from trialtree import runner, tracking

    uri = tracking_uri or tracking.embedded_uri(setup.home)
    outcome = runner.run(plan, machine, setup.home, uri)
    if as_json:
        _tell(f"\n{outcome.table}")
        print(json.dumps(outcome.summary))
    else:
        print(f"\n{outcome.table}", flush=True)
    options = "" if home == HOME else f" --home {shlex.quote(str(home))}"
    if tracking_uri:
        options += f" --tracking-uri {shlex.quote(tracking.without_password(uri))}"
    _conclude(outcome, f"{_command()} ui{options}")
    raise typer.Exit(1 if outcome.errors else 0)


@app.command("list")
def list_sweeps(as_json: Json = False) -> None:
    """Show the shipped sweeps."""
    about = {name: sweepfile.load(name, "demo").spec.description for name in sweepfile.shipped()}
    if as_json:
        print(json.dumps({"sweeps": [{"name": n, "description": d} for n, d in about.items()]}))
    else:
        show(about, as_json)


@app.command()
def score(
    task: str,
    predictions: Annotated[Path, typer.Option(help="One output a line, in the data's order.")],
    split: Annotated[str, typer.Option(help="valid or test.")] = "test",
    sweep: Sweep = None,
    profile: Profile = None,
    settings: Set = None,
    home: Home = HOME,
    data_dir: DataDir = None,
    catalog: Catalog = CATALOG,
    as_json: Json = False,
) -> None:
    """Score any system's outputs."""
    from trialtree.textfile import read_lines

    if split not in ("valid", "test"):
        raise InputError(f"--split is '{split}', but should be valid or test.")
    setup, lines = _setup(home, data_dir), read_lines(predictions)
    with redirect_stdout(sys.stderr):
        setup, own = _own_tasks(sweep, profile, settings, setup, catalog)
        scores = find(catalog).score(task, lines, split, setup, own)
    show(scores, as_json)


@app.command()
def data(
    tasks: Annotated[
        list[str] | None, typer.Argument(help="Default: the sweep's own, or else a list of all.")
    ] = None,
    sweep: Sweep = None,
    profile: Profile = None,
    settings: Set = None,
    home: Home = HOME,
    data_dir: DataDir = None,
    catalog: Catalog = CATALOG,
    as_json: Json = False,
) -> None:
    """Fetch and check tasks' data, and show their sizes and first examples."""
    with redirect_stdout(sys.stderr):
        setup, own = _own_tasks(sweep, profile, settings, _setup(home, data_dir), catalog)
        names, known = tasks or list(own), find(catalog)
        if sweep and not names:
            raise InputError(f"{sweep} declares no tasks under config.tasks. Name those to show.")
        about = known.describe(names, setup, own) if names else {"tasks": list(known.NAMES)}
    show(about, as_json)


@app.command()
def sheet(
    name: Name,
    output: Annotated[Path, typer.Option(help="The CSV file to write.")],
    profile: Profile = None,
    home: Home = HOME,
    data_dir: DataDir = None,
    settings: Set = None,
    only: Only = None,
    catalog: Catalog = CATALOG,
) -> None:
    """Write a finished sweep's sentences as a blind sheet, for people to rate."""
    from trialtree.store import Store

    setup, plan = _plan(name, profile, home, data_dir, settings, only, Machine.detect(), True)
    store, trials = Store(setup.home / "store"), []
    for trial in plan.trials:
        if (record := store.finished_trial(trial.id, trial.version)) is None:
            raise InputError(
                f"the trial '{trial.name}' has no result in {setup.home}. Run the sweep first, "
                "with the same options."
            )
        artifacts = {file: store.blob(blob) for file, blob in record.artifacts.items()}
        trials.append(SimpleNamespace(axes=trial.axes, artifacts=artifacts))
    _tell(f"Wrote {find(catalog).export_sheet(trials, output)} sentences to {output}")


@app.command()
def ui(
    home: Home = HOME,
    tracking_uri: TrackingUri = None,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 5000,
) -> None:
    """Serve the MLflow UI on this machine."""
    from trialtree.ui import serve

    serve(home.expanduser().resolve(), tracking_uri, port)


def main(arguments: Sequence[str] | None = None) -> None:
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        app(arguments, prog_name="trialtree")
    except TrialtreeError as error:
        _tell(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)


def _plan(
    name: str,
    profile: str | None,
    home: Path,
    data_dir: Path | None,
    settings: list[str] | None,
    only: list[str] | None,
    machine: Machine,
    share: bool,
) -> tuple[Setup, Plan]:
    loaded = _load(name, profile, settings, machine)
    setup = _setup(home, data_dir, loaded.profile)
    with redirect_stdout(sys.stderr):
        return setup, make_plan(loaded, setup, machine, only=only or (), share=share)


def _own_tasks(
    sweep: str | None, profile: str | None, settings: list[str] | None, setup: Setup, catalog: str
) -> tuple[Setup, dict[str, Config]]:
    if sweep is None:
        if profile or settings:
            raise InputError("--profile and --set apply to a sweep file. Name it with --sweep.")
        return setup, {}
    loaded = _load(sweep, profile, settings, Machine.detect())
    own = declared.tasks(loaded, find(f"{catalog}:OwnTask"))
    return replace(setup, sweep_dir=loaded.folder), own


def _load(
    name: str, profile: str | None, settings: list[str] | None, machine: Machine
) -> sweepfile.Loaded:
    if profile:
        why = "as asked"
    elif machine.gpus:
        profile, why = "paper", f"because this machine has a GPU ({machine.gpus[0]})"
    else:
        profile, why = "demo", "because this machine has no GPU (choose another with --profile)"
    loaded = sweepfile.load(name, profile, settings or ())
    unchanged = "" if loaded.spec.profiles else " The file has no profiles, so it runs as written."
    _tell(f"{loaded.name}: profile {profile}, {why}.{unchanged}")
    return loaded


def _setup(home: Path, data_dir: Path | None, profile: str | None = None) -> Setup:
    home = home.expanduser().resolve()
    if home.exists() and not home.is_dir():
        raise InputError(f"--home {home} is a file, not a folder.")
    if data_dir is not None:
        data_dir = data_dir.expanduser().resolve()
        if not data_dir.is_dir():
            raise InputError(
                f"the data folder {data_dir} does not exist. Correct --data-dir (or "
                "TRIALTREE_DATA_DIR), or leave it out to download the data."
            )
    return Setup(home, data_dir, profile)


def _conclude(outcome: "Outcome", open_ui: str) -> None:
    from trialtree.display import duration

    stages, seconds = outcome.summary["stages"], outcome.summary["stage_seconds"]
    _tell(
        f"\nExecuted {stages['executed']} of the {stages['requested']} stages requested, in "
        f"{duration(seconds['executed'])} of worker time; unshared they take "
        f"{duration(seconds['unshared'])}."
    )
    for name, error in outcome.errors.items():
        lines = error.strip().splitlines()
        stage = f"{lines[0]} " if lines[0].startswith("stage ") and len(lines) > 1 else ""
        _tell(f"Failed: {name}: {stage}{lines[-1]}")
    if outcome.errors:
        _tell("Each failed run's `error` tag in MLflow has the traceback, and so has --json.")
    _tell(f"Open the runs in MLflow: {open_ui}")


def _command() -> str:
    """How to start this program again, whether or not its environment is activated."""
    if os.path.dirname(sys.executable) in os.get_exec_path():
        return "trialtree"
    python = Path(sys.executable)
    shown = python.relative_to(Path.cwd()) if python.is_relative_to(Path.cwd()) else python
    return f"{shlex.quote(str(shown))} -m trialtree"


def _tell(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
