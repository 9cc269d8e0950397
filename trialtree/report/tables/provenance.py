"""The table that records where a report's numbers come from and how to reproduce it."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from trialtree.core.trial import label
from trialtree.report.combined import CombinedSweep, parts_of
from trialtree.report.document import Table, cells
from trialtree.report.numbers import count
from trialtree.store.records import SweepRecord, TrialRecord
from trialtree.store.sweep_reader import VERSIONED, StoredSweep
from trialtree.sweep_file import schema

_OBSERVED = {
    "kernel": "observed at the kernel",
    "coarse": "taken to be the whole project and the paths that the settings name",
    "": "not all recorded, because an earlier release did the work",
}


def selection(record: SweepRecord, name: str) -> list[str]:
    """Return the arguments that select this version of a sweep, even after later ones have run.

    `name` is the sweep's name, id or file, with or without a version.
    """
    name = match[1] if (match := VERSIONED.fullmatch(name)) else name
    return [f"{name}@{record.version}"] if record.version else [name, "--profile", record.profile]


def provenance(sweep: StoredSweep, command: Sequence[str]) -> Table:
    """Return a table of the commands, commit, libraries and data hashes behind a report.

    The values are those that the trials recorded. Where trials differ, every value is listed.
    """
    found: dict[str, dict[str, None]] = {"commit": {}}
    imported = sweep.imported if isinstance(sweep, CombinedSweep) else ()
    for record in sweep.records.values():
        facts = dict(record.provenance)
        if record.axes.get("variant") not in imported:
            facts.setdefault("commit", "unknown")
        if facts.pop("uncommitted_edits", "") == "true":
            facts["commit"] += " with uncommitted edits"
        for name, value in facts.items():
            found.setdefault(name, {})[value] = None
    joined = {name: ", ".join(values) for name, values in found.items()}
    libraries = [
        f"{name.removeprefix('library.')} {version}"
        for name, version in joined.items()
        if name.startswith("library.")
    ]
    rows = [
        ("this report", shlex.join(["trialtree", "report", *command])),
        *(("sweep arguments", shlex.join(_sweep_arguments(s.record))) for s in parts_of(sweep)),
        ("commit", joined["commit"]),
        ("libraries", "; ".join(libraries)),
        *_reuse(r for r in sweep.records.values() if r.axes.get("variant") not in imported),
        ("GPUs", "; ".join(sorted({gpu for r in sweep.records.values() for gpu in r.gpus}))),
        *((name, value) for name, value in sorted(joined.items()) if name.startswith("data.")),
    ]
    shown = [cells(row) for row in rows if row[1]]
    return Table("provenance", "Provenance", ["item", "value"], shown, 1)


def _reuse(records: Iterable[TrialRecord]) -> Iterator[tuple[str, str]]:
    """Yield the rows that say how the trials' inputs were found, and what `keep` has kept."""
    finished = [record for record in records if record.status == "finished"]
    for observed, amount in Counter(record.observed for record in finished).items():
        yield "inputs", f"{count(amount, 'trial')}: {_OBSERVED[observed]}"
    for changes, amount in Counter("; ".join(r.kept) for r in finished if r.kept).items():
        yield "kept", f"{count(amount, 'trial')}, by trialtree keep, although {changes}"


def _sweep_arguments(record: SweepRecord) -> list[str]:
    """Return the last command's arguments, with `--only` widened to all the listed trials.

    Commands with different `--only` options add up to one table, of which the last ran a part.
    """
    kept, arguments = [], iter(record.command)
    for argument in arguments:
        if argument == "--only":
            next(arguments, None)
        elif not argument.startswith("--only="):
            kept.append(argument)
    if kept == record.command:
        return kept
    spec = schema.stored(record)
    for axis, values in {"variant": spec.variants, **spec.grid, "seed": spec.all_seeds}.items():
        used = dict.fromkeys(label(trial.axes[axis]) for trial in record.trials)
        if len(used) < len(values) and not any("," in value for value in used):
            kept += ["--only", f"{axis}={','.join(used)}"]
    return kept
