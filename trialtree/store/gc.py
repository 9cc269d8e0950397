"""Garbage collection: finding and deleting the files that a store no longer needs."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import TypeVar

from trialtree.core.trial import trial_id
from trialtree.errors import InputError, suggest
from trialtree.store import checkpoints, layout, logs
from trialtree.store.backends.base import Entry
from trialtree.store.backends.local import DRAFTS
from trialtree.store.leases import Lease
from trialtree.store.records import StageRecord, SweepRecord, TrialRecord
from trialtree.store.store import COLLECTED, DAMAGED, Store, sweep_path, version_path
from trialtree.store.sweep_reader import StoredSweep

R = TypeVar("R")

WEIGHTS = ".safetensors"
BULKY = (".raw", ".pack")
"""The extensions of files, arrays and tables, which count as weights if they are large."""
LARGE_BYTES = 1_000_000
_BLOB = re.compile(r"\b[0-9a-f]{64}\.(?:json|txt|safetensors|bin|raw|pack)\b")


@dataclass
class Garbage:
    """The files that `trialtree gc` can delete, and the records that it must rewrite."""

    files: dict[str, list[Entry]]
    """The files by kind, in order of deletion. A record goes before the blobs that it names."""
    kept_for_unfinished: int
    """The number of bytes that are kept so that unfinished sweeps can resume."""
    without_model: dict[str, TrialRecord] = field(default_factory=dict)
    """The trial records to rewrite without their final model, by path."""

    def delete(self, store: Store) -> None:
        """Rewrite the records and delete the files."""
        # Leftovers go first, because on a full disk they may make room for the records.
        for entry in self.files["leftovers"]:
            store.files.delete(entry.name)
        for path, record in self.without_model.items():
            store.write(path, record)
        for entry in self.files["trainer_checkpoints"]:
            store.collect(entry)
        for entries in self.files.values():
            for entry in entries:
                store.files.delete(entry.name)


def survey(
    store: Store,
    *,
    models: Sequence[str] = (),
    results: Sequence[str] = (),
    unfinished: bool,
    spare: Callable[[SweepRecord, TrialRecord], set[str]] = lambda *_: set(),
) -> Garbage:
    """Return what can be deleted from the store, without deleting it.

    The sweeps named in `models` also lose their final models, and those in `results` lose
    everything. With `unfinished`, nothing is kept for resuming. All that applies only to this
    user's sweeps: whatever those of others use is kept. `spare` returns the blobs that a finished
    trial's kept model can do without.

    Raises `NewerRecordError` if a newer version wrote any record, because it might need any blob.
    """
    # Decide which sweeps and trials stay.
    sweeps = list(_read_records(store, "sweeps", SweepRecord).values())
    versions = list(_read_records(store, "versions", SweepRecord).values())
    others = [sweep for sweep in sweeps if sweep.user != store.user]
    dropped, losing_models = (_own_sweeps(store, sweeps, names) for names in (results, models))
    sweeps = [sweep for sweep in sweeps if sweep not in dropped]
    dropped_ids = {sweep.id for sweep in dropped}
    dropped += [sweep for sweep in versions if sweep.id in dropped_ids]
    to_resume = [
        s for s in (others if unfinished else sweeps) if _is_resumable(StoredSweep(store, s))
    ]
    _read_records(store, "leases", Lease)  # A newer version may be running a sweep right now.
    all_trials = _read_records(store, "trials", TrialRecord)
    stages = _read_records(store, "stages", StageRecord)
    tried, tried_models = (_compared(store, names) for names in (results, models))
    trials = {e: r for e, r in all_trials.items() if not _belongs_to(dropped, e, r, tried)}
    stripped = {
        e: replace(r, model=None)
        for e, r in trials.items()
        if r.model and _belongs_to(losing_models, e, r, tried_models)
    }
    trials |= stripped
    dropped_trials = [record for entry, record in all_trials.items() if entry not in trials]

    # A stage is stale if only dropped trials use it, or if it has weights that nothing needs.
    pinned = _blob_names(
        [*sweeps, *(s for s in versions if s.id not in dropped_ids), *trials.values()]
    )
    used = _stage_keys(trials.values())
    needed = _stage_keys(
        record
        for entry, record in trials.items()
        if _belongs_to(to_resume + others, entry, record)
    )
    dropped_keys = _stage_keys(dropped_trials) - used
    stale: list[Entry] = []
    resumable: set[str] = set()
    for entry, stage in stages.items():
        key, unpinned_blobs = PurePosixPath(entry.name).stem, set(stage.blobs) - pinned
        if key in dropped_keys:
            stale.append(entry)
        elif _has_weights({name: stage.blobs[name] for name in unpinned_blobs}):
            # An interrupted trial has no record, so it may need any unlisted stage.
            if key in needed or (to_resume and key not in used):
                resumable |= unpinned_blobs
            else:
                stale.append(entry)

    # A lookup reaches a stage through the results for its earlier inputs.
    leading = {key for entry in stages.keys() - set(stale) for key in stages[entry].follows}
    stale = [entry for entry in stale if PurePosixPath(entry.name).stem not in leading]

    # A blob is spare if every trial that has it can do without it, and no other trial may come.
    ended = [sweep for sweep in sweeps if sweep not in to_resume + others]
    offered: set[str] = set()
    wanted = resumable | _blob_names(
        stage
        for e, stage in stages.items()
        if to_resume and PurePosixPath(e.name).stem not in used
    )
    for entry, record in trials.items():
        sweep = next((sweep for sweep in ended if _belongs_to([sweep], entry, record)), None)
        offered |= (own := spare(sweep, record) if sweep else set())
        wanted |= _blob_names([record]) - own
    wanted |= _blob_names(s for e, s in stages.items() if PurePosixPath(e.name).stem in needed)

    # Group the deletable files by kind.
    kept = pinned | _blob_names(stages[entry] for entry in stages.keys() - set(stale))
    released = _blob_names([*dropped, *dropped_trials, *(stages[entry] for entry in stale)])
    blobs = {PurePosixPath(entry.name).name: entry for entry in _list(store, "blobs")}
    unused_blobs = {name: entry for name, entry in blobs.items() if name not in kept}
    model_blobs = _blob_names(all_trials[entry] for entry in stripped)
    model_blobs |= _blob_names(dropped_trials)
    weights = {n: entry for n, entry in unused_blobs.items() if n.endswith((WEIGHTS, *BULKY))}
    checkpoint_files = checkpoints.all_files(store)
    paths = {sweep_path(sweep.id) for sweep in dropped}
    paths |= {version_path(sweep.name, sweep.version) for sweep in dropped}
    sweep_files = [
        e for f in ("sweeps", "versions") for e in store.files.list(f) if e.name in paths
    ]
    files = {
        "results": sweep_files
        + [entry for entry in all_trials if entry not in trials]
        + logs.only_of(store, _ids(all_trials.keys() - trials.keys()), dropped_keys, used),
        "intermediate_weights": stale
        + [entry for name, entry in weights.items() if name not in model_blobs]
        + [e for name, e in unused_blobs.items() if name in released and name not in weights],
        "trainer_checkpoints": [blobs[name] for name in sorted((offered - wanted) & blobs.keys())],
        "final_models": [entry for name, entry in weights.items() if name in model_blobs],
        "checkpoints": [] if to_resume else checkpoint_files,
        "leftovers": [*store.files.drafts(), *_list(store, DRAFTS, DAMAGED, "claims", "leases")]
        + [e for e in _list(store, COLLECTED) if PurePosixPath(e.name).name not in kept],
    }
    # No record names the reports that a later command has replaced.
    unnamed = unused_blobs.keys() - released
    files["leftovers"] += [blobs[name] for name in sorted(unnamed) if name.endswith(".bin")]
    held = [blobs[name] for name in resumable if name in blobs]
    if to_resume:
        held += checkpoint_files
    return Garbage(files, sum(e.size for e in held), {e.name: r for e, r in stripped.items()})


def _has_weights(sizes: dict[str, int]) -> bool:
    """Return whether blobs of these names and sizes hold weights, or data as large."""
    bulky = sum(size for name, size in sizes.items() if name.endswith(BULKY))
    return bulky >= LARGE_BYTES or any(name.endswith(WEIGHTS) for name in sizes)


def _list(store: Store, *folders: str) -> list[Entry]:
    found = (entry for folder in folders for entry in store.files.list(folder))
    return [entry for entry in found if not layout.is_foreign(entry.name)]


def _compared(store: Store, names: Sequence[str]) -> set[str]:
    """Return the sweep ids under which `compare` has run the sweeps with these names."""
    tries = (each for name in names for each in store.tries(store.series(name)))
    return {sweep_id for each in tries for sweep_id in each.sweep_ids}


def _own_sweeps(
    store: Store, sweeps: list[SweepRecord], names: Sequence[str]
) -> list[SweepRecord]:
    """Return this user's sweeps with these names or ids. Raise `InputError` for any other name."""
    own = [sweep for sweep in sweeps if sweep.user == store.user]
    for name in names:
        if not (any(name in (sweep.name, sweep.id) for sweep in own) or _compared(store, [name])):
            if any(name in (sweep.name, sweep.id) for sweep in sweeps):
                raise InputError(f"the sweep '{name}' is another user's, who alone can delete it.")
            known = sorted({sweep.name for sweep in own})
            raise InputError(f"the store has no sweep '{name}'. {suggest(name, known)}")
    return [sweep for sweep in own if sweep.name in names or sweep.id in names]


def _is_resumable(sweep: StoredSweep) -> bool:
    """Return whether the sweep has a trial that failed or has not ended."""
    return not sweep.complete or any(r.status == "failed" for r in sweep.records.values())


def _read_records(store: Store, folder: str, kind: type[R]) -> dict[Entry, R]:
    found = {entry: store.read(entry.name, kind) for entry in list(store.records_in(folder))}
    return {entry: record for entry, record in found.items() if record}


def _belongs_to(
    sweeps: list[SweepRecord], entry: Entry, record: TrialRecord, other_ids: Iterable[str] = ()
) -> bool:
    """Return whether the trial belongs to any of `sweeps`, or to one with any of `other_ids`.

    It does even if the sweep no longer lists it, or lists a newer version of it.
    """
    recorded_id = PurePosixPath(entry.name).parent.name
    ids = (*(sweep.id for sweep in sweeps), *other_ids)
    return any(recorded_id == trial_id(sweep_id, record.axes) for sweep_id in ids)


def _ids(trials: Iterable[Entry]) -> set[str]:
    return {PurePosixPath(entry.name).parent.name for entry in trials}


def _stage_keys(trials: Iterable[TrialRecord]) -> set[str]:
    return {use.key for trial in trials for use in trial.stages}


def _blob_names(records: Iterable[object]) -> set[str]:
    """Return the names of all the blobs that the records mention, in any field."""
    return {name for record in records for name in _BLOB.findall(json.dumps(vars(record)))}
