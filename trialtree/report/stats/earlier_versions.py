"""Counts the earlier versions of a sweep that made a comparison, each of which had its chance."""

import re
from collections.abc import Sequence

from trialtree.core.trial import label
from trialtree.report.stats.comparison import Comparison
from trialtree.store.records import SweepRecord, TrialRef
from trialtree.store.sweep_reader import StoredSweep
from trialtree.sweep_file.seeds_spec import MIN_SEEDS
from trialtree.sweep_file.tuning_spec import TUNED, in_role

CONFIRMATION = re.compile(r"_[0-9a-f]{6}_best$")
"""The end of a confirmation's name, which changes with the code and the space of its search."""


class EarlierVersions:
    """The versions of a sweep before this one, under the same profile."""

    def __init__(self, sweep: StoredSweep) -> None:
        store, own = sweep.store, sweep.record
        found = [old for old in store.versions(own.name) if old.version < own.version]
        if own.spec.get("tuning"):
            search = CONFIRMATION.sub("", own.name)
            names = {s.name for s in store.sweeps() if s.spec.get("tuning")} - {own.name}
            others = [name for name in names if CONFIRMATION.sub("", name) == search]
            found += [
                old for name in others for old in store.versions(name) if old.time < own.time
            ]
        alike = [r for r in found if (r.profile, r.user) == (own.profile, own.user)]
        self._store, self._versions = store, alike

    def testing(self, comparisons: Sequence[Comparison]) -> int:
        """Return how many had enough seeds to test one of a claim's comparisons.

        The claim's wording doesn't matter, because a report tests differences without claims too.
        """
        return sum(any(self._tests(old, c) for c in comparisons) for old in self._versions)

    def _tests(self, record: SweepRecord, comparison: Comparison) -> bool:
        one, other = (run.record.axes for run in comparison.runs[:2])
        sides = [
            {k: _name(v) for k, v in own.items() if k != "seed" and rival.get(k) != v}
            for own, rival in ((one, other), (other, one))
        ]
        return all(self._has_enough_seeds(record.trials, side) for side in sides)

    def _has_enough_seeds(self, trials: Sequence[TrialRef], side: dict[str, str]) -> bool:
        seeds: set[int] = set()
        for trial in trials:
            is_wanted = side.items() <= {k: _name(v) for k, v in trial.axes.items()}.items()
            if is_wanted and len(seeds) < MIN_SEEDS and trial.axes["seed"] not in seeds:
                stored = self._store.trial(trial.id, trial.version)
                seeds |= {trial.axes["seed"]} if stored and stored.status == "finished" else set()
        return len(seeds) == MIN_SEEDS


def _name(value: object) -> str:
    """Return an axis value's label. A variant's winner has the variant's, whichever point won."""
    return label(value).removesuffix(in_role("", TUNED))
