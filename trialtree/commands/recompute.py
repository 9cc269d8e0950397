"""Finding the stored stages that `sweep --rerun` asks to compute again."""

import re
from collections.abc import Sequence

from trialtree.errors import InputError, suggest
from trialtree.estimates.dry_run import DryRun
from trialtree.execution.context import SweepContext
from trialtree.planning.plan import Plan
from trialtree.store.store import Store
from trialtree.store.timings import Timings


def keys_of(names: Sequence[str], plan: Plan, store: Store) -> set[str]:
    """Return the keys of the stored stages with these names, labels or import paths.

    Only those of the plan's trials count, or for a search those of its earlier points.
    """
    trials = [(trial.id, trial.version) for trial in plan.trials]
    if plan.sweep.spec.search and (earlier := store.sweep(plan.id)):
        chosen = (t for t in earlier.trials if any(a.items() <= t.axes.items() for a in plan.axes))
        trials += [(trial.id, trial.version) for trial in chosen]
    records = {trial_id: store.trial(trial_id, version) for trial_id, version in trials}
    labels = {(use.key, use.label) for r in records.values() if r for use in r.stages}
    dry_run = DryRun(SweepContext.of(plan, store), plan.blobs, Timings(store), ())
    walk = dry_run.walk((t for t in plan.trials if not records[t.id]), costly=False)
    known: dict[str, set[str]] = {need.stage.name: set() for need in walk.needs.values()}
    for key, label in sorted(labels | walk.labels):
        aliases = [re.sub(r".*/|-\d+$", "", label), label]
        if any(":" in name for name in names) and (stored := store.stage(key)):
            aliases.append(stored.stage)
        for alias in aliases:
            known.setdefault(alias, set()).add(key)
    for name in names:
        if name not in known:
            plain = (alias for alias in known if alias.isidentifier())
            raise InputError(
                f"--rerun {name}: the trials have no such stage. {suggest(name, plain)}"
            )
    return set[str]().union(*(known[name] for name in names))
