"""Keeps the results of a sweep or a search, so that running it again computes nothing."""

from contextlib import suppress

from trialtree.commands.keep.keeper import Keeper
from trialtree.commands.rounds import catch_up
from trialtree.planning.manifest import Manifest
from trialtree.planning.plan import Plan
from trialtree.report.build import confirmation_of
from trialtree.search import confirmation
from trialtree.search.branch import Branch, Candidate
from trialtree.search.dimension import param
from trialtree.search.searcher import Searcher
from trialtree.search.space import identity
from trialtree.store.leases import Claims, leased
from trialtree.store.records import SweepRecord
from trialtree.store.sweep_reader import StoredSweep
from trialtree.sweep_file.titles import profile_of


def keep_sweep(plan: Plan, versions: list[SweepRecord], keeper: Keeper) -> None:
    """Keep a sweep's trials, with those of its later rounds, and list them as its next version."""
    keeper.keep(plan, [*plan.trials, *plan.trials_at(plan.reserve)], versions)
    if not keeper.trials:
        return
    if plan.reserve:
        catch_up(plan)
    with leased(keeper.store) as lease:
        manifest = Manifest(plan, Claims(keeper.store, lease.owner))
        manifest.record.command = versions[0].command
        if not profile_of(plan.sweep):
            manifest.record.spec["profiles"] = {}
        manifest.save(plan.trials, len(plan.trials))


def keep_search(search: Searcher, versions: list[SweepRecord], keeper: Keeper) -> None:
    """Keep a search's trials and their confirmation, and give today's studies their points.

    A new study would otherwise propose other points, because the order of results varies.
    """
    store = keeper.store
    points = [point for b in search.branches.values() for point in _stored_points(b, versions)]
    keeper.keep(search.plan, [trial for point in points for trial in point.trials], versions)
    for point in points:
        search.adopt(point)
    search.save()
    if search.spec.confirm_seeds and (winners := search.stored_winners()):
        plan = confirmation.plan_of(confirmation.sweep_of(search, winners), search)
        earlier = (confirmation_of(StoredSweep(store, version)) for version in versions)
        trials = [*plan.trials, *plan.trials_at(plan.reserve)]
        keeper.keep(plan, trials, [sweep.record for sweep in earlier if sweep])


def _stored_points(branch: Branch, versions: list[SweepRecord]) -> list[Candidate]:
    """Return the points that a branch has tried, as far as they fit today's budget."""
    space, points = branch.space, dict(branch.points)
    place = {"variant": branch.variant, **branch.at}
    for ref in (ref for version in versions for ref in version.trials):
        if place.items() <= ref.axes.items() and len(points) < branch.budget:
            with suppress(KeyError):  # The space has gained a parameter since.
                params = space.point({n: param(v) for n, v in ref.axes.items()}.__getitem__)
                if space.holds(params) and branch.trials_at(params):
                    points.setdefault(identity(params), Candidate(branch.name, params))
    for point in points.values():
        point.trials = branch.trials_at(point.params)
    return list(points.values())
