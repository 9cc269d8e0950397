"""Reading a sweep from the store alone, without its sweep file or its code."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from trialtree.core.trial import Trial
from trialtree.errors import InputError, suggest
from trialtree.store.records import SweepRecord, TrialRecord
from trialtree.store.store import Store

VERSIONED = re.compile(r"(.+)@(last|\d+)")
"""The pattern of `NAME@VERSION`, where the version is a number or `last`."""


@dataclass(frozen=True)
class StoredSweep:
    """A sweep's record, with access to the records of its trials."""

    store: Store
    record: SweepRecord

    @classmethod
    def find(cls, store: Store, name_or_file: str, profile: str | None = None) -> "StoredSweep":
        """Find a sweep by its name, file or id, or as `NAME@VERSION`.

        If several match, return the one that ran last, and this user's before another's. If none
        does, raise `InputError`.
        """
        sweeps = sorted(store.sweeps(), key=lambda sweep: sweep.user != store.user)
        if match := VERSIONED.fullmatch(name_or_file):
            name_or_file = match[1]
            if match[2] != "last":
                sweeps = [_version(store, cls.find(store, match[1]).record.name, int(match[2]))]
        stem = Path(name_or_file).stem
        named = [s for s in sweeps if s.name in (name_or_file, stem) or s.id == name_or_file]
        chosen = [sweep for sweep in named if profile in (None, sweep.profile)]
        if not chosen:
            # The listing skips the records of a newer version. If there is one, report that.
            for entry in store.files.list("sweeps"):
                store.read(entry.name, SweepRecord)
        if not named:
            known = dict.fromkeys(sweep.name for sweep in sweeps)
            raise InputError(f"{store.uri} has no sweep '{stem}'. {suggest(stem, known)}")
        if not chosen:
            known = dict.fromkeys(sweep.profile for sweep in named)
            raise InputError(
                f"{stem} has not run with the profile '{profile}'. {suggest(profile, known)}"
            )
        return cls(store, chosen[0])

    @cached_property
    def records(self) -> dict[str, TrialRecord]:
        """The record of every listed trial, by id. One that has not ended is `stopped`."""
        return {
            trial.id: self.store.trial(trial.id, trial.version)
            or TrialRecord(trial.axes, {}, self.record.provenance, "stopped")
            for trial in self.record.trials
        }

    @cached_property
    def trials(self) -> dict[str, Trial]:
        """The listed trials, by id. They have no inputs, so they can be shown but not run."""
        trials = {}
        for ref in self.record.trials:
            record = self.records[ref.id]
            trials[ref.id] = Trial(
                ref.id, ref.version, ref.axes, record.config, None, record.provenance
            )
        return trials

    @property
    def complete(self) -> bool:
        """Whether every trial has ended."""
        ended = sum(record.status != "stopped" for record in self.records.values())
        return ended >= self.record.total


def _version(store: Store, name: str, number: int) -> SweepRecord:
    if (record := store.version(name, number)) is None:
        known = ", ".join(str(sweep.version) for sweep in store.versions(name))
        raise InputError(f"{name} has no version {number}. Choose from: {known}, last.")
    return record
