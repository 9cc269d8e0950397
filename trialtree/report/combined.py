"""Joins several sweeps and imported results into one sweep, which exists only in memory."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from trialtree.core.console import abridged
from trialtree.core.trial import distinct, labelled
from trialtree.errors import InputError
from trialtree.planning.looks import key_of, looks_at
from trialtree.report import imported
from trialtree.report.numbers import listed
from trialtree.store.records import Look, TrialRecord, TrialRef
from trialtree.store.sweep_reader import StoredSweep
from trialtree.sweep_file import schema
from trialtree.sweep_file.nested import lookup, merge
from trialtree.sweep_file.schema import SweepFile
from trialtree.sweep_file.titles import profile_of, title_of
from trialtree.sweep_file.tuning_spec import TUNED, Tuning

_ABSENT = object()


@dataclass(frozen=True)
class CombinedSweep(StoredSweep):
    """The first of several sweeps, with the variants of the others added to its own."""

    parts: Sequence[StoredSweep]
    joined: dict[str, TrialRecord]
    imported: frozenset[str]
    """The variants that come from CSV files."""
    rounds: dict[str, tuple[int, ...]]
    """The rounds of each variant's own sweep."""

    @property
    def records(self) -> dict[str, TrialRecord]:
        """The record of every trial, by id."""
        return self.joined


@dataclass
class _Source:
    """The trials of one sweep or file, each with the values that it has on the table's axes."""

    name: str
    trials: list[tuple[dict[str, Any], TrialRecord, str | None]]
    """Each trial's axes, record and MLflow run."""
    is_imported: bool = False
    notes: list[str] = field(default_factory=list)

    def values(self, axis: str) -> list[Any]:
        """Return the distinct values of an axis."""
        return distinct(axes[axis] for axes, *_ in self.trials)

    def rename(self, axis: str, names: Mapping[Any, Any]) -> None:
        """Replace those values of the variant or the seed that `names` has."""
        for axes, *_ in self.trials:
            axes[axis] = names.get(axes[axis], axes[axis])


def parts_of(sweep: StoredSweep) -> Sequence[StoredSweep]:
    """Return the stored sweeps that a sweep consists of."""
    return sweep.parts if isinstance(sweep, CombinedSweep) else [sweep]


def combine(sweeps: Sequence[StoredSweep], files: Sequence[Path]) -> CombinedSweep:
    """Return the first sweep with the trials of the other sweeps and of the CSV files added.

    The first sweep keeps its axes and names, so that its table, claims and figures still apply.
    """
    first, spec = sweeps[0], schema.stored(_at_winners(sweeps[0]).record)
    sources = [
        _Source(name, list(_trials(name, _at_winners(s), list(spec.grid))))
        for name, s in _named(sweeps)
    ]
    grid = {
        axis: distinct([*values, *(v for source in sources for v in source.values(axis))])
        for axis, values in spec.grid.items()
    }
    metrics = distinct(m for sweep in sweeps for r in sweep.records.values() for m in r.metrics)
    sources += [_from_file(path, grid, metrics) for path in files]
    variants = [sources[0].name] if _is_plain(spec) else list(spec.variants)
    seeds = [s for s in spec.all_seeds if not spec.rounds or s in sources[0].values("seed")]
    for source in sources[1:]:
        _rename_variants(source, variants)
        _pair_seeds(source, sources[0].values("seed"))
        variants += source.values("variant")
        seeds = distinct([*seeds, *source.values("seed")])
    trials, records = [], {}
    for number, (axes, record, run_id) in enumerate(t for s in sources for t in s.trials):
        trials.append(TrialRef(str(number), "", axes, run_id))
        records[str(number)] = replace(record, axes=axes)
    notes = [*_differences(sweeps), *(note for source in sources for note in source.notes)]
    for sweep, source in zip(sweeps[1:], sources[1:], strict=False):
        notes += [f"{source.name}: {n}" for n in sweep.record.notes if n not in first.record.notes]
    keys: dict[str, Any] = {"variants": dict.fromkeys(variants), "grid": grid, "seeds": seeds}
    if any(sweep.record.spec.get("tuning") for sweep in sweeps):
        keys["tuning"] = _tuning(sweeps, sources).model_dump(mode="json")
    joined = replace(
        first.record,
        spec=first.record.spec | keys,
        trials=trials,
        looks=list(_looks(sweeps, (key_of(trial, records) for trial in trials))),
        total=len(trials) + sum(s.record.total - len(s.record.trials) for s in sweeps),
        notes=notes + first.record.notes,
    )
    foreign = frozenset(v for s in sources if s.is_imported for v in s.values("variant"))
    rounds = dict.fromkeys(variants, spec.rounds) | dict.fromkeys(foreign, ())
    for sweep, source in zip(sweeps, sources, strict=False):
        rounds |= dict.fromkeys(source.values("variant"), schema.stored(sweep.record).rounds)
    return CombinedSweep(first.store, joined, sweeps, records, foreign, rounds)


def _at_winners(sweep: StoredSweep) -> StoredSweep:
    """Return a sweep in which each searched variant has only the trials of its winner."""
    spec = schema.stored(sweep.record)
    if not spec.tuning:
        return sweep
    names = {row: row for row in spec.tuning.rows(spec.variants) if row in spec.variants}
    names |= {winner: name for name, winner in spec.tuning.winners.items() if winner in names}
    trials = [
        trial._replace(axes=trial.axes | {"variant": names[trial.axes["variant"]]})
        for trial in sweep.record.trials
        if trial.axes["variant"] in names
    ]
    variants = {name: spec.variants[row] for row, name in names.items()}
    changed = sweep.record.spec | {"variants": variants}
    return StoredSweep(sweep.store, replace(sweep.record, trials=trials, spec=changed))


def _tuning(sweeps: Sequence[StoredSweep], sources: Sequence[_Source]) -> Tuning:
    """Return the winners of all the sweeps, under the names that they have in the joined one."""
    choices, sections = [], []
    for sweep, source in zip(sweeps, sources, strict=False):
        if tuning := schema.stored(sweep.record).tuning:
            sections.append(tuning)
            for choice in (choice for choice in tuning.choices if choice.role == TUNED):
                names = distinct(
                    a["variant"] for a, r, _ in source.trials if choice.covers(r.axes)
                )
                choices += [choice.model_copy(update={"of": n, "variant": n}) for n in names]
    notes = tuple(note for tuning in sections for note in tuning.notes)
    return Tuning(objectives=sections[0].objectives, choices=tuple(choices), notes=notes)


def _looks(sweeps: Sequence[StoredSweep], joined: Iterator[str]) -> Iterator[Look]:
    """Yield the sweeps' looks, naming their trials by the keys with which `joined` starts."""
    for sweep in sweeps:
        names = {key_of(t, sweep.records): next(joined) for t in _at_winners(sweep).record.trials}
        for look in looks_at(sweep):
            yield look._replace(trials=[names[key] for key in look.trials if key in names])


def _named(sweeps: Sequence[StoredSweep]) -> Iterator[tuple[str, StoredSweep]]:
    """Yield each sweep with its name, and with its version too if another has the same name."""
    names = [sweep.record.name for sweep in sweeps]
    identities = [(sweep.record.id, sweep.record.version) for sweep in sweeps]
    for sweep, name, identity in zip(sweeps, names, identities, strict=True):
        if identities.count(identity) > 1:
            raise InputError(f"{name} is named twice. To compare versions, write {name}@NUMBER.")
        yield (f"{name}@{sweep.record.version}" if names.count(name) > 1 else name), sweep


def _trials(
    name: str, sweep: StoredSweep, grid: Sequence[str]
) -> Iterator[tuple[dict[str, Any], TrialRecord, str | None]]:
    """Yield a sweep's trials with their values on the axes of `grid`.

    An axis that the sweep lacks is read from its settings, and a further one extends the variant.
    """
    spec = schema.stored(sweep.record)
    further = [axis for axis in spec.grid if axis not in grid and len(spec.grid[axis]) > 1]
    for trial in sweep.record.trials:
        record, variant = sweep.records[trial.id], trial.axes["variant"]
        words = [labelled(axis, trial.axes[axis]) for axis in further]
        settings = merge(spec.config, spec.variants[variant] or {})
        axes = {"variant": " ".join([name if _is_plain(spec) else variant, *words])}
        for axis in grid:
            default = lookup(record.config, axis.split("."), _ABSENT)
            axes[axis] = trial.axes.get(axis, lookup(settings, axis.split("."), default))
            if axes[axis] is _ABSENT:
                raise InputError(
                    f"{sweep.record.name} has no setting '{axis}', which is an axis of the first "
                    f"sweep. Name {sweep.record.name} first."
                )
        yield axes | {"seed": trial.axes["seed"]}, record, trial.run_id


def _is_plain(spec: SweepFile) -> bool:
    """Return whether a sweep declares no variants. Its row then gets the sweep's name."""
    return list(spec.variants) == ["default"]


def _from_file(path: Path, grid: Mapping[str, Sequence[Any]], known: Sequence[str]) -> _Source:
    if not known:
        raise InputError(f"{path} can't be imported, because no trial of the sweep has metrics.")
    records, ignored = imported.read(path, grid, known)
    source = _Source(path.name, [(dict(r.axes), r, None) for r in records], is_imported=True)
    if ignored:
        source.notes.append(
            f"These columns of {path.name} are no metrics of the sweep: {abridged(ignored, 8)}."
        )
    return source


def _rename_variants(source: _Source, taken: Sequence[str]) -> None:
    """Put the source's name before each variant whose name is taken, and note their origin."""
    own = source.values("variant")
    names: dict[str, str] = {}
    for variant in own:
        name = variant
        while name in taken or name in names.values() or (name != variant and name in own):
            name = f"{source.name}/{name}"
        names[variant] = name
    source.rename("variant", names)
    origin = f"From the sweep {source.name}: {', '.join(names.values())}."
    if source.is_imported:
        origin = (
            f"Imported from {source.name}: {', '.join(names.values())}. These results were made "
            "elsewhere, so their data, settings and metrics are unchecked."
        )
    source.notes.append(origin)


def _pair_seeds(source: _Source, seeds: Sequence[int]) -> None:
    """Let the seeds that the first sweep lacks stand, in order, for those that a variant lacks.

    Independent runs can be paired in any way that does not look at their results.
    """
    moves = []
    for variant in source.values("variant"):
        own = _Source(variant, [t for t in source.trials if t[0]["variant"] == variant])
        used = own.values("seed")
        extra, free = sorted(set(used) - set(seeds)), [s for s in seeds if s not in used]
        own.rename("seed", pairs := dict(zip(extra, free, strict=False)))
        moves += [f"{old} with {new}" for old, new in pairs.items()]
    if moves:
        source.notes.append(
            f"{source.name} has other seeds than the first sweep, so they are paired in order: "
            f"{', '.join(dict.fromkeys(moves))}."
        )


def _differences(sweeps: Sequence[StoredSweep]) -> Iterator[str]:
    """Yield a warning for each sign that the sweeps are not comparable."""
    if len({profile_of(sweep.record) for sweep in sweeps} - {""}) > 1:
        titles = ", ".join(title_of(sweep.record) for sweep in sweeps)
        yield f"Warning: the sweeps ran with different profiles: {titles}."
    hashes: dict[str, set[str]] = {}
    for sweep in sweeps:
        for name, value in sweep.record.provenance.items():
            if name.startswith("data.") and name != "data.model":
                hashes.setdefault(name.removeprefix("data."), set()).add(value)
    if changed := [name for name, values in hashes.items() if len(values) > 1]:
        yield f"Warning: the sweeps read different versions of {listed(changed)}."
