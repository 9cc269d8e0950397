"""The lines that `sweep` prints after its table."""

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

from trialtree.cli.options import program
from trialtree.commands.failures import REPEATED_FAILURE
from trialtree.core.console import duration, print_status
from trialtree.errors import cause_of
from trialtree.planning.plan import Plan

if TYPE_CHECKING:
    from trialtree.commands.run_sweep import Outcome


def print_closing_lines(plan: Plan, outcome: "Outcome", place: str, again: Sequence[str]) -> None:
    """Print how much work was done, what went wrong, and at most one command to go further.

    `place` holds the options with which other commands find the store, and `again` the further
    ones that a stored sweep needs to run as this one did.
    """
    summary, noun = outcome.summary, plan.sweep.spec.unit
    print_status("")
    for lead, part in (
        ("Executed", summary),
        ("The confirmation executed", summary.get("confirmation")),
    ):
        if part and part["stages"]["requested"]:
            stages, seconds = part["stages"], part["stage_seconds"]
            alone = f" ({duration(seconds['unshared'])} without sharing or stored results)"
            print_status(
                f"{lead} {stages['executed']} of {stages['requested']} {noun}s, in "
                f"{duration(seconds['executed'])} of worker time"
                f"{alone if stages['executed'] < stages['requested'] else ''}."
            )
    for path in summary["damaged"]:
        print_status(f"A damaged file was set aside, and is computed again where needed: {path}")
    for name, error in outcome.errors.items():
        print_status(f"Failed: {name}: {cause_of(error)}")
    if summary["stopped_by"] == REPEATED_FAILURE:
        print_status(
            "Stopped early, because the first trials all failed alike. Fix the cause and run the "
            "same command again, or add --keep-going to run the other trials anyway."
        )
    elif summary["stopped_by"]:
        print_status(
            f"Stopped by {summary['stopped_by']}. Finished {noun}s are kept, so run the same "
            "command again to resume."
        )
    if outcome.errors or not summary["stopped_by"]:
        print_status(_next_command(plan, outcome, place, again))


def _next_command(plan: Plan, outcome: "Outcome", place: str, again: Sequence[str]) -> str:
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
