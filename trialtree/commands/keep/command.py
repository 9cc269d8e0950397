"""The `keep` command."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from trialtree.commands import databases, debugging
from trialtree.commands.plans import plan_of, planning
from trialtree.commands.requests import Answer, KeepRequest
from trialtree.core.console import abridged
from trialtree.errors import InputError
from trialtree.estimates import earlier_trials
from trialtree.report.numbers import count, listed

if TYPE_CHECKING:
    from trialtree.commands.keep.keeper import Keeper

MAX_CHANGES = 5


def keep(request: KeepRequest) -> Answer:
    """Take outdated results as valid, if the cheapest of them is the same when computed again."""
    store = request.open_store()
    plan = debugging.plan_as_worker(request) if request.debug else plan_of(request)
    if not (versions := earlier_trials.versions_of(plan, store)):
        raise InputError(
            f"{plan.sweep.name} has no stored results with this profile, trainable and `config`. "
            "Give the options that the sweep ran with. Results for other settings can't be kept."
        )

    from trialtree.commands.keep.keeper import Keeper
    from trialtree.commands.keep.sweeps import keep_search, keep_sweep
    from trialtree.commands.run_search import sole_searcher
    from trialtree.commands.verify import checking
    from trialtree.search.searcher import Searcher
    from trialtree.search.study import open_storage
    from trialtree.store.leases import leased

    sessions = partial(checking, plan, store, request.debug) if request.check else None
    keeper = Keeper(store, plan.sweep.path, sessions, request.tolerance)
    # The lease stops `gc` from deleting a result while it is being copied.
    with leased(store), planning():
        if plan.sweep.spec.search:
            with sole_searcher(plan, store), databases.writable(plan.setup.home) as folder:
                keep_search(Searcher(plan, store, open_storage(folder)), versions, keeper)
        else:
            keep_sweep(plan, versions, keeper)
    marks = [stage.kept for stage in keeper.stages] + [trial.kept for trial in keeper.trials]
    changes = list(dict.fromkeys(change for mark in marks for change in mark))
    kept = {"trials": len(keeper.trials), "stages": len(keeper.stages), "changes": changes}
    checks = {"checked": keeper.checked, "unchecked": sorted(keeper.unchecked)}
    about = {"sweep": plan.sweep.name, "profile": plan.sweep.profile}
    data = about | kept | checks | {"not_kept": keeper.obstacles}
    return Answer(data=data, text="\n".join(_summary(keeper, changes)))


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
