"""Prepares a sweep on a login node, for a job whose nodes may have no internet."""

from contextlib import ExitStack
from dataclasses import replace

from trialtree.commands.plans import check_credentials, plan_of, planning
from trialtree.commands.requests import RunRequest, SweepChoice
from trialtree.commands.setting import Setting
from trialtree.planning.plan import Plan


def prepare(request: RunRequest) -> Plan:
    """Check a sweep and its options, download its models and data, and return its plan."""
    setting = Setting(request, ExitStack())
    check_credentials(plan := plan_of(SweepChoice.within(request)))
    spec, store = plan.sweep.spec, setting.store
    if spec.search and not spec.all_steps:
        from optuna.storages import InMemoryStorage

        from trialtree.search.searcher import Searcher

        with planning():
            Searcher(plan, store, InMemoryStorage())  # It prepares each searched choice.
            if spec.search.confirm_seeds:  # Only the confirmation reads the test data.
                sweep = replace(plan.sweep, spec=spec.model_copy(update={"search": None}))
                setup = replace(plan.setup, purpose="results")
                Plan(sweep, setup, plan.machine, project=plan.project)
    return plan
