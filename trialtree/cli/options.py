"""The options that commands have in common, and what they come to."""

import os
import shlex
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from trialtree.core.config import Setup
from trialtree.core.console import tell
from trialtree.core.errors import InputError
from trialtree.environment import job_spec
from trialtree.environment.detect import detect_machine
from trialtree.environment.machine import Machine
from trialtree.planning import sweep_file
from trialtree.planning.plan import Plan
from trialtree.store.store import Store
from trialtree.store.sweep_reader import VERSIONED, StoredSweep

HOME = Path(".trialtree")
CATALOG = "trainables.catalog"

Name = Annotated[str, typer.Argument(metavar="NAME_OR_FILE", help="A shipped sweep, or a file.")]
StoredName = Annotated[
    str, typer.Argument(metavar="NAME[@VERSION]", help="A sweep that has run, or its file.")
]
StoredProfile = Annotated[str | None, typer.Option(help="Default: the one that ran last.")]
NewFolder = Annotated[Path, typer.Option(help="A new or empty folder.")]
Home = Annotated[
    Path,
    typer.Option(envvar="TRIALTREE_HOME", help="Holds the store, MLflow's database and logs."),
]
StoreUri = Annotated[
    str | None,
    typer.Option(
        "--store", envvar="TRIALTREE_STORE", help="A folder or s3:// URI. Default: in the home."
    ),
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


def plan_of(
    name: str,
    profile: str | None,
    home: Path,
    data_dir: Path | None,
    settings: Sequence[str] | None,
    only: Sequence[str] | None,
    share: bool = True,
    store_uri: str | None = None,
) -> Plan:
    machine = detect_machine()
    if VERSIONED.fullmatch(name):
        from trialtree.planning.rerun import RerunPlan

        stored = StoredSweep.find(store_of(home, store_uri), name, profile)
        _announce(stored)
        setup = setup_of(home, data_dir, stored.record.profile)
        with redirect_stdout(sys.stderr):
            return RerunPlan(stored, settings or (), setup, machine, only=only or (), share=share)
    loaded = load(name, profile, settings, machine)
    setup = setup_of(home, data_dir, loaded.profile)
    with redirect_stdout(sys.stderr):
        return Plan(loaded, setup, machine, only=only or (), share=share)


def load(
    name: str, profile: str | None, settings: Sequence[str] | None, machine: Machine
) -> sweep_file.LoadedSweep:
    if profile:
        why = "as asked"
    elif len(profiles := sweep_file.profiles_of(name)) == 1:
        profile, why = profiles[0], "because the file has no other"
    elif machine.gpus:
        has = "can start" if machine.scale == "elastic" else "has"
        profile, why = "paper", f"because {machine.noun} {has} a GPU ({machine.gpus[0]})"
    else:
        profile, why = "demo", f"because {machine.noun} has no GPU (choose another with --profile)"
    loaded = sweep_file.load(name, profile, settings or ())
    if sent := job_spec.current():
        parts = {key: getattr(loaded.spec, key) for key in ("config", "variants", "grid")}
        loaded = replace(loaded, spec=loaded.spec.model_copy(update=sent.relocated(parts)))
    unchanged = "" if loaded.spec.profiles else " The file has no profiles, so it runs as written."
    tell(f"{loaded.name}: profile {profile}, {why}.{unchanged}")
    return loaded


def _announce(stored: StoredSweep) -> None:
    from trialtree.planning.rerun import changed_libraries

    record = stored.record
    tell(f"{record.name}: profile {record.profile}, with the code of version {record.version}.")
    if changes := changed_libraries(stored):
        tell(
            f"Warning: these libraries have changed since it ran: {changes}. Finished trials "
            f"stay as they are. `trialtree source {record.name}@{record.version} --output FOLDER` "
            "lists the old versions for pip."
        )


def setup_of(home: Path, data_dir: Path | None, profile: str | None = None) -> Setup:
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


def store_of(home: Path, uri: str | None, *, create: bool = False) -> Store:
    return Store(uri or home.expanduser().resolve() / "store", create=create)


def program() -> str:
    """How to start this program again, whether or not its environment is activated."""
    if sent := job_spec.current():
        return sent.program
    if os.path.dirname(sys.executable) in os.get_exec_path():
        return "trialtree"
    python = Path(sys.executable)
    shown = python.relative_to(Path.cwd()) if python.is_relative_to(Path.cwd()) else python
    return f"{shlex.quote(str(shown))} -m trialtree"
