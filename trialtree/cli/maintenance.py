"""`status`, `doctor` and `gc`."""

import json
import sys
from contextlib import redirect_stdout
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
from trialtree.core.errors import InputError
from trialtree.core.function import find

OptionalName = Annotated[str | None, typer.Argument(metavar="[NAME_OR_FILE]")]


def status(
    name: OptionalName = None,
    profile: Annotated[str | None, typer.Option(help="Default: every stored one.")] = None,
    home: Home = HOME,
    store_uri: StoreUri = None,
    as_json: Json = False,
) -> None:
    """Show the progress and failures of one stored sweep, or of all."""
    from trialtree.store.leases import live_leases
    from trialtree.store.store import skipping_newer
    from trialtree.store.sweep_reader import StoredSweep
    from trialtree.workflows import status as standing

    store = store_of(home, store_uri)
    stored = (StoredSweep(store, s) for s in store.sweeps() if profile in (None, s.profile))
    sweeps = [StoredSweep.find(store, name, profile)] if name else list(stored)
    leases = live_leases(store)
    found = []
    for sweep in sweeps:
        with skipping_newer():
            found.append(standing.about(sweep, leases))
    text = "\n\n".join(map(standing.text, found)) or f"{store.uri} holds no such sweep."
    print(json.dumps({"sweeps": found}) if as_json else text)


def gc(
    models: Annotated[
        list[str] | None, typer.Option(metavar="SWEEP", help="Also this sweep's final models.")
    ] = None,
    results: Annotated[
        list[str] | None,
        typer.Option(metavar="SWEEP", help="All of this sweep: scores, predictions and models."),
    ] = None,
    unfinished: Annotated[
        bool, typer.Option("--unfinished", help="Also what unfinished sweeps would resume from.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Delete without asking.")] = False,
    home: Home = HOME,
    store_uri: StoreUri = None,
    as_json: Json = False,
) -> None:
    """Show, then free, intermediate weights. Scores, predictions and final models stay."""
    from trialtree.store.gc import survey
    from trialtree.store.leases import live_leases

    def refuse_if_in_use() -> None:
        for lease in live_leases(store):
            raise InputError(
                f"process {lease.pid} on {lease.host} is using {store.uri}. Let it end first."
            )

    store = store_of(home, store_uri)
    refuse_if_in_use()
    surveyed = store.sweeps()
    garbage = survey(store, models=models or (), results=results or (), unfinished=unfinished)
    sizes = {kind: sum(entry.size for entry in found) for kind, found in garbage.files.items()}
    lines = [f"In {store.uri}:"] + [
        f"  {kind.replace('_', ' '):22}{size(sizes[kind]):>8} in {len(found):,} files"
        for kind, found in garbage.files.items()
        if found
    ]
    if held := garbage.kept_for_unfinished:
        lines.append(f"  {size(held)} stay for unfinished sweeps; --unfinished frees them too.")
    screen = sys.stderr if as_json else sys.stdout
    print("\n".join(lines), file=screen)
    if not any(garbage.files.values()) and not garbage.without_model:
        outcome, yes = "Nothing to free.", False
    elif yes := yes or (sys.stdin.isatty() and typer.confirm("Delete these?", err=True)):
        refuse_if_in_use()
        if store.sweeps() != surveyed:
            raise InputError("a sweep has run since these files were listed. Run gc again.")
        garbage.delete(store)
        outcome = f"Freed {size(sum(sizes.values()))}."
    else:
        outcome = f"Nothing was deleted. --yes frees {size(sum(sizes.values()))}."
    print(outcome, file=screen)
    if as_json:
        print(json.dumps({"bytes": sizes, "kept_for_unfinished": held, "deleted": yes}))


def doctor(
    name: OptionalName = None,
    profile: Profile = None,
    settings: Set = None,
    home: Home = HOME,
    store_uri: StoreUri = None,
    data_dir: DataDir = None,
    tracking_uri: TrackingUri = None,
    catalog: Catalog = CATALOG,
    as_json: Json = False,
) -> None:
    """Check the set-up, and say how to mend it. Given a sweep, also fetch and check its inputs."""
    from trialtree.tracking.client import embedded_uri
    from trialtree.workflows import doctor as checks
    from trialtree.workflows.doctor import Check, guarded

    def inputs() -> Check:
        plan = plan_of(name or "", profile, home, data_dir, settings, None)
        return Check("sweep", "ok", f"{plan.sweep.name} has its data and models, and fits")

    setup = setup_of(home, data_dir)
    uri = tracking_uri or embedded_uri(setup.home)
    with redirect_stdout(sys.stderr):
        found = [
            guarded("devices", "Reinstall torch, or mend the GPU's driver.", checks.devices),
            guarded(
                "storage",
                "Mend that, or give another --home or --store.",
                lambda: checks.storage(store_of(home, store_uri, create=True)),
            ),
            guarded(
                "tracking",
                "Start the server or correct --tracking-uri. A damaged database can be moved "
                "away, as it is rebuilt from the store.",
                lambda: checks.tracking(uri, setup.home),
            ),
            *(
                Check(need, "warning" if mend else "ok", seen, mend)
                for need, seen, mend in find(catalog).checkup(setup)
            ),
            *([guarded("sweep", "", inputs)] if name else []),
        ]
    if as_json:
        print(json.dumps({"checks": [check._asdict() for check in found]}))
    else:
        for check in found:
            text = "\n".join(filter(None, [check.found, check.mend]))
            print(f"{check.name:10}{check.state:9}" + text.replace("\n", "\n" + " " * 19))
    raise typer.Exit(int(any(check.state == "failed" for check in found)))


COMMANDS = (status, doctor, gc)
