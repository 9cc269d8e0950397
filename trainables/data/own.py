"""Loading, describing and scoring a user's own task."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from trainables.common.examples import Example
from trainables.common.seeds import derive
from trainables.data import draws, hub, parallel, records, tasks
from trainables.data.cells import Cells
from trainables.data.corpus import SPLITS, Split
from trainables.data.declaration import OwnTask, Parallel, Place, Sheet
from trainables.data.fields import Record
from trialtree import InputError, Setup


@dataclass
class _TaskData:
    """The rows of each split, the notes for the user, and the checksums of the source files."""

    rows: dict[Split, list[Example]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)


def load(
    name: str, declared: OwnTask, setup: Setup, *, train_rows: int | None, eval_rows: int | None
) -> tasks.Task:
    """Load a task, and draw a seeded subset of each split, in file order.

    A size of `None` takes all rows. A training row with several answers becomes one row per
    answer.
    """
    tasks.check_sizes(train_rows, eval_rows)
    try:
        found = _read(declared, setup)
        _hold_out(found, declared)
    except InputError as error:
        raise InputError(f"task {name}: {error}") from None
    found.notes += _overlap_notes(found.rows)
    found.rows["train"] = [
        {**row, "answers": [answer]} for row in found.rows["train"] for answer in row["answers"]
    ]
    drawn = {}
    for split, size in zip(SPLITS, (train_rows, eval_rows, eval_rows), strict=True):
        rows, seed = found.rows[split], derive(declared.split_seed, "draw", split)
        drawn[split] = (
            [rows[i] for i in draws.rows(range(len(rows)), size, seed)] if size else rows
        )
        if size and size > len(rows):
            found.notes.append(f"there are only {len(rows):,} {split} rows, not {size:,}.")
    train, valid, test = drawn.values()
    notes = tuple(f"{name}: {note}" for note in found.notes)
    sources = {f"{name}/{key}": value for key, value in found.sources.items()}
    return tasks.Task(name, declared.metric, train, valid, test, notes, sources)


def describe(name: str, declared: OwnTask, setup: Setup) -> dict[str, Any]:
    """Return the task's metric, split sizes, notes, checksums and first training examples."""
    task = load(name, declared, setup, train_rows=None, eval_rows=None)
    return {
        "name": name,
        "metric": str(task.metric),
        "counts": {split: len(getattr(task, split)) for split in SPLITS},
        "notes": list(task.notes),
        "sources": task.sources,
        "examples": task.train[: tasks.EXAMPLES_SHOWN],
    }


def score(
    name: str,
    declared: OwnTask,
    predictions: list[str],
    split: Literal["valid", "test"],
    setup: Setup,
) -> dict[str, float]:
    """Score one prediction for each row of the whole split, in file order."""
    task = load(name, declared, setup, train_rows=None, eval_rows=None)
    return tasks.score_rows(name, task.metric, predictions, split, getattr(task, split))


def _read(declared: OwnTask, setup: Setup) -> _TaskData:
    """Read the splits that the declaration names, from local files or from the Hub."""
    found, cells = _TaskData(), Cells(declared)
    given: dict[Split, Place] = {s: place for s in SPLITS if (place := getattr(declared, s))}
    if declared.hub:
        folder = next((p for p in _candidates(declared.hub, setup) if p.is_dir()), None)
        name, splits = str(folder or declared.hub), list(map(str, given.values()))
        fetched = hub.fetch(name, declared.subset, declared.revision, splits, setup)
        files = {split: fetched.files[str(place)] for split, place in given.items()}
        cells = replace(cells, labels=fetched.labels)
        if fetched.commit:
            found.sources["revision"] = fetched.commit
    else:
        files = {s: [_locate(n, setup) for n in _file_names(place)] for s, place in given.items()}
    for split, place in given.items():
        found.rows[split], paths = [], files[split]
        remarks: list[str]
        if isinstance(place, Parallel):
            source, target = paths
            digests, read = parallel.read(source, target, declared, remarks := [])
            _add_rows(found, split, paths, read, cells, remarks)
            found.sources[f"{split}/source"], found.sources[f"{split}/target"] = digests
        else:
            sheet = place.sheet if isinstance(place, Sheet) else None
            for number, path in enumerate(paths):
                digest, read = records.read(path, declared, sheet, remarks := [])
                _add_rows(found, split, [path], read, cells, remarks)
                found.sources[f"{split}/{number}" if len(paths) > 1 else split] = digest
        if not found.rows[split]:
            raise InputError(f"{paths[0]} has no complete rows.")
    return found


def _add_rows(
    found: _TaskData,
    split: Split,
    paths: list[Path],
    read: Iterator[Record],
    cells: Cells,
    remarks: list[str],
) -> None:
    """Add the examples of one file, or of parallel files, to a split, and note the remarks."""
    rows, source, incomplete = found.rows[split], " and ".join(map(str, paths)), []
    # Count the rows first, to refuse an oversized file before the slower text processing.
    file_records = list(islice(read, records.MAX_ROWS + 1))
    records.check_size(source, rows=len(rows) + len(file_records))
    histories = rejected = 0
    for record in file_records:
        if cells.is_rejected(record, f"{source}, {record.place}"):
            rejected += 1
            continue
        example = cells.example(record, f"{source}, {record.place}")
        if example is None:
            incomplete.append(record.place)
        else:
            rows.append(example)
            histories += record.has_history
    if histories:
        remarks.append(f"conversations whose earlier turns are part of the input: {histories:,}")
    if rejected:
        remarks.append(f"replies skipped because they are rated as bad: {rejected:,}")
    if incomplete:
        remarks.append(f"incomplete rows skipped: {len(incomplete):,}, first {incomplete[0]}")
    if remarks:
        names = " and ".join(path.name for path in paths)
        found.notes.append(f"in {names}, {'; '.join(remarks)}.")


def _file_names(place: Place) -> list[str]:
    if isinstance(place, Parallel):
        return [place.source, place.target]
    return [place.file if isinstance(place, Sheet) else place]


def _candidates(place: str, setup: Setup) -> list[Path]:
    """Return the paths to try: relative to the sweep file first, then to the data folder."""
    folders = filter(None, [setup.sweep_dir or Path.cwd(), setup.data_dir])
    path = Path(place.replace("\\", "/"))
    if path.parts[:1] == ("~",):
        path = Path.home().joinpath(*path.parts[1:])
    return list(dict.fromkeys(folder / path for folder in folders))


def _locate(place: str, setup: Setup) -> Path:
    tried = _candidates(place, setup)
    for path in tried:
        for candidate in (path, Path(f"{path}.gz")):
            if candidate.is_file():
                return candidate
    raise InputError(f"there is no file {' or '.join(map(str, tried))}.")


def _hold_out(found: _TaskData, declared: OwnTask) -> None:
    """Hold the missing splits out of the training rows. Equal inputs stay in the same split."""
    held = tuple(split for split in reversed(SPLITS) if split not in found.rows)
    if not held:
        return
    rows = found.rows["train"]
    inputs = [_folded(row["context"]) for row in rows]
    if len(set(inputs)) <= len(held):
        raise InputError(
            f"{declared.train} has too few distinct inputs to hold out {' and '.join(held)} rows."
        )
    assigned = draws.assign_splits(
        inputs, held, derive(declared.split_seed, "deal"), declared.held_out
    )
    found.rows |= {split: [rows[i] for i in indices] for split, indices in assigned.items()}
    counts = " and ".join(f"{len(assigned[split]):,} {split}" for split in reversed(held))
    found.notes.append(
        f"{counts} rows are held out of the {len(rows):,} in {declared.train}, with seed "
        f"{declared.split_seed}."
    )


def _overlap_notes(rows: dict[Split, list[Example]]) -> list[str]:
    """Return a note for each pair of splits that have inputs in common."""
    inputs = {s: [(_folded(r["context"]), _folded(r["question"])) for r in rows[s]] for s in rows}
    pairs: list[tuple[Split, Split]] = [("test", "train"), ("valid", "train"), ("test", "valid")]
    notes = []
    for split, other in pairs:
        seen = set(inputs[other])
        if count := sum(row in seen for row in inputs[split]):
            notes.append(
                f"{count:,} of {len(rows[split]):,} {split} rows have an input that is also in "
                f"{other}."
            )
    return notes


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())
