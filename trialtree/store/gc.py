"""What `gc` may delete from a store."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import TypeVar

from trialtree.core.errors import InputError, suggest
from trialtree.core.trial import trial_id
from trialtree.store import checkpoints
from trialtree.store.backends.base import Entry
from trialtree.store.backends.local import DRAFTS
from trialtree.store.leases import Lease
from trialtree.store.records import StageRecord, SweepRecord, TrialRecord
from trialtree.store.store import DAMAGED, Store, sweep_path, version_path
from trialtree.store.sweep_reader import StoredSweep

R = TypeVar("R")

WEIGHTS = ".safetensors"
_BLOB = re.compile(r"\b[0-9a-f]{64}\.(?:json|txt|safetensors|bin)\b")


@dataclass
class Garbage:
    files: dict[str, list[Entry]]
    """By kind, in the order of deletion: a record goes before the blobs that it names."""
    kept_for_unfinished: int
    """In bytes."""
    without_model: dict[str, TrialRecord] = field(default_factory=dict)
    """Records to write anew, by path."""

    def delete(self, store: Store) -> None:
        # Leftovers first: on a full disk, they may be what makes room for the records.
        for entry in self.files["leftovers"]:
            store.files.delete(entry.name)
        for path, record in self.without_model.items():
            store.write(path, record)
        for entries in self.files.values():
            for entry in entries:
                store.files.delete(entry.name)


def survey(
    store: Store, *, models: Sequence[str] = (), results: Sequence[str] = (), unfinished: bool
) -> Garbage:
    """`models` and `results` name sweeps. With `unfinished`, nothing is kept for resuming.

    Raises `NewerRecordError` if a newer version wrote any record, as it might need any blob.
    """
    sweeps = list(_records(store, "sweeps", SweepRecord).values())
    versions = list(_records(store, "versions", SweepRecord).values())
    dropped, unpinned = _named(sweeps, results), _named(sweeps, models)
    sweeps = [sweep for sweep in sweeps if sweep not in dropped]
    ids = {sweep.id for sweep in dropped}
    dropped += [sweep for sweep in versions if sweep.id in ids]
    going_on = [] if unfinished else [s for s in sweeps if _resumable(StoredSweep(store, s))]
    _records(store, "leases", Lease)  # A newer version may be running a sweep right now.
    every, stages = _records(store, "trials", TrialRecord), _records(store, "stages", StageRecord)
    trials = {e: record for e, record in every.items() if not _of(dropped, e, record)}
    bare = {
        e: replace(r, model=None) for e, r in trials.items() if r.model and _of(unpinned, e, r)
    }
    trials |= bare
    gone = [record for entry, record in every.items() if entry not in trials]

    pinned = _blobs([*sweeps, *(s for s in versions if s.id not in ids), *trials.values()])
    used = _keys(trials.values())
    needed = _keys(record for entry, record in trials.items() if _of(going_on, entry, record))
    of_dropped, stale, resumable = _keys(gone) - used, [], set[str]()
    for entry, stage in stages.items():
        key, loose = PurePosixPath(entry.name).stem, set(stage.blobs) - pinned
        if key in of_dropped:
            stale.append(entry)
        elif any(name.endswith(WEIGHTS) for name in loose):
            # No trial's record names the stages of one that was cut off.
            if key in needed or (going_on and key not in used):
                resumable |= loose
            else:
                stale.append(entry)
    kept = pinned | _blobs(stages[entry] for entry in stages.keys() - set(stale))
    released = _blobs([*dropped, *gone, *(stages[entry] for entry in stale)])
    blobs = {PurePosixPath(entry.name).name: entry for entry in store.files.list("blobs")}
    loose_blobs = {name: entry for name, entry in blobs.items() if name not in kept}
    of_models = _blobs(every[entry] for entry in bare) | _blobs(gone)
    weights = {name: entry for name, entry in loose_blobs.items() if name.endswith(WEIGHTS)}
    saved = list(store.files.list(checkpoints.FOLDER))
    paths = {sweep_path(sweep.id) for sweep in dropped}
    paths |= {version_path(sweep.name, sweep.version) for sweep in dropped}
    files = {
        "results": [
            e for f in ("sweeps", "versions") for e in store.files.list(f) if e.name in paths
        ]
        + [entry for entry in every if entry not in trials],
        "intermediate_weights": stale
        + [entry for name, entry in weights.items() if name not in of_models]
        + [e for name, e in loose_blobs.items() if name in released and name not in weights],
        "final_models": [entry for name, entry in weights.items() if name in of_models],
        "checkpoints": [] if going_on else saved,
        "leftovers": [
            e for f in (DRAFTS, DAMAGED, "claims", "leases") for e in store.files.list(f)
        ],
    }
    held = [*(blobs[name] for name in resumable if name in blobs), *(saved if going_on else ())]
    return Garbage(files, sum(e.size for e in held), {e.name: r for e, r in bare.items()})


def _named(sweeps: list[SweepRecord], names: Sequence[str]) -> list[SweepRecord]:
    for name in names:
        if not any(name in (sweep.name, sweep.id) for sweep in sweeps):
            known = dict.fromkeys(sweep.name for sweep in sweeps)
            raise InputError(f"the store has no sweep '{name}'. {suggest(name, known)}")
    return [sweep for sweep in sweeps if sweep.name in names or sweep.id in names]


def _resumable(sweep: StoredSweep) -> bool:
    return not sweep.whole or any(r.status == "failed" for r in sweep.records.values())


def _records(store: Store, folder: str, kind: type[R]) -> dict[Entry, R]:
    found = {entry: store.read(entry.name, kind) for entry in list(store.files.list(folder))}
    return {entry: record for entry, record in found.items() if record}


def _of(sweeps: list[SweepRecord], entry: Entry, record: TrialRecord) -> bool:
    """Also if the sweep no longer lists the trial, or lists a newer version of it."""
    own = PurePosixPath(entry.name).parent.name
    return any(own == trial_id(sweep.id, record.axes) for sweep in sweeps)


def _keys(trials: Iterable[TrialRecord]) -> set[str]:
    return {use.key for trial in trials for use in trial.stages}


def _blobs(records: Iterable[object]) -> set[str]:
    """All that they name, in whichever field."""
    return {name for record in records for name in _BLOB.findall(json.dumps(vars(record)))}
