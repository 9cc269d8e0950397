"""Adds the results in another store to this one. No stored result is replaced."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from trialtree.commands.options import HOME
from trialtree.commands.requests import Answer, MergeRequest
from trialtree.core.console import abridged
from trialtree.core.trial import distinct
from trialtree.errors import DamageError, InputError
from trialtree.report.numbers import count
from trialtree.reuse.inputs import PATH_KINDS
from trialtree.store import logs
from trialtree.store.layout import is_foreign
from trialtree.store.leases import Claims, leased
from trialtree.store.records import StageRecord, SweepRecord, TrialRecord, TrialRef
from trialtree.store.store import COLLECTED, Store, trial_path, version_path
from trialtree.store.sweep_reader import StoredSweep
from trialtree.sweep_file import schema
from trialtree.values import codec

MAX_NAMED = 3


@dataclass(frozen=True)
class Merged:
    """What has become of one of the other store's sweeps."""

    sweep: str
    version: int
    """The version of the sweep in this store that lists the other's trials."""
    added: int
    """The number of finished trials that this store's sweep did not list before."""
    kept_apart: str = ""
    """Why the trials did not join the table that this store had, or "" if they did."""


def merge(request: MergeRequest) -> Answer:
    """Find the other home's store, and add its results."""
    other = request.other
    places = [] if "://" in other else [Path(other) / "store", Path(other) / HOME / "store"]
    theirs = next(filter(None, map(Store.existing, [*map(str, places), other])), None)
    if theirs is None:
        raise InputError(f"{other} holds no results. Name a home folder, such as {HOME}.")
    store = request.open_store(create=True)
    if store.uri == theirs.uri:
        raise InputError(f"{other} is your own home. Name the one to take results from.")
    outcomes, lines = add_results(store, theirs), []
    for outcome in outcomes:
        line = f"{outcome.sweep}: added {count(outcome.added, 'finished trial')}"
        if outcome.kept_apart:
            names = shlex.join([outcome.sweep, f"{outcome.sweep}@{outcome.version}"])
            line += (
                f" as version {outcome.version}, apart from yours, because {outcome.kept_apart}. "
                f"`trialtree report {names}` compares them"
            )
        lines.append(f"{line}.")
    return Answer(data={"sweeps": list(map(vars, outcomes))}, text="\n".join(lines))


def add_results(store: Store, other: Store) -> list[Merged]:
    """Copy the other store's results, and add the latest version of each of its sweeps."""
    sweeps = [s for s in other.sweeps() if not is_foreign(version_path(s.name, s.version))]
    with leased(store) as lease:
        for name in _names(other, "blobs"):
            with suppress(DamageError):  # The results that need it count as missing.
                store.put_blobs([other.blob(PurePosixPath(name).name)])
        versions = _copy_trials(store, other, _copy_stages(store, other))
        for folder in ("studies", "timings", COLLECTED):
            _copy_files(store, other, folder, folder)
        claims, outcomes = Claims(store, lease.owner), []
        for sweep in reversed(sweeps):
            # The other home's MLflow runs are unknown here. `ui` creates them from the store.
            refs = [
                TrialRef(t.id, versions.get((t.id, t.version), t.version), t.axes)
                for t in sweep.trials
            ]
            with claims.held(f"sweep-{codec.digest(sweep.name)[:16]}"):
                outcomes.append(_add_sweep(store, replace(sweep, trials=refs, mlflow={})))
    return outcomes


def _names(store: Store, folder: str) -> list[str]:
    return [entry.name for entry in store.files.list(folder) if not is_foreign(entry.name)]


def _copy_files(store: Store, other: Store, folder: str, to: str) -> None:
    for name in _names(other, folder):
        if store.files.size(path := to + name.removeprefix(folder)) is None:
            store.files.write(path, other.files.chunks(name), replace=False)


def _copy_stages(store: Store, other: Store) -> dict[str, str]:
    """Copy the stages, and return the new key of each whose own key holds another result here."""
    moved, retired = {}, other.retired()
    for key in (PurePosixPath(name).stem for name in _names(other, "stages")):
        if (theirs := other.stage(key)) is None:
            continue
        ours: StageRecord | None = store.stage(key)
        if ours and ours.result != theirs.result:
            moved[key] = codec.digest([key, theirs.result])
        elif not ours and key in retired:
            store.retire([key])
        if not ours or key in moved:
            store.commit_stage(moved.get(key, key), theirs)
            _copy_files(store, other, logs.of_stage(key), logs.of_stage(moved.get(key, key)))
    return moved


def _copy_trials(store: Store, other: Store, keys: dict[str, str]) -> dict[tuple[str, str], str]:
    """Copy the trials, and return the new version of each whose own holds another result here."""
    moved = {}
    for path in map(PurePosixPath, _names(other, "trials")):
        trial_id, version = path.parent.name, path.stem
        if (theirs := other.trial(trial_id, version)) is None:
            continue
        theirs.stages = [use._replace(key=keys.get(use.key, use.key)) for use in theirs.stages]
        ours, place = store.trial(trial_id, version), version
        if ours and (ours.status != "failed" or theirs.status == "failed"):
            if _outcome(ours) == _outcome(theirs):
                continue
            place = moved[trial_id, version] = codec.digest([version, _outcome(theirs)])[:16]
        store.write(trial_path(trial_id, place), theirs)
        _copy_files(store, other, logs.of_trial(trial_id, version), logs.of_trial(trial_id, place))
    return moved


def _outcome(record: TrialRecord) -> Any:
    return [record.status, record.metrics, record.inputs]


def _add_sweep(store: Store, theirs: SweepRecord) -> Merged:
    """Add a sweep's trials to the table that this store has, or else store it as a version."""
    ours, their_finished = store.sweep(theirs.id), _finished(store, theirs)
    obstacle = abridged(list(_obstacles(store, ours, theirs)), MAX_NAMED) if ours else ""
    if ours and not obstacle:
        our_finished, listed = _finished(store, ours), {ref.id: ref for ref in ours.trials}
        new = {id_: ref for id_, ref in their_finished.items() if id_ not in our_finished}
        if new:
            store.put_sweep(_joined(store, ours, theirs, list((listed | new).values())))
        return Merged(ours.name, ours.version, len(new))
    for known in store.versions(theirs.name):
        if (known.id, [t[:2] for t in known.trials]) == (
            theirs.id,
            [t[:2] for t in theirs.trials],
        ):
            return Merged(theirs.name, known.version, 0)
    namesakes = [sweep for sweep in store.sweeps() if sweep.name == theirs.name]
    theirs.version = store.next_version(theirs.name)
    if namesakes:  # The name must go on meaning the sweep that ran here.
        theirs.time = min(theirs.time, namesakes[0].time - 1)
        obstacle = obstacle or "the profile, trainable or `config` differs"
    if ours:
        store.write(version_path(theirs.name, theirs.version), theirs)
    else:
        store.put_sweep(theirs)
    return Merged(theirs.name, theirs.version, len(their_finished), obstacle)


def _finished(store: Store, sweep: SweepRecord) -> dict[str, TrialRef]:
    return {ref.id: ref for ref in sweep.trials if store.finished_trial(ref.id, ref.version)}


def _obstacles(store: Store, ours: SweepRecord, theirs: SweepRecord) -> Iterator[str]:
    """Yield each reason why the trials of two records of one sweep don't belong in one table."""
    first, second = schema.stored(ours), schema.stored(theirs)
    if first.search:
        yield "each search has its own points"
    if ours.code != theirs.code:
        yield "the commands differ" if first.all_steps else "the code or its libraries differ"
    if list(first.grid) != list(second.grid):
        yield "the axes of the grid differ"
    for name in (name for name in first.variants if name in second.variants):
        if (first.variants[name] or {}) != (second.variants[name] or {}):
            yield f"the variant {name} differs"
    here, there = _inputs(store, ours), _inputs(store, theirs)
    for entry in sorted(here.keys() & there.keys()):
        if entry.startswith((*PATH_KINDS, "data.")) and here[entry].isdisjoint(there[entry]):
            yield f"{entry} differs"


def _inputs(store: Store, sweep: SweepRecord) -> dict[str, set[str]]:
    """Return the values that each input had in a sweep's trials, wherever the project lay."""
    found = defaultdict(set)
    for record in StoredSweep(store, sweep).records.values():
        if record.status == "finished":
            data = {
                k: v for k, v in record.provenance.items() if k.startswith(("data.", "library."))
            }
            for entry, value in (data | (record.inputs or {})).items():
                found[re.sub(r" ([\w,]+:.*?//|\./)", " ", entry, count=1)].add(value)
    return found


def _joined(
    store: Store, ours: SweepRecord, theirs: SweepRecord, trials: list[TrialRef]
) -> SweepRecord:
    """Return this store's record with the `trials` of both, and the values of their axes."""
    first, second, spec = schema.stored(ours), schema.stored(theirs), dict(ours.spec)
    if variants := {k: v for k, v in second.variants.items() if k not in first.variants}:
        spec["variants"] = first.variants | variants
    if first.grid != second.grid:
        spec["grid"] = {
            a: distinct([*values, *second.grid[a]]) for a, values in first.grid.items()
        }
    if seeds := sorted({ref.axes["seed"] for ref in trials} - set(first.all_seeds)):
        spec["seeds"] = [*first.all_seeds, *seeds]
    order = list(first.variants | variants)
    trials.sort(key=lambda ref: order.index(ref.axes["variant"]))
    here, there = _inputs(store, ours), _inputs(store, theirs)
    others = sorted(e for e in here.keys() & there.keys() if here[e].isdisjoint(there[e]))
    others += ["the workers' hardware"] if ours.resources != theirs.resources else []
    notes = [*ours.notes, *theirs.notes]
    if others:
        notes.append(f"Trials from another home differ in: {abridged(others, MAX_NAMED)}.")
    return replace(
        ours, spec=spec, trials=trials, total=len(trials), notes=list(dict.fromkeys(notes))
    )
