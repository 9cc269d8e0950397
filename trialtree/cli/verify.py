"""The `verify` command."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from trialtree.cli.options import (
    HOME,
    DataDir,
    Home,
    Json,
    StoredName,
    StoredProfile,
    StoreUri,
    plan_of,
    store_of,
)
from trialtree.core.console import print_status
from trialtree.errors import InputError
from trialtree.planning.plan import Plan
from trialtree.store.store import Store
from trialtree.store.sweep_reader import StoredSweep

if TYPE_CHECKING:
    from trialtree.commands.session import Session

Sample = Annotated[
    int, typer.Option(min=1, metavar="N", help="The number of stored stages to compute again.")
]
Tolerance = Annotated[
    float,
    typer.Option(
        min=0,
        metavar="X",
        help="How far a number from a GPU may differ, relative to its size, or to 1 if it is "
        "smaller. Results from a CPU must be equal.",
    ),
]
Seed = Annotated[int, typer.Option(metavar="N", help="The seed with which the sample is drawn.")]


def verify(
    name: StoredName,
    profile: StoredProfile = None,
    home: Home = HOME,
    store_uri: StoreUri = None,
    data_dir: DataDir = None,
    sample: Sample = 10,
    tolerance: Tolerance = 1e-3,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Compute some stored stages again, and compare the results.

    Each stage runs in a new process, with the stored code and the files as they are now. The
    sample takes each kind of stage in turn. The stored results are left as they are.

    The exit status is 1 if any result differs.
    """
    from trialtree.commands import verify as workflow

    store = store_of(home, store_uri)
    record = StoredSweep.find(store, name, profile).record
    version = f"{record.name}@{record.version}"
    plan = plan_of(version, record.profile, home, data_dir, None, None, store_uri=store_uri)
    now = vars(plan.group_spec)
    if other := [k for k in ("workers", "cpus", "device") if record.resources[k] != now[k]]:
        print_status(f"Warning: the sweep ran with other {' and '.join(other)}, so it may differ.")
    pairs = zip(plan.trials_at(ref.axes for ref in record.trials), record.trials, strict=True)
    trials = [replace(trial, version=ref.version) for trial, ref in pairs]
    found = workflow.candidates(plan, trials, store)
    if not found:
        raise InputError(f"{version} has no finished trial whose stages are still stored.")
    chosen = workflow.sampled(found, sample, seed)
    print_status(f"Computing {len(chosen)} of the {len(found)} stored stages again.")
    with checking(plan, store) as session:
        rows = [check.as_json() for check in workflow.run(plan, chosen, session, tolerance)]
    if as_json:
        print(json.dumps({"sweep": record.name, "tolerance": tolerance, "stages": rows}))
    else:
        for row in rows:
            agreement = "equal" if row["exact"] else f"within {tolerance:g}"
            outcome = f"DIFFERS: {row['difference']}" if row["difference"] else agreement
            since = "".join(f"; {change}" for change in row["changed_inputs"])
            print(f"{row['label']} ({row['stage']}) for {row['trial']}: {outcome}{since}")
    if differing := sorted({r["stage"].partition(":")[2] for r in rows if r["difference"]}):
        print_status(
            f"These stages gave other results: {', '.join(differing)}. Such a stage draws "
            "unseeded random numbers, or has an input that was not recorded or has changed. "
            "`sweep --rerun STAGE` computes it again, and keeps the earlier version."
        )
        raise typer.Exit(1)


@contextmanager
def checking(plan: Plan, store: Store, debug: bool = False) -> Iterator["Session"]:
    """Yield a session that computes stored stages again, and writes its output to a log."""
    from trialtree.commands import progress_display
    from trialtree.commands.session import Session, Supervision
    from trialtree.sites.budget import Limits
    from trialtree.store.timings import Timings

    log = progress_display.log_file(plan.setup.home, f"{plan.sweep.name}-verify")
    with (
        progress_display.redirect_output(log) as screen,
        Session(
            store, Timings(store), Limits(), screen, log, supervision=Supervision(debug)
        ) as session,
    ):
        yield session


COMMANDS = (verify,)
