"""Makes the command's own process a stand-in for a worker, for `sweep --debug`."""

import io
import os
import signal
import sys
from contextlib import redirect_stderr
from dataclasses import replace

from trialtree import sites
from trialtree.commands.plans import load, plan_of
from trialtree.commands.requests import SweepChoice
from trialtree.environment.machine import Resources, WorkerGroupSpec
from trialtree.errors import InputError
from trialtree.execution import signals
from trialtree.planning.plan import Plan
from trialtree.reuse import revision
from trialtree.sites.private_ray import environment
from trialtree.store.sweep_reader import VERSIONED


def plan_as_worker(choice: SweepChoice) -> Plan:
    """Return the plan for one worker, which this process has become.

    If the sweep has a file, it does so before the user's code is imported.
    """
    if not VERSIONED.fullmatch(choice.name):
        machine = sites.current().hardware()
        code = sites.current().revision(choice.name, choice.code)
        with revision.at(code), redirect_stderr(io.StringIO()):  # The plan announces the profile.
            resources = load(choice.name, choice.profile, choice.settings, machine).spec.resources
        _refuse_several_workers(resources)
        become_worker(machine.group_spec(resources))
    plan = plan_of(choice)
    become_worker(plan.group_spec)
    plan.group_spec = replace(plan.group_spec, capacity=1)
    return plan


def become_worker(group_spec: WorkerGroupSpec) -> None:
    """Start the command again with a worker's environment, unless it has that already.

    Python reads its hash seed, and the numeric libraries their number of threads, only once.
    """
    _refuse_several_workers(group_spec)
    variables = environment(group_spec) | group_spec.variables()
    if not variables.items() <= os.environ.items():
        restart(variables)
    signals.stop_cleanly()
    # A pool ends its forked workers with SIGTERM, which they must not take for Ctrl-C.
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))


def restart(variables: dict[str, str]) -> None:
    """Replace this process with the same command, with more environment variables."""
    sys.stdout.flush()
    sys.stderr.flush()
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | variables)


def _refuse_several_workers(resources: Resources | WorkerGroupSpec) -> None:
    if resources.workers > 1:
        raise InputError(
            f"--debug runs in one process, but resources.workers is {resources.workers}. Add "
            "--set resources.workers=1. The results of `group` stages are then stored apart "
            "from those of several workers."
        )
