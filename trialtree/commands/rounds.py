"""Running until decided: the rounds that add seeds to the variants of open claims."""

from collections.abc import Callable
from typing import Any

from trialtree.core.trial import Trial, label
from trialtree.execution.trial_source import TrialSource
from trialtree.planning.listing import Listing
from trialtree.planning.plan import Plan
from trialtree.report.numbers import count, listed
from trialtree.report.results import Results
from trialtree.report.stats.claims import judge
from trialtree.store.records import TrialRecord, TrialRef
from trialtree.store.store import Store
from trialtree.store.sweep_reader import StoredSweep

Place = tuple[str, ...]
"""The labels of a trial's axes, of which the seed is the last."""


class Rounds(TrialSource):
    """Hands out a plan's trials, and extends the plan by a round whenever all have ended."""

    def __init__(self, plan: Plan, store: Store, say: Callable[[str], None]) -> None:
        super().__init__(plan.trials)
        self._plan, self._store, self._say, self._ended = plan, store, say, 0

    @property
    def waiting(self) -> bool:
        """Whether trials that have not ended will decide on another round."""
        return bool(self._plan.reserve) and self._ended < self.total

    def take(self) -> list[Trial]:
        """Return the next trial, or an empty list if there is none for now."""
        if self._ended == self.total:
            claims, trials = _add_round(self._plan, self._store)
            self._remaining, self.total = trials[::-1], len(self._plan.trials)
            if trials:
                self._say(f"Adding {count(len(trials), 'trial')}, to decide: {listed(claims)}.")
        return super().take()

    def ended(self, trial: Trial, record: TrialRecord) -> None:
        """Count a trial that has ended."""
        self._ended += 1


def catch_up(plan: Plan) -> None:
    """Extend a plan by the later seeds that are stored, and by the round that they call for."""
    if (store := plan.store) is None:
        return

    def finished(trial: Trial) -> bool:
        return store.finished_trial(trial.id, trial.version) is not None

    stored: list[dict[str, Any]] = []
    for seed in plan.sweep.spec.all_seeds:
        trials = plan.trials_at(axes for axes in plan.reserve if axes["seed"] == seed)
        stored += (found := [trial.axes for trial in trials if finished(trial)])
        if trials and not found:
            break
    plan.extend(stored.__contains__)
    if all(map(finished, plan.trials)):
        _add_round(plan, store)


def next_round(
    results: Results, available: set[Place] | None = None
) -> tuple[list[str], Callable[[dict[str, Any]], bool]]:
    """Return the open claims, and a test of whether a trial's axes belong to their next round.

    If `available` is given, a comparison gets its round only if all of that round's trials are.
    """
    claims: list[str] = []
    needed: set[Place] = set()
    for text, judgement in judge(results).items():
        for finding in (finding for finding in judgement.open if not finding.is_futile):
            places = [tuple(run.place.values()) for run in finding.comparison.runs]
            have = len({place[-1] for place in places})
            size = next((size for size in results.rounds if size > have), 0)
            seeds = list(results.declared["seed"])[:size]
            trials = {(*place[:-1], seed) for place in places for seed in seeds}
            if trials and (available is None or trials <= available):
                claims.append(text)
                needed |= trials
    return list(dict.fromkeys(claims)), lambda axes: _place(axes) in needed


def _place(axes: dict[str, Any]) -> Place:
    return tuple(map(label, axes.values()))


def _add_round(plan: Plan, store: Store) -> tuple[list[str], list[Trial]]:
    """Extend the plan by one round, and return the open claims and the new trials.

    Claims are judged as in the report, so the earlier trials that `--only` excludes count too.
    Those that it selects count only once they are in the plan, so a failed one is added again.
    """
    if not plan.reserve:
        return [], []
    listing, selected = Listing(plan, store), set(map(_place, [*plan.axes, *plan.reserve]))
    own = {trial.id: TrialRef(trial.id, trial.version, trial.axes) for trial in plan.trials}
    earlier = listing.carried_over(listing.previous_record(), own) if plan.only else []
    others = [trial for trial in earlier if _place(trial.axes) not in selected]
    listing.record.trials = [*own.values(), *others]
    finished = {_place(t.axes) for t in others if store.finished_trial(t.id, t.version)}
    results = Results(StoredSweep(store, listing.record), plan.sweep.spec)
    claims, wanted = next_round(results, selected | finished)
    return claims, plan.extend(wanted)
