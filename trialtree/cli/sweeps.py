"""`sweep` and `plan`."""

import json
import math
import shlex
import sys
from contextlib import ExitStack, redirect_stdout
from typing import TYPE_CHECKING, Annotated, Any

import typer

from trialtree.cli.options import (
    HOME,
    DataDir,
    Home,
    Json,
    Name,
    Only,
    Profile,
    Set,
    StoreUri,
    TrackingUri,
    plan_of,
    program,
    store_of,
)
from trialtree.core.console import tell
from trialtree.core.errors import InputError, cause_of
from trialtree.core.redaction import without_password
from trialtree.environment import job_spec
from trialtree.planning.plan import Plan
from trialtree.store.store import Store
from trialtree.workflows.budget import Limits, parse_time

if TYPE_CHECKING:
    from trialtree.search.searcher import Searcher

STOPPED = 3

NoShare = Annotated[
    bool, typer.Option("--no-share", help="Each trial computes all its stages itself.")
]
Smoke = Annotated[
    bool,
    typer.Option("--smoke", help="First run each kind of stage for a few steps, and time it."),
]
Price = Annotated[
    float | None,
    typer.Option(envvar="TRIALTREE_PRICE", help="Of a GPU-hour, or else an hour of the machine."),
]
MaxTime = Annotated[
    str | None, typer.Option(metavar="1h30m", help="Stop after this long. Run again, it resumes.")
]
MaxGpuHours = Annotated[float | None, typer.Option(help="Stop when workers have held so many.")]
CheckpointEvery = Annotated[
    str, typer.Option(metavar="5m", help="How often a long stage saves its progress.")
]


def sweep(
    name: Name,
    profile: Profile = None,
    home: Home = HOME,
    store_uri: StoreUri = None,
    data_dir: DataDir = None,
    settings: Set = None,
    only: Only = None,
    no_share: NoShare = False,
    smoke: Smoke = False,
    price: Price = None,
    max_time: MaxTime = None,
    max_gpu_hours: MaxGpuHours = None,
    checkpoint_every: CheckpointEvery = "5m",
    tracking_uri: TrackingUri = None,
    as_json: Json = False,
) -> None:
    """Show the plan, run what is missing, then print the table. Run again, it resumes."""
    limits = Limits.parse(max_time, max_gpu_hours)
    every = parse_time("--checkpoint-every", checkpoint_every)
    _check(price)
    checked = plan_of(name, profile, home, data_dir, settings, only, not no_share, store_uri)
    for note in checked.notes:
        tell(f"Note: {note}")
    if max_gpu_hours and not checked.group_spec.gpus:
        tell("Note: this sweep uses no GPU, so --max-gpu-hours won't stop it. --max-time would.")

    from trialtree.store.timings import Timings
    from trialtree.tracking import client
    from trialtree.workflows import progress_display, run_sweep
    from trialtree.workflows.cost.summary import cost_summary
    from trialtree.workflows.session import Session

    store = store_of(home, store_uri, create=True)
    damaged_before = store.damaged()
    checked.setup.home.mkdir(parents=True, exist_ok=True)
    uri = tracking_uri or client.embedded_uri(checked.setup.home)
    with ExitStack() as stack:
        if checked.sweep.spec.search:
            from trialtree.workflows import run_search as searching

            stack.enter_context(searching.sole_searcher(checked, store))
        with redirect_stdout(sys.stderr):
            search = _search(checked, store)
            ahead = cost_summary(checked, search, store, price)
        if smoke:
            tell(ahead.text())
            _smoke(checked, search, store, limits)
            with redirect_stdout(sys.stderr):
                ahead = cost_summary(checked, search, store, price)
        tell(ahead.text())
        if ahead.cost.seconds.low > limits.seconds or ahead.cost.gpu_hours.low > limits.gpu_hours:
            tell("The limit is below the plan's low end, so expect this run to stop early.")
        log = progress_display.log_file(checked.setup.home, checked.sweep.name)
        tell(f"Log{', on the head' if job_spec.current() else ''}: {log}")
        screen = stack.enter_context(progress_display.noise_to(log))
        session = stack.enter_context(Session(store, Timings(store), limits, screen, log, every))
        outcome = (
            searching.run(search, session, uri) if search else run_sweep.run(checked, session, uri)
        )
    outcome.summary["damaged"] = sorted(store.damaged() - damaged_before)
    if as_json:
        tell(f"\n{outcome.text}")
        print(json.dumps(outcome.summary | {"plan": ahead.as_json()}))
    else:
        print(f"\n{outcome.text}", flush=True)
    _conclude(outcome.summary, outcome.errors)
    options = "" if home == HOME else f" --home {shlex.quote(str(home))}"
    if store_uri:
        options += f" --store {shlex.quote(store.uri)}"
    if tracking_uri:
        options += f" --tracking-uri {shlex.quote(without_password(uri))}"
    if sent := job_spec.current():
        options = sent.reach
    tell(f"Open the runs in MLflow: {program()} ui{options}")
    raise typer.Exit(STOPPED if session.stopped_by else 1 if outcome.errors else 0)


def plan(
    name: Name,
    profile: Profile = None,
    home: Home = HOME,
    store_uri: StoreUri = None,
    data_dir: DataDir = None,
    settings: Set = None,
    only: Only = None,
    no_share: NoShare = False,
    smoke: Smoke = False,
    price: Price = None,
    as_json: Json = False,
) -> None:
    """Show what a sweep would run and cost. Without --smoke, nothing runs."""
    _check(price)
    checked = plan_of(name, profile, home, data_dir, settings, only, not no_share, store_uri)

    from trialtree.workflows.cost.summary import cost_summary

    store = store_of(home, store_uri, create=True)
    with redirect_stdout(sys.stderr):
        search = _search(checked, store)
        if smoke:
            _smoke(checked, search, store, Limits())
        ahead = cost_summary(checked, search, store, price)
    about = {"sweep": checked.sweep.name, "profile": checked.sweep.profile}
    print(
        json.dumps(about | ahead.as_json() | {"notes": checked.notes}) if as_json else ahead.text()
    )


COMMANDS = (sweep, plan)


def _check(price: float | None) -> None:
    if price is not None and not 0 <= price < math.inf:
        raise InputError(f"--price is {price:g}, but should be 0 or more.")


def _search(checked: Plan, store: Store) -> "Searcher | None":
    if not checked.sweep.spec.search:
        return None
    from trialtree.search.searcher import Searcher
    from trialtree.search.study import open_storage

    checked.setup.home.mkdir(parents=True, exist_ok=True)
    return Searcher(checked, store, open_storage(checked.setup.home))


def _smoke(checked: Plan, search: "Searcher | None", store: Store, limits: Limits) -> None:
    """Ends the command unless every shortened trial finishes."""
    from trialtree.workflows import progress_display, smoke

    with redirect_stdout(sys.stderr):
        short, trials = smoke.trials_of(checked, search)
    log = progress_display.log_file(checked.setup.home, f"{checked.sweep.name}-smoke")
    with progress_display.noise_to(log) as screen:
        errors, stopped_by = smoke.run(short, trials, store, limits, screen, log)
    for name, error in errors.items():
        tell(f"\nFailed in the smoke run: {name}: {error.strip()}")
    if stopped_by:
        tell(f"Stopped by {stopped_by}, in the smoke run.")
    if errors or stopped_by:
        raise typer.Exit(STOPPED if stopped_by else 1)


def _conclude(summary: dict[str, Any], errors: dict[str, str]) -> None:
    from trialtree.core.console import duration

    tell("")
    for lead, part in (
        ("Executed", summary),
        ("To confirm, executed", summary.get("confirmation")),
    ):
        if part:
            stages, seconds = part["stages"], part["stage_seconds"]
            tell(
                f"{lead} {stages['executed']} of the {stages['requested']} stages requested, in "
                f"{duration(seconds['executed'])} of worker time; unshared they take "
                f"{duration(seconds['unshared'])}."
            )
    for path in summary["damaged"]:
        tell(f"Damaged, so set aside and computed again where needed: {path}")
    for name, error in errors.items():
        tell(f"Failed: {name}: {cause_of(error)}")
    if errors:
        tell("Each failed run's `error` tag in MLflow has the traceback, and so has --json.")
    if summary["stopped_by"]:
        tell(f"Stopped by {summary['stopped_by']}. Finished stages are kept: run again to go on.")
    if search := summary.get("search"):
        tell(f"The report and plots are in {search['folder']}")
        if search["sweep_file"]:
            tell(f"Run the winner: {program()} sweep {shlex.quote(search['sweep_file'])}")
        where = ", on the head" if job_spec.current() else ""
        tell(f"Browse the study{where}: optuna-dashboard {shlex.quote(search['storage'])}")
