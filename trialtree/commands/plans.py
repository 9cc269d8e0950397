"""Turns the choice of a sweep into its checked plan."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path

from trialtree import sites
from trialtree.commands.requests import SweepChoice
from trialtree.core import stand_ins
from trialtree.core.config import Setup
from trialtree.core.console import print_status
from trialtree.environment import home_folder, origin
from trialtree.environment.machine import Machine
from trialtree.errors import InputError
from trialtree.execution import output
from trialtree.planning.plan import Plan
from trialtree.reuse import revision
from trialtree.store.store import Store
from trialtree.store.sweep_reader import VERSIONED, StoredSweep
from trialtree.sweep_file import direction, schema, titles


def plan_of(choice: SweepChoice) -> Plan:
    """Return the checked plan of a shipped sweep, a sweep file or a stored `NAME@VERSION`."""
    machine, only, share = sites.current().hardware(), choice.only, choice.share
    if VERSIONED.fullmatch(choice.name):
        if choice.code:
            raise InputError(f"{choice.name} has its stored code. With --code, name a sweep file.")
        from trialtree.planning.rerun import RerunPlan

        stored = StoredSweep.find(choice.open_store(), choice.name, choice.profile)
        _announce_rerun(stored)
        setup = setup_of(choice.home, choice.data_dir, stored.record.profile)
        with redirect_stdout(sys.stderr):
            rerun = RerunPlan(stored, choice.settings, setup, machine, only=only, share=share)
            return _with_stored_rounds(rerun)
    code = sites.current().revision(choice.name, choice.code)
    with revision.at(code), redirect_stdout(sys.stderr):
        loaded = load(choice.name, choice.profile, choice.settings, machine)
        setup = setup_of(choice.home, choice.data_dir, loaded.profile)
        store = Store.existing(choice.store or setup.home / "store")
        plan = Plan(loaded, setup, machine, only=only, share=share, store=store)
        return _with_stored_rounds(plan)


@contextmanager
def planning() -> Iterator[None]:
    """Keep the user's code from the command's result, its arguments and its input."""
    with redirect_stdout(sys.stderr), output.no_prompts():
        yield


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
    name: str, profile: str | None, settings: Sequence[str], machine: Machine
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
    loaded = schema.load(name, profile, settings)
    if sent := origin.current():
        loaded = replace(loaded, spec=loaded.spec.with_paths(sent.relocated))
    # A requested profile reaches `Config.prepare`, so only `demo` would be a false label.
    if not loaded.spec.profiles and requested in (None, "demo"):
        loaded = replace(loaded, spec=loaded.spec.model_copy(update={"profiles": {}}))
    if loaded.spec.profiles and titles.profile_of(loaded):
        print_status(f"{loaded.name}: profile {profile}, {reason}.")
    elif requested:
        print_status(f"{loaded.name}: the file has no profiles, so it runs as written.")
    if loaded.spec.search and direction.of_search(loaded.spec).sign:  # Else the plan refuses it.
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
    home_folder.check(home)
    if data_dir is not None:
        data_dir = data_dir.expanduser().resolve()
        if not data_dir.is_dir():
            raise InputError(
                f"the data folder {data_dir} does not exist. Correct --data-dir (or "
                "TRIALTREE_DATA_DIR), or leave it out to download the data."
            )
    return Setup(home, data_dir, profile)
