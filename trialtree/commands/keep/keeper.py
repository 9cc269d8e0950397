"""Checks the cheapest outdated stage, and then keeps the results of a sweep's trials."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from trialtree.commands import verify
from trialtree.commands.keep import survey
from trialtree.commands.keep.copies import TRAINABLE, Copier
from trialtree.commands.keep.survey import Chain
from trialtree.commands.replay import Match, Replay
from trialtree.commands.session import Session
from trialtree.commands.value_difference import difference
from trialtree.core.console import print_status, silenced
from trialtree.core.metric_names import is_timing
from trialtree.core.trial import Trial
from trialtree.errors import InputError, TrialtreeError
from trialtree.estimates import earlier_trials
from trialtree.execution.context import SweepContext
from trialtree.planning.plan import Plan
from trialtree.store.records import StageRecord, SweepRecord, TrialRecord
from trialtree.store.store import Store

Sessions = Callable[[], AbstractContextManager[Session]]
"""A function that opens the session in which a check runs."""


class Keeper:
    """Keeps the results of one command's plans, and notes what it has done."""

    def __init__(
        self, store: Store, sweep_file: Path, sessions: Sessions | None, tolerance: float
    ) -> None:
        """Without `sessions`, nothing is checked."""
        self.store, self._sessions, self._tolerance = store, sessions, tolerance
        self._sweep_file = sweep_file.resolve()
        self._seen: dict[str, set[str]] = {}
        self.checked: list[str] = []
        """What has run again and given the stored result, as in `train for base seed=1`."""
        self.unchecked: set[str] = set()
        """The names of the kept stages of which no call has run again."""
        self.trials: list[TrialRecord] = []
        self.stages: list[StageRecord] = []
        self.obstacles: Counter[str] = Counter()
        """The number of trials that could not be kept to their end, by the reason."""

    def keep(self, plan: Plan, trials: Iterable[Trial], sweeps: Sequence[SweepRecord]) -> None:
        """Keep what the trials last stored in `sweeps`, which are given newest first.

        Raise `TrialtreeError` before anything is kept if a check gives another result.
        """
        store = self.store
        runs = earlier_trials.find(plan, store, trials, sweeps)
        runs = [run for run in runs if not _is_pruned_today(run.trial, store)]
        sweep_context = SweepContext.of(plan, store)
        chains = survey.chains(plan, sweep_context, runs, self._tolerance)
        if self._sessions and not self.checked:
            self._check(plan, chains, self._sessions)
        if chains:
            store.put_blobs(plan.blobs.values())
        copier = Copier(sweep_context, self._sweep_file, self._seen)
        for chain in chains:
            if (record := copier.keep(chain)) and record.status != "failed":
                self.trials.append(record)
            else:
                self.obstacles[chain.obstacle or "a stage's result is no longer stored"] += 1
            stages = (match.call.stage for match in chain.outdated)
            self.unchecked |= {stage.name for stage in stages if stage.path not in self._seen}
        self.stages += copier.stages

    def _check(self, plan: Plan, chains: list[Chain], sessions: Sessions) -> None:
        """Run the cheapest outdated stage again.

        Results from several versions of the sweep have had different edits since, so each version
        gets a check.
        """
        chosen: dict[str, Match] = {}
        for version in dict.fromkeys(chain.earlier.version for chain in chains):
            own = [chain for chain in chains if chain.earlier.version == version]
            finished = [c for c in own if c.whole and c.earlier.record.status == "finished"]
            if outdated := [match for chain in own for match in chain.outdated]:
                cheapest = min(outdated, key=lambda match: match.record.seconds)
                chosen[cheapest.key] = cheapest
            elif finished:
                self._check_trial(plan, finished[0])
        if not chosen:
            return
        names = [f"{match.label} for {match.trial.name}" for match in chosen.values()]
        print_status(f"Running {' and '.join(names)} again, to compare the outputs.")
        with sessions() as session:
            checks = verify.run(plan, list(chosen.values()), session, self._tolerance)
        for name, check in zip(names, checks, strict=True):
            inputs = (check.fresh and check.fresh.inputs) or {}
            self._note(name, check.difference, check.match.call.stage.path, inputs)

    def _check_trial(self, plan: Plan, chain: Chain) -> None:
        """Run a trial that has no stage again, and compare its metrics."""
        trial, old = chain.earlier.trial, chain.earlier.record
        if old.stages:
            raise InputError(
                "no stage can be compared, because the results of the outdated ones are no longer "
                "stored. Give --no-check to keep the trials' results without a check."
            )
        print_status(f"Running {trial.name} again, to compare its metrics.")
        again = _WholeTrial(plan, SweepContext.of(plan, self.store), trial, {})
        try:
            with silenced():
                metrics = again.run()
        except Exception as error:
            found: str | None = f"it failed: {type(error).__name__}: {error}"
        else:
            before, now = (
                {k: v for k, v in sorted(m.items()) if trial.shows(k) and not is_timing(k)}
                for m in (old.metrics, metrics)
            )
            found = difference(before, now, 0, "metrics")
        self._note(trial.name, found, TRAINABLE, again.inputs)

    def _note(self, name: str, found: str | None, stage: str, inputs: Iterable[str]) -> None:
        if found:
            raise TrialtreeError(
                f"nothing was kept, because {name} no longer gives its stored result: {found}. "
                "Run the sweep to compute it again. If it differs in every run, as with unseeded "
                "random numbers, --no-check keeps the results anyway."
            )
        self.checked.append(name)
        self._seen.setdefault(stage, set()).update(inputs)


class _WholeTrial(Replay):
    """A run of a trainable that does its work itself."""

    inputs: Iterable[str] = ()

    def returned(self) -> None:
        self.inputs = self.block.used().inputs


def _is_pruned_today(trial: Trial, store: Store) -> bool:
    record = store.trial(trial.id, trial.version)
    return record is not None and record.status == "pruned"
