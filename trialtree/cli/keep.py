"""The `keep` command."""

import json
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated

import typer

from trialtree.cli import debugging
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
    plan_of,
    store_of,
)
from trialtree.cli.sweeps import NoShare
from trialtree.cli.verify import Tolerance, checking
from trialtree.commands import databases
from trialtree.core.console import abridged
from trialtree.errors import InputError
from trialtree.estimates import earlier_trials
from trialtree.execution import output
from trialtree.report.numbers import count, listed

if TYPE_CHECKING:
    from trialtree.commands.keep.keeper import Keeper

MAX_CHANGES = 5

NoCheck = Annotated[
    bool, typer.Option("--no-check", help="Keep the results without running any step again.")
]
Debug = Annotated[bool, typer.Option("--debug", help="Run the check without Ray.")]


def keep(
    name: Name,
    profile: Profile = None,
    home: Home = HOME,
    store_uri: StoreUri = None,
    data_dir: DataDir = None,
    settings: Set = None,
    only: Only = None,
    no_share: NoShare = False,
    no_check: NoCheck = False,
    tolerance: Tolerance = 1e-3,
    debug: Debug = False,
    as_json: Json = False,
) -> None:
    """Keep stored results after a harmless edit or an upgrade.

    This first runs the cheapest outdated step or stage again. If its outputs differ, nothing is
    kept, and the exit status is 1. Trials whose settings have changed are never kept. The report's
    provenance says what had changed.
    """
    if debug:
        debugging.prepare(name, profile, settings)
    store = store_of(home, store_uri)
    plan = plan_of(name, profile, home, data_dir, settings, only, not no_share, store_uri)
    if debug:
        debugging.become_worker(plan.group_spec)
    if not (versions := earlier_trials.versions_of(plan, store)):
        raise InputError(
            f"{plan.sweep.name} has no stored results with this profile, trainable and `config`. "
            "Give the options that the sweep ran with. Results for other settings can't be kept."
        )

    from trialtree.commands.keep.keeper import Keeper
    from trialtree.commands.keep.sweeps import keep_search, keep_sweep
    from trialtree.commands.run_search import sole_searcher
    from trialtree.search.searcher import Searcher
    from trialtree.search.study import open_storage
    from trialtree.store.leases import leased

    sessions = None if no_check else lambda: checking(plan, store, debug)
    keeper = Keeper(store, plan.sweep.path, sessions, tolerance)
    # The lease stops `gc` from deleting a result while it is being copied.
    with leased(store), redirect_stdout(sys.stderr), output.no_prompts():
        if plan.sweep.spec.search:
            with sole_searcher(plan, store), databases.writable(plan.setup.home) as folder:
                keep_search(Searcher(plan, store, open_storage(folder)), versions, keeper)
        else:
            keep_sweep(plan, versions, keeper)
    marks = [stage.kept for stage in keeper.stages] + [trial.kept for trial in keeper.trials]
    changes = list(dict.fromkeys(change for mark in marks for change in mark))
    if as_json:
        kept = {"trials": len(keeper.trials), "stages": len(keeper.stages), "changes": changes}
        checks = {"checked": keeper.checked, "unchecked": sorted(keeper.unchecked)}
        about = {"sweep": plan.sweep.name, "profile": plan.sweep.profile}
        print(json.dumps(about | kept | checks | {"not_kept": keeper.obstacles}))
    else:
        print("\n".join(_summary(keeper, changes)))


def _summary(keeper: "Keeper", changes: list[str]) -> Iterator[str]:
    if keeper.checked:
        yield f"The outputs of {listed(keeper.checked)} are unchanged."
    if changes:
        amounts = f"{count(len(keeper.trials), 'trial')} and {count(len(keeper.stages), 'stage')}"
        yield f"Kept {amounts}, although {abridged(changes, MAX_CHANGES)}."
    else:
        yield "There is nothing to keep: no trial with today's settings has an outdated result."
    if keeper.checked and keeper.unchecked:
        yield f"Kept without running again: {listed(sorted(keeper.unchecked))}."
    for obstacle, amount in keeper.obstacles.items():
        yield f"The sweep must still run {count(amount, 'trial')}, because {obstacle}."


COMMANDS = (keep,)
