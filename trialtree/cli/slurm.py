"""Running a command on a login node, with a `--cluster` file that describes a SLURM job."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import typer

from trialtree import sites
from trialtree.cli.remote import HARDWARE_COMMANDS, command_line
from trialtree.cli.signature import request_of
from trialtree.commands.plans import check_credentials, plan_of
from trialtree.commands.requests import SweepChoice, SweepRequest
from trialtree.core import redaction
from trialtree.core.arguments import no_arguments
from trialtree.core.console import print_status
from trialtree.environment import home_folder
from trialtree.environment.machine import Machine
from trialtree.errors import InputError
from trialtree.execution import output
from trialtree.planning.plan import Plan
from trialtree.reuse.tree import SAVED_VARIABLE
from trialtree.sites.budget import Limits, parse_time
from trialtree.sites.site import FOLLOW_HINT, Site
from trialtree.sites.slurm import slurm_job
from trialtree.sites.slurm.slurm_file import SlurmFile
from trialtree.sites.slurm.slurm_job import Submission


class _Planned(Site):
    def __init__(self, config: SlurmFile) -> None:
        self.config = config

    def hardware(self) -> Machine:
        return self.config.hardware()


def run(
    config: SlurmFile,
    invocation: typer.Context,
    command: Callable[..., None],
    values: dict[str, Any],
    *,
    down: bool,
    detach: bool,
) -> None:
    """Run `sweep` as a job. Any other command runs here, because the job's files are shared."""
    name = invocation.command.name
    if down:
        raise InputError("a SLURM job frees its nodes when the sweep ends. Leave out --down.")
    if name not in HARDWARE_COMMANDS:
        return command(**values)
    if name == "plan" and values["smoke"]:
        raise InputError("plan --smoke would train on the login node. Give --smoke to sweep.")
    if name == "keep" and not values["no_check"]:
        raise InputError(
            "keep would run its check on the login node. Run it without --cluster in a job with "
            "the sweep's hardware, as with srun, or give --no-check."
        )
    with sites.using(_Planned(config)):
        if name != "sweep":
            return command(**values)
        raise typer.Exit(_sweep(config, invocation, values, detach))


def show_jobs(home: Path) -> None:
    """Say which of the home's jobs are waiting or running, if this machine can ask SLURM."""
    with suppress(InputError):
        for line in slurm_job.jobs_of(home):
            print_status(line)


def _sweep(
    config: SlurmFile, invocation: typer.Context, values: dict[str, Any], detach: bool
) -> int:
    """Submit the sweep unless its job exists, and return the job's exit status."""
    home = values["home"].expanduser().resolve()
    if store := values["store"]:
        redaction.refuse_credentials(store, "--store", "its value")
    title = config.name or Path(values["name"]).stem
    submission = Submission.of(home, title, command_line(invocation, values))
    if job := submission.find():
        print_status(f"This command is submitted already, as SLURM job {job}. Ctrl-C stops it.")
    else:
        plan = _fetch(values)
        if plan.sweep.spec.profiles:  # A node without a working GPU must not choose the demo.
            values = values | {"profile": plan.sweep.profile}
        name, *arguments = command_line(invocation, values)
        secrets = {"MLFLOW_TRACKING_URI": uri} if (uri := values["tracking_uri"]) else {}
        arguments = list(map(redaction.concealed_argument, arguments))
        if tree := plan.project.tree:
            home_folder.writable(home, home_folder.JOBS)
            tree.save(submission.file("snapshot"))
            secrets[SAVED_VARIABLE] = str(submission.file("snapshot"))
        job = submission.submit(config, [name, f"--home={home}", *arguments], secrets)
        print_status(
            f"Submitted SLURM job {job}, which keeps running if you log out. "
            f"{FOLLOW_HINT if detach else 'Ctrl-C stops it.'} Its log: {submission.file('log')}"
        )
    return 0 if detach else submission.follow(job)


def _fetch(values: dict[str, Any]) -> Plan:
    """Check the sweep, and download its models and data, since the nodes may have no internet."""
    Limits.parse(values["max_time"], values["max_gpu_hours"])
    for key in ("checkpoint_every", "stage_timeout"):
        if values[key] is not None:
            parse_time(f"--{key.replace('_', '-')}", values[key])
    choice = SweepChoice.within(request_of(SweepRequest, values))
    with no_arguments():
        plan = plan_of(choice)
    check_credentials(plan)
    home_folder.writable(plan.setup.home)
    store = choice.open_store(create=True)
    spec = plan.sweep.spec
    if spec.search and not spec.all_steps:
        from optuna.storages import InMemoryStorage

        from trialtree.search.searcher import Searcher

        with redirect_stdout(sys.stderr), output.no_prompts():
            Searcher(plan, store, InMemoryStorage())  # It prepares each searched choice.
            if spec.search.confirm_seeds:  # Only the confirmation reads the test data.
                sweep = replace(plan.sweep, spec=spec.model_copy(update={"search": None}))
                setup = replace(plan.setup, purpose="results")
                Plan(sweep, setup, plan.machine, project=plan.project)
    return plan
