"""Checking, loading, describing and scoring the shipped lifelong tasks."""

import sys
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from trainables.common.examples import Example
from trainables.common.seeds import derive
from trainables.data import arrow, cnn, draws, files, lamol, nlg, squad, srl, sst, wikisql, woz
from trainables.data.corpus import SPLITS, Corpus, Split
from trainables.metrics import lifelong
from trialtree import Function, InputError, Setup

if TYPE_CHECKING:
    from datasets import Dataset

EXAMPLES_SHOWN = 3


@dataclass(frozen=True)
class _Spec:
    """A shipped task's metric, default sizes, full corpus and optional partial corpus."""

    metric: str
    sizes: tuple[int, int, int]
    """The default training, validation and test sizes, from Zhang, Wang and Yang (2022)."""
    full: Corpus
    partial: Corpus | None = None


_SPECS = {
    "e2e": _Spec("a_rg", (6000, 2000, 2000), nlg.E2E),
    "res": _Spec("a_rg", (6228, 1039, 1039), nlg.RESTAURANT),
    "hotel": _Spec("a_rg", (6446, 1075, 1075), nlg.HOTEL),
    "tv": _Spec("a_rg", (8442, 1407, 1407), nlg.TV),
    "laptop": _Spec("a_rg", (7944, 2649, 2649), nlg.LAPTOP),
    "sql": _Spec("lfem", (6525, 8421, 15878), wikisql.WIKISQL, wikisql.PARTIAL),
    "woz": _Spec("dsem", (2536, 830, 1646), woz.WOZ),
    "cnn": _Spec("a_rg", (6604, 2250, 2250), cnn.CNN, cnn.PARTIAL),
    "sst": _Spec("em", (6920, 872, 1821), sst.SST),
    "srl": _Spec("nf1", (6414, 2183, 2201), srl.SRL),
    # No paper gives the size of its SQuAD subset. This one is close to the other tasks'.
    "squad": _Spec("nf1", (6500, 2000, 10570), squad.SQUAD, squad.PARTIAL),
}

NAMES: tuple[str, ...] = tuple(_SPECS)
METRICS: dict[str, str] = {name: spec.metric for name, spec in _SPECS.items()}


@dataclass(frozen=True)
class Task:
    """A loaded task, with its metric and the rows drawn from each split."""

    name: str
    metric: Function | str
    train: list[Example]
    valid: list[Example]
    test: list[Example]
    notes: tuple[str, ...]
    """The caveats to report with this task's scores."""
    sources: dict[str, str]
    """The SHA-256 of each uncompressed file, keyed by its data-folder path or task and split."""


def check(names: Sequence[str], setup: Setup, *, allow_partial: bool) -> None:
    """Make sure that the tasks' data is present.

    With a data folder, one `InputError` lists all missing files. Without one, they are downloaded.
    """
    _corpora(names, SPLITS, setup, allow_partial)


def present(name: str, setup: Setup) -> bool:
    """Return whether the task's full data is available without a download."""
    missing = files.missing(_files(_spec(name).full, SPLITS), setup)
    return not missing or (setup.data_dir is not None and lamol.corpus(name, setup) is not None)


def load(
    name: str,
    setup: Setup,
    *,
    train_rows: int | None,
    eval_rows: int | None,
    allow_partial: bool,
    seed: int = 0,
) -> Task:
    """Load a task, and draw a seeded subset of each split, in file order.

    A size of `None` selects the task's default. Calls with equal arguments return the same object,
    so don't modify its rows.
    """
    check_sizes(train_rows, eval_rows)
    return _load(name, setup, (train_rows, eval_rows, eval_rows), allow_partial, seed)


def check_sizes(train_rows: int | None, eval_rows: int | None) -> None:
    """Raise `InputError` if a requested number of rows is less than 1."""
    for key, size in (("train_rows", train_rows), ("eval_rows", eval_rows)):
        if size is not None and size < 1:
            raise InputError(f"{key} must be at least 1, but is {size}.")


def describe(name: str, setup: Setup) -> dict[str, Any]:
    """Return the task's metric, sizes, notes, checksums and first training examples.

    `counts` has the size of each complete split, and `default_rows` the number of rows that a run
    draws from it by default.
    """
    corpus = _corpora([name], SPLITS, setup, allow_partial=True)[name]
    splits = {split: _split(name, corpus, split, setup, seed=0) for split in SPLITS}
    counts = {split: len(indices) for split, (_, indices) in splits.items()}
    defaults = dict(zip(SPLITS, _SPECS[name].sizes, strict=True))
    data, indices = splits["train"]
    return {
        "name": name,
        "metric": METRICS[name],
        "counts": counts,
        "default_rows": {split: min(counts[split], defaults[split]) for split in SPLITS},
        "partial": corpus is _SPECS[name].partial,
        "notes": [corpus.note] if corpus.note else [],
        "sources": _sources(corpus, setup),
        "examples": arrow.examples(data, indices[:EXAMPLES_SHOWN]),
    }


def score(
    name: str, predictions: list[str], split: Literal["valid", "test"], setup: Setup
) -> dict[str, float]:
    """Score one prediction for each row of the complete split, in file order.

    Only that split's files are needed. If only partial data is present, it is used, and a note
    says so on standard error.
    """
    if split not in ("valid", "test"):
        raise InputError(f"Unknown split {split!r}. Choose from: valid, test.")
    corpus = _corpora([name], (split,), setup, allow_partial=True)[name]
    data, indices = _split(name, corpus, split, setup, seed=0)
    if corpus.note:
        print(f"Note: {corpus.note}", file=sys.stderr)
    return score_rows(name, METRICS[name], predictions, split, arrow.examples(data, indices))


def score_rows(
    name: str, metric: Function | str, predictions: list[str], split: str, rows: list[Example]
) -> dict[str, float]:
    """Score predictions against `rows`. Raise `InputError` unless there is one for each row."""
    if len(predictions) != len(rows):
        raise InputError(
            f"Got {len(predictions)} predictions, but the {split} split of {name} has "
            f"{len(rows)} rows. Give one for each row, in the order of the data file."
        )
    return lifelong.compute(metric, predictions, rows)


@cache
def _load(
    name: str, setup: Setup, sizes: tuple[int | None, ...], allow_partial: bool, seed: int
) -> Task:
    corpus = _corpora([name], SPLITS, setup, allow_partial)[name]
    notes = [corpus.note] if corpus.note else []
    drawn: dict[Split, list[Example]] = {}
    for split, size, default in zip(SPLITS, sizes, _SPECS[name].sizes, strict=True):
        data, indices = _split(name, corpus, split, setup, seed)
        count, draw_seed = size or default, derive(seed, "draw", name, split)
        # The note on partial data already says that it is smaller than the default size.
        if count > len(indices) and (size or corpus is not _SPECS[name].partial):
            notes.append(f"{name} has only {len(indices):,} {split} rows, not {count:,}.")
        if METRICS[name] == "dsem" and split != "train":
            dialogues = [row["meta"]["dialogue"] for row in arrow.examples(data, indices)]
            chosen = [indices[row] for row in draws.groups(dialogues, count, draw_seed)]
            drawn[split] = arrow.examples(data, chosen)
        else:
            drawn[split] = arrow.examples(data, draws.rows(indices, count, draw_seed))
    train, valid, test = (drawn[split] for split in SPLITS)
    return Task(name, METRICS[name], train, valid, test, tuple(notes), _sources(corpus, setup))


def _split(
    name: str, corpus: Corpus, split: Split, setup: Setup, seed: int
) -> tuple["Dataset", Sequence[int]]:
    """Return the dataset that contains a split, and the indices of the split's rows in it."""
    paths = files.locate(corpus.files[split], setup)
    data = arrow.dataset(corpus.read, paths, split, setup)
    if not corpus.held_out or split not in ("train", *corpus.held_out):
        return data, range(len(data))
    numbers: dict[Hashable, int] = {}
    rows = arrow.examples(data, range(len(data)))
    groups = [numbers.setdefault(corpus.group(row), len(numbers)) for row in rows]
    if len(numbers) <= len(corpus.held_out):
        raise InputError(f"{paths[0]} has too few distinct inputs to hold any out.")
    return data, draws.assign_splits(groups, corpus.held_out, derive(seed, "deal", name))[split]


def _corpora(
    names: Sequence[str], splits: Sequence[Split], setup: Setup, allow_partial: bool
) -> dict[str, Corpus]:
    """Choose each task's corpus, and make sure that its files are present.

    The original data is preferred, then LAMOL's copy, then the partial data.
    """
    chosen, refused = {}, []
    for name in dict.fromkeys(names):
        spec = _spec(name)
        chosen[name] = spec.full
        if setup.data_dir is None or not files.missing(_files(spec.full, splits), setup):
            continue
        if copy := lamol.corpus(name, setup):
            chosen[name] = copy
        elif spec.partial and not files.missing(_files(spec.partial, splits), setup):
            if allow_partial:
                chosen[name] = spec.partial
            else:
                refused.append(name)
    needed = [file for corpus in chosen.values() for file in _files(corpus, splits)]
    if refused:
        raise InputError(
            f"{files.explain_missing(files.missing(needed, setup), setup)}\n"
            f"The folder has only part of the data for {' and '.join(refused)}. "
            "`--set config.data.allow_partial=true` accepts partial data, "
            "whose scores are not comparable with published ones."
        )
    files.locate(needed, setup)
    return chosen


def _spec(name: str) -> _Spec:
    if name not in _SPECS:
        matches = get_close_matches(name.lower(), NAMES, 1)
        guess = f"Did you mean '{matches[0]}'? " if matches else ""
        raise InputError(f"Unknown task {name!r}. {guess}Choose from: {', '.join(NAMES)}.")
    return _SPECS[name]


def _files(corpus: Corpus, splits: Sequence[Split]) -> list[files.DataFile]:
    return [file for split in splits for file in corpus.files[split]]


def _sources(corpus: Corpus, setup: Setup) -> dict[str, str]:
    used = _files(corpus, SPLITS)
    paths = files.locate(used, setup)
    return {file.path: files.sha256(path) for file, path in zip(used, paths, strict=True)}
