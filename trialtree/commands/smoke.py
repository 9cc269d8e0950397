"""The `--smoke` run: shortened trials on the real model and workers, in a temporary store."""

import itertools
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from trialtree.commands.session import Session
from trialtree.core.trial import Trial, distinct
from trialtree.execution.options import RunOptions
from trialtree.execution.trial_source import TrialSource
from trialtree.planning.plan import Plan
from trialtree.sites.budget import Limits
from trialtree.store.backends.s3 import Bucket
from trialtree.store.store import Store
from trialtree.store.timings import Timings

if TYPE_CHECKING:
    from trialtree.search.searcher import Searcher


def trials_of(plan: Plan, search: "Searcher | None") -> tuple[Plan, list[Trial]]:
    """Return a shortened plan, and a few of its trials that together cover the sweep.

    Each variant, each value of the grid, each searched choice and both ends of each searched range
    occur in at least one trial, except that a search replaces invalid combinations.
    """
    setup = replace(plan.setup, purpose="smoke")
    smoke_plan = Plan(plan.sweep, setup, plan.machine, only=plan.only, project=plan.project)
    values: dict[str, list[Any]] = {
        axis: distinct(axes[axis] for axes in plan.axes) for axis in plan.axes[0] if axis != "seed"
    }
    rows = zip(*map(itertools.cycle, values.values()), strict=True)
    chosen = [
        dict(zip(values, row, strict=True)) | {"seed": plan.axes[0]["seed"]}
        for row in itertools.islice(rows, max(map(len, values.values())))
    ]
    trials = smoke_plan.trials_at(list(search.covering(chosen)) if search else chosen)
    return smoke_plan, list({trial.version: trial for trial in trials}.values())


def run(
    plan: Plan,
    trials: list[Trial],
    store: Store,
    limits: Limits,
    screen: TextIO,
    log: Path,
    options: RunOptions | None = None,
) -> tuple[dict[str, str], str | None]:
    """Run the shortened trials, and keep only their timings in `store`.

    Return the errors by trial name, and the option of the limit that stopped the run, if any.
    """
    print(f"Smoke run: {len(trials)} shortened trials. Log: {log}", file=screen)
    with (
        _throwaway(plan, store) as place,
        Session(Store(place), Timings(store), limits, screen, log, options) as session,
    ):
        state = session.run(plan, TrialSource(trials))
    errors = {state.trials[id_].name: r.error for id_, r in state.records.items() if r.error}
    return errors, session.stopped_by


@contextmanager
def _throwaway(plan: Plan, store: Store) -> Iterator[str]:
    """Yield the location of a temporary store, and delete it afterwards.

    On a cluster it is inside the real store, the only place that every worker can reach.
    """
    on_cluster = plan.machine.scale != "machine"
    if on_cluster and isinstance(store.files, Bucket):
        name = f"smoke-{uuid.uuid4().hex}"
        try:
            yield f"{store.uri}/{name}"
        finally:
            for entry in list(store.files.list(name)):
                store.files.delete(entry.name)
    else:
        parent = store.uri if on_cluster else plan.setup.home
        with tempfile.TemporaryDirectory(prefix="smoke-", dir=parent) as folder:
            yield folder
