"""Finds what trials stored when they last ran, before an edit or an upgrade outdated it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from trialtree.core.trial import Trial, trial_id
from trialtree.planning.plan import Plan
from trialtree.store import logs
from trialtree.store.records import SweepRecord, TrialRecord, TrialRef
from trialtree.store.store import Store
from trialtree.sweep_file import schema


@dataclass(frozen=True)
class Earlier:
    """A trial that has no valid result, with its last stored run."""

    trial: Trial
    record: TrialRecord
    keys: dict[str, str]
    """The key of each stage that the run has stored, by label."""
    version: int
    """The version of the sweep that lists the run."""

    @property
    def has_ended(self) -> bool:
        """Whether the run had an outcome that a sweep would not try again."""
        return self.record.status in ("finished", "pruned")


def versions_of(plan: Plan, store: Store) -> list[SweepRecord]:
    """Return the stored versions of the plan's sweep, starting with its current one."""
    current, versions = store.sweep(plan.id), reversed(store.versions(plan.sweep.name))
    return sorted((s for s in versions if s.id == plan.id), key=lambda sweep: sweep != current)


def find(
    plan: Plan, store: Store, trials: Iterable[Trial], sweeps: Sequence[SweepRecord]
) -> list[Earlier]:
    """Return the last run in `sweeps` of each trial that has not finished for today's inputs.

    A run with other settings is another experiment, and one whose stage `--rerun` has replaced is
    not wanted, so neither counts.
    """
    if not sweeps:
        return []
    found: dict[str, Earlier] = {}
    wanted = [trial for trial in trials if not store.finished_trial(trial.id, trial.version)]
    variants = _variants(plan.sweep.spec)
    for sweep in sweeps:
        listed, before = {ref.id: ref for ref in sweep.trials}, _variants(schema.stored(sweep))
        for trial in wanted:
            ref, newer = listed.get(trial_id(sweep.id, trial.axes)), found.get(trial.id)
            variant = trial.axes["variant"]
            if not ref or (newer and newer.has_ended) or before.get(variant) != variants[variant]:
                continue
            run = _run(trial, ref, sweep.version, store)
            # A run that failed or was stopped hides no earlier one that has the same stages.
            adds = not newer or set(newer.keys.values()) <= set(run.keys.values())
            if adds and (run.keys or run.has_ended) and _agree(run.record.config, trial.config):
                found[trial.id] = run
    retired = store.retired()
    return [run for run in found.values() if retired.isdisjoint(run.keys.values())]


def _variants(spec: schema.SweepFile) -> dict[str, Any]:
    variants = spec.model_dump(mode="json", include={"variants"})["variants"]
    return {name: changes or {} for name, changes in variants.items()}


def _run(trial: Trial, ref: TrialRef, version: int, store: Store) -> Earlier:
    record = store.trial(ref.id, ref.version) or TrialRecord(ref.axes, {}, {}, "stopped")
    keys = {use.label: use.key for use in record.stages}
    if record.status == "stopped":
        called = logs.called(store, ref.id, ref.version)
        keys = {label: key for label, key in called.items() if store.stage(key)}
    return Earlier(trial, record, keys, version)


def _agree(old: Any, new: Any) -> bool:
    """Return whether two configs have the same value for each setting that both have."""
    if isinstance(old, dict) and isinstance(new, dict):
        return all(_agree(old[key], new[key]) for key in old.keys() & new.keys())
    return bool(old == new)
