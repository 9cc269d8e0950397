"""The `sweep` and `plan` commands."""

import math
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from trialtree.commands import databases, progress_display
from trialtree.commands.closing import closing_lines
from trialtree.commands.plans import plan_of, planning
from trialtree.commands.requests import Answer, PlanRequest, SweepRequest
from trialtree.commands.setting import STOPPED, opened
from trialtree.core.console import print_status
from trialtree.errors import InputError
from trialtree.execution.options import RunOptions
from trialtree.planning.plan import Plan
from trialtree.sites.budget import Limits
from trialtree.store.store import Store

if TYPE_CHECKING:
    from trialtree.search.searcher import Searcher


def sweep(request: SweepRequest) -> Answer:
    """Show the plan, run the trials that are not stored yet, and print their table."""
    _check_price(request.price)
    with opened(request) as setting:
        plan, limits, is_new = setting.plan(request), setting.limits, not setting.watch.has_begun

        from trialtree.commands import recompute, run_search
        from trialtree.estimates.summary import cost_summary

        store, folder = setting.store, setting.databases
        damaged_before = store.damaged()
        if plan.sweep.spec.search:
            setting.hold(run_search.sole_searcher(plan, store))
        with planning():
            if request.rerun and is_new:
                store.retire(recompute.keys_of(request.rerun, plan, store))
                plan.refresh()
            search = _searcher_of(plan, store, folder)
            forecast = cost_summary(plan, search, store, request.price)
        if request.smoke and is_new:
            print_status(forecast.text())
            options = replace(setting.options, stop_early=False)
            if failure := _run_smoke(plan, search, store, limits, options):
                setting.has_errors = True
                return failure
            with planning():
                forecast = cost_summary(plan, search, store, request.price)
        print_status(forecast.text())
        cost = forecast.cost
        if request.max_gpu_hours and not (cost.uses_gpus or plan.group_spec.gpus):
            print_status(
                "Note: this sweep uses no GPU, so --max-gpu-hours won't stop it. Use --max-time."
            )
        if cost.seconds.low > limits.seconds or cost.gpu_hours.low > limits.gpu_hours:
            print_status(
                "The limit is below the plan's lower bound, so expect this run to stop early."
            )
        setting.start(plan.sweep.name, early=cost.starts_on_default)
        outcome = setting.run(plan, search)
    if held := limits.gpu_hours_held:
        outcome.summary["gpu_hours"] = {"held": held, "used": limits.gpu_hours_busy}
    outcome.summary["damaged"] = sorted(store.damaged() - damaged_before)
    return Answer(
        data=outcome.summary | {"plan": forecast.as_json()},
        remarks="\n".join(closing_lines(request, plan, outcome)),
        status=setting.status,
    )


def plan(request: PlanRequest) -> Answer:
    """Count the work that is not stored yet, and estimate its cost."""
    _check_price(request.price)
    plan = plan_of(request)

    from trialtree.estimates.summary import cost_summary

    store, folder = request.open_store(create=True), plan.setup.home
    with ExitStack() as stack:
        if plan.sweep.spec.search:
            folder = stack.enter_context(databases.writable(folder))
        with planning():
            search = _searcher_of(plan, store, folder)
        if request.smoke and (failure := _run_smoke(plan, search, store, Limits())):
            return failure
        with planning():
            forecast = cost_summary(plan, search, store, request.price)
    about = {"sweep": plan.sweep.name, "profile": plan.sweep.profile}
    return Answer(data=about | forecast.as_json() | {"notes": plan.notes}, text=forecast.text())


def _check_price(price: float | None) -> None:
    if price is not None and not 0 <= price < math.inf:
        raise InputError(f"--price is {price:g}, but should be 0 or more.")


def _searcher_of(plan: Plan, store: Store, folder: Path) -> "Searcher | None":
    """Return the searcher of a sweep that has a search, and None for any other sweep."""
    if not plan.sweep.spec.search:
        return None
    from trialtree.search.searcher import Searcher
    from trialtree.search.study import open_storage

    return Searcher(plan, store, open_storage(folder))


def _run_smoke(
    plan: Plan,
    search: "Searcher | None",
    store: Store,
    limits: Limits,
    options: RunOptions | None = None,
) -> Answer | None:
    """Run the shortened trials of `--smoke`. Unless all finish, return the command's answer."""
    from trialtree.commands import smoke

    with planning():
        smoke_plan, trials = smoke.trials_of(plan, search)
    log = progress_display.log_file(plan.setup.home, f"{plan.sweep.name}-smoke")
    with progress_display.redirect_output(log) as screen:
        errors, stopped_by = smoke.run(smoke_plan, trials, store, limits, screen, log, options)
    lines = [f"\nFailed in the smoke run: {name}: {text.strip()}" for name, text in errors.items()]
    if stopped_by:
        lines.append(f"Stopped by {stopped_by} during the smoke run.")
    return Answer(remarks="\n".join(lines), status=STOPPED if stopped_by else 1) if lines else None
