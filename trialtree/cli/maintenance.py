"""The maintenance commands: `status`, `doctor` and `gc`."""

import json
import sys
from contextlib import nullcontext, redirect_stdout
from typing import Annotated

import typer

from trialtree.cli.options import (
    CATALOG,
    HOME,
    Catalog,
    DataDir,
    Home,
    Json,
    Profile,
    Set,
    StoreUri,
    TrackingUri,
    plan_of,
    setup_of,
    store_of,
)
from trialtree.core.console import size
from trialtree.errors import InputError
from trialtree.values.function import find


def status(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="NAME_OR_FILE",
            help="The name or file of a sweep that has run. Default: all stored sweeps.",
        ),
    ] = None,
    profile: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Show only sweeps that ran with this profile. Default: all profiles, or for a "
            "named sweep the one that ran last.",
        ),
    ] = None,
    home: Home = HOME,
    store_uri: StoreUri = None,
    as_json: Json = False,
) -> None:
    """Show the progress and failures of stored sweeps.

    For each sweep, this counts the trials by status, lists the stages that are running, and gives
    the cause and the traceback of each failure.
    """
    from trialtree.commands import status as sweep_status
    from trialtree.store.leases import live_leases
    from trialtree.store.store import skipping_newer
    from trialtree.store.sweep_reader import StoredSweep

    store = store_of(home, store_uri)
    stored = (StoredSweep(store, s) for s in store.sweeps() if profile in (None, s.profile))
    sweeps = [StoredSweep.find(store, name, profile)] if name else list(stored)
    leases = live_leases(store)
    summaries = []
    for sweep in sweeps:
        with nullcontext() if name else skipping_newer():
            summaries.append(sweep_status.summarise(sweep, leases))
    text = "\n\n".join(map(sweep_status.text, summaries)) or f"{store.uri} holds no such sweep."
    print(json.dumps({"sweeps": summaries}) if as_json else text)


def gc(
    models: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SWEEP",
            help="Also delete the final models of this sweep, given by name or id. Can be "
            "repeated.",
        ),
    ] = None,
    results: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SWEEP",
            help="Delete this sweep from the store entirely, with its scores, predictions and "
            "models. Can be repeated.",
        ),
    ] = None,
    unfinished: Annotated[
        bool,
        typer.Option(
            "--unfinished",
            help="Also delete the checkpoints and weights that stopped or failed sweeps would "
            "resume from.",
        ),
    ] = False,
    yes: Annotated[
        bool, typer.Option("--yes", help="Delete without asking for confirmation.")
    ] = False,
    home: Home = HOME,
    store_uri: StoreUri = None,
    as_json: Json = False,
) -> None:
    """Free disk space by deleting intermediate weights.

    This lists what it would delete, then asks for confirmation. Scores, predictions and final
    models are kept, unless --models or --results names their sweep. It refuses to run while a
    sweep is using the store.
    """
    from trialtree.steps.unfinished import salvage
    from trialtree.store.gc import survey
    from trialtree.store.leases import live_leases

    def refuse_if_in_use() -> None:
        if leases := live_leases(store):
            raise InputError(
                f"process {leases[0].pid} on {leases[0].host} is using {store.uri}. Wait for it "
                "to end, then run gc again."
            )

    store = store_of(home, store_uri)
    refuse_if_in_use()
    salvage(store, is_idle=True)
    sweeps_before = store.sweeps()
    garbage = survey(store, models=models or (), results=results or (), unfinished=unfinished)
    sizes = {kind: sum(entry.size for entry in found) for kind, found in garbage.files.items()}
    lines = [f"In {store.uri}:"] + [
        f"  {kind.replace('_', ' '):22}{size(sizes[kind]):>8} in {len(found):,} files"
        for kind, found in garbage.files.items()
        if found
    ]
    if kept := garbage.kept_for_unfinished:
        lines.append(
            f"  {size(kept)} is kept so that unfinished sweeps can resume. Give --unfinished to "
            "delete it too."
        )
    screen = sys.stderr if as_json else sys.stdout
    print("\n".join(lines), file=screen)
    deleted = False
    if not any(garbage.files.values()) and not garbage.without_model:
        outcome = "Nothing to free."
    elif yes or (sys.stdin.isatty() and typer.confirm("Delete these files?", err=True)):
        refuse_if_in_use()
        if store.sweeps() != sweeps_before:
            raise InputError("a sweep has run since these files were listed. Run gc again.")
        garbage.delete(store)
        deleted = True
        outcome = f"Freed {size(sum(sizes.values()))}."
    else:
        outcome = f"Nothing was deleted. Give --yes to free {size(sum(sizes.values()))}."
    print(outcome, file=screen)
    if as_json:
        print(json.dumps({"bytes": sizes, "kept_for_unfinished": kept, "deleted": deleted}))


def doctor(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="NAME_OR_FILE",
            help="A shipped sweep or a sweep file whose data and models to fetch and check too.",
        ),
    ] = None,
    profile: Profile = None,
    settings: Set = None,
    home: Home = HOME,
    store_uri: StoreUri = None,
    data_dir: DataDir = None,
    tracking_uri: TrackingUri = None,
    catalog: Catalog = CATALOG,
    as_json: Json = False,
) -> None:
    """Check the set-up, and suggest a fix for each problem.

    This checks the devices, the store, MLflow, and what the tasks need, such as data and models.
    The exit status is 1 if any check fails.
    """
    from trialtree.commands import doctor as checks
    from trialtree.commands.doctor import Check, guarded
    from trialtree.tracking.client import embedded_uri

    def check_sweep() -> Check:
        plan = plan_of(name or "", profile, home, data_dir, settings, None, store_uri=store_uri)
        return Check(
            "sweep", "ok", f"{plan.sweep.name} has its data and models, and fits the hardware"
        )

    setup = setup_of(home, data_dir)
    uri = tracking_uri or embedded_uri(setup.home)
    with redirect_stdout(sys.stderr):
        results = [
            guarded("devices", "Reinstall torch, or fix the GPU driver.", checks.devices),
            guarded(
                "storage",
                "Fix this error, or give another --home or --store.",
                lambda: checks.storage(store_of(home, store_uri, create=True)),
            ),
            guarded(
                "tracking",
                "Start the server or correct --tracking-uri. If the database is damaged, move "
                "it away: it is rebuilt from the store.",
                lambda: checks.tracking(uri, setup.home),
            ),
            *(
                Check(need, "warning" if fix else "ok", found, fix)
                for need, found, fix in find(catalog).checkup(setup)
            ),
        ]
        if name:
            results.append(guarded("sweep", "", check_sweep))
    if as_json:
        print(json.dumps({"checks": [check._asdict() for check in results]}))
    else:
        for check in results:
            text = "\n".join(filter(None, [check.found, check.mend]))
            print(f"{check.name:10}{check.state:9}" + text.replace("\n", "\n" + " " * 19))
    raise typer.Exit(int(any(check.state == "failed" for check in results)))


COMMANDS = (status, doctor, gc)
