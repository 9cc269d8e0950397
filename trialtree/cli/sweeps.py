"""The `sweep` and `plan` commands."""

import json
import math
import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trialtree import sites
from trialtree.cli import debugging
from trialtree.cli.closing import print_closing_lines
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
    check_credentials,
    plan_of,
    store_of,
)
from trialtree.commands import databases
from trialtree.commands.failures import REPEATED_FAILURE
from trialtree.core.console import print_status
from trialtree.core.redaction import without_password
from trialtree.environment import home_folder
from trialtree.errors import InputError
from trialtree.execution import output
from trialtree.execution.trial_source import INTERRUPTED
from trialtree.planning.plan import Plan
from trialtree.report.formats import terminal
from trialtree.sites.budget import Limits, parse_time
from trialtree.store.store import Store

if TYPE_CHECKING:
    from trialtree.commands.session import Supervision
    from trialtree.search.searcher import Searcher

STOPPED = 3
"""The exit status of a command that `--max-time` or `--max-gpu-hours` has stopped."""

NoShare = Annotated[
    bool,
    typer.Option(
        "--no-share",
        help="Make each trial compute all its stages itself, instead of sharing those that it "
        "has in common with other trials.",
    ),
]
Smoke = Annotated[
    bool,
    typer.Option(
        "--smoke",
        help="First run a few shortened trials, to catch errors early and to time each kind of "
        "stage for the plan. Their results are discarded.",
    ),
]
Price = Annotated[
    float | None,
    typer.Option(
        envvar="TRIALTREE_PRICE",
        metavar="AMOUNT",
        help="The price of one GPU-hour, for the plan's cost estimate. If the sweep uses no GPU, "
        "the price of one hour of the machine.",
    ),
]
MaxTime = Annotated[
    str | None,
    typer.Option(
        metavar="DURATION",
        help="Stop after this much time, such as 45m or 1h30m. Run the same command again to "
        "resume.",
    ),
]
MaxGpuHours = Annotated[
    float | None,
    typer.Option(
        metavar="HOURS",
        help="Stop after using this many GPU-hours, including the time that workers spend "
        "starting or idle. Run the same command again to resume.",
    ),
]
Rerun = Annotated[
    list[str] | None,
    typer.Option(
        metavar="STAGE",
        help="Compute this stage again for the selected trials, and whatever then gets other "
        "arguments. The earlier results are kept as a version. Can be repeated.",
    ),
]
CheckpointEvery = Annotated[
    str,
    typer.Option(
        metavar="DURATION",
        help="How often a long stage saves a checkpoint that it can resume from.",
    ),
]
Debug = Annotated[
    bool,
    typer.Option(
        "--debug",
        help="Run one trial at a time in this process, without Ray. print and breakpoint() use "
        "the terminal, and a failure opens the debugger. The results are stored as usual.",
    ),
]
StageTimeout = Annotated[
    str | None,
    typer.Option(
        metavar="DURATION",
        help="End any stage that runs for longer than this and fail its trials, unless the "
        "stage has a time-out of its own.",
    ),
]
KeepGoing = Annotated[
    bool,
    typer.Option("--keep-going", help="Run every trial, even if the first ones all fail alike."),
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
    rerun: Rerun = None,
    debug: Debug = False,
    stage_timeout: StageTimeout = None,
    keep_going: KeepGoing = False,
) -> None:
    """Run a sweep, and print its table of results.

    This first shows the plan, then runs only the work that is not in the store yet. Run the same
    command again to resume a stopped sweep or to retry its failed trials.

    \b
    Exit status:
      0    All trials ended without an error.
      1    A trial failed, or the store could not be used.
      2    The input was invalid.
      3    --max-time, --max-gpu-hours or the end of a SLURM job stopped the sweep.
      130  Ctrl-C, SIGTERM or SIGHUP stopped the sweep.
    """
    limits = Limits.parse(max_time, max_gpu_hours)
    checkpoint_seconds = parse_time("--checkpoint-every", checkpoint_every)
    _check_price(price)
    timeout = None if stage_timeout is None else parse_time("--stage-timeout", stage_timeout)
    site = sites.current()
    watch = site.watch(home.expanduser().resolve(), limits)
    if watch.has_begun:
        rerun, smoke = None, False
    if debug:
        debugging.prepare(name, profile, settings)
    sweep_plan = plan_of(name, profile, home, data_dir, settings, only, not no_share, store_uri)
    check_credentials(sweep_plan)
    if debug:
        debugging.become_worker(sweep_plan.group_spec)
        sweep_plan.group_spec = replace(sweep_plan.group_spec, capacity=1)
    for note in sweep_plan.notes:
        print_status(f"Note: {note}")

    from trialtree.commands import progress_display, recompute, run_sweep
    from trialtree.commands.session import Session, Supervision
    from trialtree.estimates.summary import cost_summary
    from trialtree.store.timings import Timings
    from trialtree.tracking import client

    supervision = Supervision(debug, timeout, stop_early=not keep_going)
    client.chosen_uri(tracking_uri, sweep_plan.setup.home)
    home_folder.writable(sweep_plan.setup.home)
    store = store_of(home, store_uri, create=True)
    damaged_before = store.damaged()
    with watch.guarding(), ExitStack() as stack:
        folder = stack.enter_context(databases.writable(sweep_plan.setup.home))
        uri = tracking_uri or client.embedded_uri(folder)
        if sweep_plan.sweep.spec.search:
            from trialtree.commands import run_search

            stack.enter_context(run_search.sole_searcher(sweep_plan, store))
        with _planning():
            if rerun:
                store.retire(recompute.keys_of(rerun, sweep_plan, store))
                sweep_plan.refresh()
            search = _searcher_of(sweep_plan, store, folder)
            forecast = cost_summary(sweep_plan, search, store, price)
        if smoke:
            print_status(forecast.text())
            _run_smoke(sweep_plan, search, store, limits, replace(supervision, stop_early=False))
            with _planning():
                forecast = cost_summary(sweep_plan, search, store, price)
        watch.begin()
        print_status(forecast.text())
        cost = forecast.cost
        if max_gpu_hours and not (cost.uses_gpus or sweep_plan.group_spec.gpus):
            print_status(
                "Note: this sweep uses no GPU, so --max-gpu-hours won't stop it. Use --max-time."
            )
        if cost.seconds.low > limits.seconds or cost.gpu_hours.low > limits.gpu_hours:
            print_status(
                "The limit is below the plan's lower bound, so expect this run to stop early."
            )
        log = progress_display.log_file(sweep_plan.setup.home, sweep_plan.sweep.name)
        print_status(f"Log{', on the head' if site.sender else ''}: {log}")
        results = stack.enter_context(
            progress_display.unredirected(sys.stderr if as_json else sys.stdout)
        )

        def show(markdown: str) -> None:
            with suppress(BrokenPipeError):  # The results must still be published.
                print(f"\n{terminal.fitted(markdown, results)}", file=results, flush=True)

        screen = stack.enter_context(progress_display.redirect_output(log))
        session = stack.enter_context(
            Session(
                store,
                Timings(store),
                limits,
                screen,
                log,
                checkpoint_seconds,
                supervision=supervision,
                databases=folder,
                start_early=cost.starts_on_default,
            )
        )
        if search:
            outcome = run_search.run(search, session, uri, show)
        else:
            outcome = run_sweep.run(sweep_plan, session, uri, show)
    watch.end(session.stopped_by, bool(outcome.errors) or session.stopped_by == INTERRUPTED)
    outcome.summary["damaged"] = sorted(store.damaged() - damaged_before)
    if as_json:
        print(json.dumps(outcome.summary | {"plan": forecast.as_json()}))
    options = "" if home == HOME else f" --home {shlex.quote(str(home))}"
    if store_uri:
        options += f" --store {shlex.quote(store.uri)}"
    place = site.sender.options if site.sender else options
    again = [f"--only={kept}" for kept in only or () if kept.partition("=")[0].strip() != "seed"]
    if not site.sender:  # A job's paths and servers are those of its cluster.
        given = {"--data-dir": data_dir, "--tracking-uri": tracking_uri and without_password(uri)}
        again += [f"{option}={value}" for option, value in given.items() if value]
    print_closing_lines(sweep_plan, outcome, place, again + ["--debug"] * debug)
    if session.stopped_by == INTERRUPTED:
        raise typer.Exit(128 + signal.SIGINT)
    if session.stopped_by not in (None, REPEATED_FAILURE):
        raise typer.Exit(STOPPED)
    raise typer.Exit(1 if outcome.errors else 0)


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
    """Show what a sweep would run, and estimate its cost.

    The plan counts the trials and stages that are not in the store yet, and gives lower and upper
    bounds on their time, GPU-hours, disk space and price. To find the stages, it calls the
    trainable twice for each unfinished trial, with placeholders for their results. No stage runs
    unless you give --smoke.
    """
    _check_price(price)
    sweep_plan = plan_of(name, profile, home, data_dir, settings, only, not no_share, store_uri)

    from trialtree.estimates.summary import cost_summary

    store = store_of(home, store_uri, create=True)
    with ExitStack() as stack:
        folder = sweep_plan.setup.home
        if sweep_plan.sweep.spec.search:
            folder = stack.enter_context(databases.writable(folder))
        with _planning():
            search = _searcher_of(sweep_plan, store, folder)
        if smoke:
            _run_smoke(sweep_plan, search, store, Limits())
        with _planning():
            forecast = cost_summary(sweep_plan, search, store, price)
    if as_json:
        about = {"sweep": sweep_plan.sweep.name, "profile": sweep_plan.sweep.profile}
        print(json.dumps(about | forecast.as_json() | {"notes": sweep_plan.notes}))
    else:
        print(forecast.text())


COMMANDS = (sweep, plan)


@contextmanager
def _planning() -> Iterator[None]:
    """Keep the user's code from the command's result, its arguments and its input."""
    with redirect_stdout(sys.stderr), output.no_prompts():
        yield


def _check_price(price: float | None) -> None:
    if price is not None and not 0 <= price < math.inf:
        raise InputError(f"--price is {price:g}, but should be 0 or more.")


def _searcher_of(sweep_plan: Plan, store: Store, folder: Path) -> "Searcher | None":
    """Return the searcher of a sweep that has a search, and None for any other sweep."""
    if not sweep_plan.sweep.spec.search:
        return None
    from trialtree.search.searcher import Searcher
    from trialtree.search.study import open_storage

    return Searcher(sweep_plan, store, open_storage(folder))


def _run_smoke(
    sweep_plan: Plan,
    search: "Searcher | None",
    store: Store,
    limits: Limits,
    supervision: "Supervision | None" = None,
) -> None:
    """Run the shortened trials of `--smoke`, and exit unless all of them finish."""
    from trialtree.commands import progress_display, smoke

    with _planning():
        smoke_plan, trials = smoke.trials_of(sweep_plan, search)
    log = progress_display.log_file(sweep_plan.setup.home, f"{sweep_plan.sweep.name}-smoke")
    with progress_display.redirect_output(log) as screen:
        errors, stopped_by = smoke.run(smoke_plan, trials, store, limits, screen, log, supervision)
    for name, error in errors.items():
        print_status(f"\nFailed in the smoke run: {name}: {error.strip()}")
    if stopped_by:
        print_status(f"Stopped by {stopped_by} during the smoke run.")
    if errors or stopped_by:
        raise typer.Exit(STOPPED if stopped_by else 1)
