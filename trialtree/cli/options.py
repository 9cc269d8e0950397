"""The options that several commands share, and the objects that are built from them."""

import os
import shlex
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from trialtree import sites
from trialtree.core import stand_ins
from trialtree.core.config import Setup
from trialtree.core.console import print_status
from trialtree.environment import home_folder, origin
from trialtree.environment.machine import Machine
from trialtree.errors import InputError
from trialtree.planning.plan import Plan
from trialtree.store.store import Store
from trialtree.store.sweep_reader import VERSIONED, StoredSweep
from trialtree.sweep_file import direction, schema, titles

HOME = Path(".trialtree")
CATALOG = "trainables.catalog"

Name = Annotated[
    str,
    typer.Argument(
        metavar="NAME_OR_FILE",
        help="The name of a shipped sweep (see `trialtree list`) or the path of a sweep file. "
        "NAME@last or NAME@VERSION means a stored sweep, with the code that it ran with.",
    ),
]
StoredName = Annotated[
    str,
    typer.Argument(
        metavar="NAME[@VERSION]",
        help="The name or file of a sweep that has run. Without a version (see `trialtree "
        "versions`), this is the version that ran last.",
    ),
]
StoredProfile = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="The profile that the sweep ran with. Default: the one that ran last."
    ),
]
NewFolder = Annotated[
    Path, typer.Option(metavar="DIR", help="The folder to write, which must be new or empty.")
]
Home = Annotated[
    Path,
    typer.Option(
        envvar="TRIALTREE_HOME",
        metavar="DIR",
        help="The folder for trialtree's files: the store, MLflow's database, logs and downloads.",
    ),
]
StoreUri = Annotated[
    str | None,
    typer.Option(
        "--store",
        envvar="TRIALTREE_STORE",
        metavar="DIR_OR_URI",
        help="The folder or s3:// URI where results are stored. Default: store/ in the home "
        "folder (see --home).",
    ),
]
DataDir = Annotated[
    Path | None,
    typer.Option(
        envvar="TRIALTREE_DATA_DIR",
        metavar="DIR",
        help="Read the data sets from this folder instead of downloading them.",
    ),
]
Profile = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="The size to run the sweep at: demo (a tiny model on synthetic data), small (real "
        "data on a CPU) or paper (full size, on GPUs). Default: paper if there is a GPU, "
        "otherwise demo.",
    ),
]
Set = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=YAML",
        help="Override a key of the sweep file, as in --set 'seeds=[1, 2]' or --set "
        "config.epochs=3. Takes precedence over the profile. Can be repeated.",
    ),
]
Only = Annotated[
    list[str] | None,
    typer.Option(
        metavar="AXIS=A,B",
        help="Select only the trials with these values of an axis (variant, seed or a key of "
        "the grid), as in --only seed=1,2. Can be repeated.",
    ),
]
TrackingUri = Annotated[
    str | None,
    typer.Option(
        envvar="MLFLOW_TRACKING_URI",
        metavar="URI",
        help="The MLflow server or database that tracks the runs. Default: an SQLite database "
        "in the home folder (see --home).",
    ),
]
Catalog = Annotated[
    str,
    typer.Option(
        metavar="MODULE", help="The Python module that defines the tasks, their data and metrics."
    ),
]
Sweep = Annotated[
    str | None,
    typer.Option(
        metavar="FILE",
        help="A sweep file that declares your own tasks under config.tasks. --profile and --set "
        "apply to this file.",
    ),
]
Json = Annotated[
    bool, typer.Option("--json", help="Print the result as one JSON object on standard output.")
]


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
    """Return the checked plan of a shipped sweep, a sweep file or a stored `NAME@VERSION`."""
    machine = sites.current().hardware()
    if VERSIONED.fullmatch(name):
        from trialtree.planning.rerun import RerunPlan

        stored = StoredSweep.find(store_of(home, store_uri), name, profile)
        _announce_rerun(stored)
        setup = setup_of(home, data_dir, stored.record.profile)
        with redirect_stdout(sys.stderr):
            rerun = RerunPlan(stored, settings or (), setup, machine, only=only or (), share=share)
            return _with_stored_rounds(rerun)
    loaded = load(name, profile, settings, machine)
    setup = setup_of(home, data_dir, loaded.profile)
    store = Store.existing(store_uri or setup.home / "store")
    with redirect_stdout(sys.stderr):
        plan = Plan(loaded, setup, machine, only=only or (), share=share, store=store)
        return _with_stored_rounds(plan)


def check_credentials(plan: Plan) -> None:
    """Raise `InputError` if trials have to run without a credential that their sweep once had."""
    if refusal := stand_ins.refusal(plan.sweep.spec.model_dump(exclude={"profiles"})):
        store = plan.store
        if not (store and all(store.finished_trial(t.id, t.version) for t in plan.trials)):
            raise InputError(refusal)


def _with_stored_rounds(plan: Plan) -> Plan:
    if plan.reserve:
        from trialtree.commands.rounds import catch_up

        catch_up(plan)
    return plan


def load(
    name: str, profile: str | None, settings: Sequence[str] | None, machine: Machine
) -> schema.LoadedSweep:
    """Load a sweep file, and print which profile it uses and why.

    Inside a job, paths in the settings are changed to point at the job's copies of the files.
    """
    requested = profile
    if profile:
        reason = "as requested"
    elif len(profiles := schema.profiles_of(name)) == 1:
        profile, reason = profiles[0], "because it is the only one in the file"
    elif machine.gpus:
        verb = "can start" if machine.scale == "elastic" else "has"
        profile, reason = "paper", f"because {machine.noun} {verb} a GPU ({machine.gpus[0]})"
    else:
        profile = "demo"
        reason = f"because {machine.noun} has no GPU (choose another with --profile)"
    loaded = schema.load(name, profile, settings or ())
    if sent := origin.current():
        loaded = replace(loaded, spec=loaded.spec.with_paths(sent.relocated))
    # A requested profile reaches `Config.prepare`, so only `demo` would be a false label.
    if not loaded.spec.profiles and requested in (None, "demo"):
        loaded = replace(loaded, spec=loaded.spec.model_copy(update={"profiles": {}}))
    if loaded.spec.profiles and titles.profile_of(loaded):
        print_status(f"{loaded.name}: profile {profile}, {reason}.")
    elif requested:
        print_status(f"{loaded.name}: the file has no profiles, so it runs as written.")
    if loaded.spec.search:
        print_status(direction.explain_search(loaded.spec))
    return loaded


def _announce_rerun(stored: StoredSweep) -> None:
    """Print which stored version runs, and warn if libraries have changed since it last ran."""
    from trialtree.planning.rerun import changed_libraries

    record = stored.record
    profile = f"profile {record.profile}, " if titles.profile_of(record) else ""
    print_status(f"{record.name}: {profile}with the code of version {record.version}.")
    if changes := changed_libraries(stored):
        print_status(
            f"Warning: these libraries have changed since the sweep ran: {changes}. Finished "
            "trials are not run again. To get a requirements.txt with the old versions, run "
            f"`trialtree source {record.name}@{record.version} --output FOLDER`."
        )


def setup_of(home: Path, data_dir: Path | None, profile: str | None = None) -> Setup:
    """Check `--home` and `--data-dir`, and return a `Setup` with their absolute paths."""
    home = home.expanduser().resolve()
    if home.exists() and not home.is_dir():
        raise InputError(f"--home {home} is a file, not a folder.")
    home_folder.refuse_other_contents(home)
    if data_dir is not None:
        data_dir = data_dir.expanduser().resolve()
        if not data_dir.is_dir():
            raise InputError(
                f"the data folder {data_dir} does not exist. Correct --data-dir (or "
                "TRIALTREE_DATA_DIR), or leave it out to download the data."
            )
    return Setup(home, data_dir, profile)


def store_of(home: Path, uri: str | None, *, create: bool = False) -> Store:
    """Open the store at `uri`, or the one in the home if `uri` is not given."""
    return Store(uri or home.expanduser().resolve() / "store", create=create)


def program() -> str:
    """Return the shell command that starts trialtree, even if its environment is not active."""
    if sender := sites.current().sender:
        return sender.program
    if os.path.dirname(sys.executable) in os.get_exec_path():
        return "trialtree"
    python = Path(sys.executable)
    shown = python.relative_to(Path.cwd()) if python.is_relative_to(Path.cwd()) else python
    return f"{shlex.quote(str(shown))} -m trialtree"
