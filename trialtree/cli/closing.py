"""The lines that `sweep` prints after its table."""

import shlex
from typing import Any

from trialtree.cli.options import program
from trialtree.core.console import duration, print_status
from trialtree.core.errors import cause_of
from trialtree.environment import job_spec
from trialtree.workflows.failures import REPEATED_FAILURE


def print_closing_lines(summary: dict[str, Any], errors: dict[str, str], selection: str) -> None:
    """Print how much work was done, what went wrong, and what the user can do next.

    `selection` holds the arguments with which other commands find the sweep.
    """
    print_status("")
    for lead, part in (
        ("Executed", summary),
        ("The confirmation executed", summary.get("confirmation")),
    ):
        if part:
            stages, seconds = part["stages"], part["stage_seconds"]
            print_status(
                f"{lead} {stages['executed']} of the {stages['requested']} stages that the trials "
                f"requested, in {duration(seconds['executed'])} of worker time. Without sharing "
                f"or stored results, they would take {duration(seconds['unshared'])}."
            )
    for path in summary["damaged"]:
        print_status(f"A damaged file was set aside, and is computed again where needed: {path}")
    for name, error in errors.items():
        print_status(f"Failed: {name}: {cause_of(error)}")
    if errors:
        print_status(f"See the tracebacks: {program()} status {selection}")
        print_status(f"See what the stages printed: {program()} logs {selection}")
    if summary["stopped_by"] == REPEATED_FAILURE:
        print_status(
            "Stopped early, because the first trials all failed alike. Fix the cause and run the "
            "same command again, or add --keep-going to run the other trials anyway."
        )
    elif summary["stopped_by"]:
        print_status(
            f"Stopped by {summary['stopped_by']}. Finished stages are kept, so run the same "
            "command again to resume."
        )
    if search := summary.get("search"):
        print_status(f"The search's report and plots are in {search['folder']}")
        if search["sweep_file"]:
            print_status(
                f"Run the best settings: {program()} sweep {shlex.quote(search['sweep_file'])}"
            )
        where = ", on the head" if job_spec.current() else ""
        print_status(
            f"Browse the Optuna study{where}: optuna-dashboard {shlex.quote(search['storage'])}"
        )
