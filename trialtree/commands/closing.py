"""The lines that `sweep` prints after its table."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

from trialtree import sites
from trialtree.commands.failures import REPEATED_FAILURE
from trialtree.commands.options import HOME
from trialtree.commands.place import program
from trialtree.commands.requests import SweepRequest
from trialtree.core.console import duration
from trialtree.planning.plan import Plan

if TYPE_CHECKING:
    from trialtree.commands.run_sweep import Outcome


def closing_lines(request: SweepRequest, plan: Plan, outcome: "Outcome") -> Iterator[str]:
    """Yield how much work was done, what went wrong, and at most one command to go further."""
    summary, noun = outcome.summary, plan.sweep.spec.unit
    yield ""
    for lead, part in (
        ("Executed", summary),
        ("The confirmation executed", summary.get("confirmation")),
    ):
        if part and part["stages"]["requested"]:
            stages, seconds = part["stages"], part["stage_seconds"]
            alone = f" ({duration(seconds['unshared'])} without sharing or stored results)"
            yield (
                f"{lead} {stages['executed']} of {stages['requested']} {noun}s, in "
                f"{duration(seconds['executed'])} of worker time"
                f"{alone if stages['executed'] < stages['requested'] else ''}."
            )
    if hours := summary.get("gpu_hours"):
        held, used = hours["held"], hours["used"]
        yield f"Worker jobs held {held:.2f} GPU-hours, and {noun}s used {used:.2f}."
    for path in summary["damaged"]:
        yield f"A damaged file was set aside, and is computed again where needed: {path}"
    for name, cause in outcome.errors.items():
        yield f"Failed: {name}: {cause}"
    if summary["stopped_by"] == REPEATED_FAILURE:
        yield (
            "Stopped early, because the first trials all failed alike. Fix the cause and run the "
            "same command again, or add --keep-going to run the other trials anyway."
        )
    elif summary["stopped_by"]:
        yield (
            f"Stopped by {summary['stopped_by']}. Finished {noun}s are kept, so run the same "
            "command again to resume."
        )
    if outcome.errors or not summary["stopped_by"]:
        yield _next_command(request, plan, outcome)


def _next_command(request: SweepRequest, plan: Plan, outcome: "Outcome") -> str:
    place = "" if request.home == HOME else f" --home {shlex.quote(str(request.home))}"
    if request.store:
        place += f" --store {shlex.quote(outcome.stored.store.uri)}"
    again = [f"--only={kept}" for kept in request.only if kept.partition("=")[0].strip() != "seed"]
    if sender := sites.current().sender:  # A job's paths and servers are those of its cluster.
        place = sender.options
    else:
        uri = request.tracking_uri and outcome.summary["tracking_uri"]
        given = {"--data-dir": request.data_dir, "--tracking-uri": uri}
        again += [f"{option}={value}" for option, value in given.items() if value]
    again += ["--debug"] * request.debug
    name, search = shlex.quote(plan.sweep.name), outcome.summary.get("search")
    if outcome.errors:
        return f"See the tracebacks: {program()} status {name}{place}"
    if advice := outcome.advice:
        options = [advice.search_option if search else advice.option, *map(shlex.quote, again)]
        return f"{advice.purpose}: {program()} sweep {name}@last {' '.join(options)}{place}"
    if search and search["sweep_file"] and not outcome.summary["confirmation"]:
        best = shlex.quote(search["sweep_file"])
        return f"Run the best settings: {program()} sweep {best}{place}"
    return f"See the tests and figures: {program()} report {name} --output report.html{place}"
