"""Reads a sweep from the store alone, whatever has become of its file and its code."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from trialtree.core.errors import InputError, suggest
from trialtree.core.trial import Trial
from trialtree.store.records import SweepRecord, TrialRecord
from trialtree.store.store import Store

VERSIONED = re.compile(r"(.+)@(last|\d+)")


@dataclass(frozen=True)
class StoredSweep:
    store: Store
    record: SweepRecord

    @classmethod
    def find(cls, store: Store, name_or_file: str, profile: str | None = None) -> "StoredSweep":
        """By its name, file or id, or as `NAME@VERSION`. Of several, the one that ran last."""
        sweeps = store.sweeps()
        if match := VERSIONED.fullmatch(name_or_file):
            name_or_file = match[1]
            if match[2] != "last":
                sweeps = [_version(store, cls.find(store, match[1]).record.name, int(match[2]))]
        names = (name_or_file, Path(name_or_file).stem)
        named = [sweep for sweep in sweeps if sweep.name in names or sweep.id == name_or_file]
        if not named:
            known = dict.fromkeys(sweep.name for sweep in sweeps)
            raise InputError(f"{store.uri} has no sweep '{names[1]}'. {suggest(names[1], known)}")
        if not (chosen := [sweep for sweep in named if profile in (None, sweep.profile)]):
            known = dict.fromkeys(sweep.profile for sweep in named)
            raise InputError(
                f"{names[1]} has not run with the profile '{profile}'. {suggest(profile, known)}"
            )
        return cls(store, chosen[0])

    @cached_property
    def records(self) -> dict[str, TrialRecord]:
        """By id, for every listed trial. One that has not ended has the status `stopped`."""
        return {
            trial.id: self.store.trial(trial.id, trial.version)
            or TrialRecord(trial.axes, {}, self.record.provenance, "stopped")
            for trial in self.record.trials
        }

    @cached_property
    def trials(self) -> dict[str, Trial]:
        """Without their inputs, so they can be shown but not run."""
        return {
            t.id: Trial(t.id, t.version, t.axes, record.config, None, record.provenance)
            for t in self.record.trials
            for record in [self.records[t.id]]
        }

    @property
    def whole(self) -> bool:
        """Whether every trial has ended."""
        ended = sum(record.status != "stopped" for record in self.records.values())
        return ended >= self.record.total


def _version(store: Store, name: str, number: int) -> SweepRecord:
    if (record := store.version(name, number)) is None:
        known = ", ".join(str(sweep.version) for sweep in store.versions(name))
        raise InputError(f"{name} has no version {number}. Choose from: {known}, last.")
    return record
