"""Reads scores from the JSON, JSON Lines and CSV files in a step's folder."""

import csv
import io
import json
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from textwrap import shorten
from typing import Any

from trialtree.core import splits
from trialtree.core.text import decode_text
from trialtree.errors import InputError
from trialtree.steps.scoring.points import (
    RUN_KEYS,
    STEP_KEYS,
    Point,
    finite,
    in_row,
    leaves,
    number,
)
from trialtree.values.blob import Blob

Files = Mapping[str, Blob[bytes]]
"""A step's files, by their relative paths."""
Row = dict[str, Any]

TRAINER_FILES = [f"{split}_results.json" for split in ("all", "train", "eval", "test", "predict")]
_USUAL_FILES = [*TRAINER_FILES, "metrics.json"]
_CSV = (".csv", ".tsv")
_LABEL_KEYS = ("split", "phase", "mode", "subset", "task", "dataset", "benchmark", "metric")
"""The columns that say what a row's numbers are about, and so become part of their names."""


@dataclass
class ResultFiles:
    """Reads a step's result files. Each method raises `InputError` if a file is unreadable."""

    known: Collection[str]
    """The metrics that the step has reported elsewhere."""
    lists_are_runs: bool
    notes: list[str] = field(default_factory=list)

    def matching(self, files: Files, globs: Sequence[str]) -> list[Point]:
        """Return the values in the files that `results` names. Each file is a run."""
        names: dict[str, None] = {}
        for glob in globs:
            parts = PurePosixPath(glob).parts
            if not (found := [name for name in files if _matches(name.split("/"), parts)]):
                others = [n for n in files if n.endswith((".json", ".jsonl", *_CSV))]
                raise InputError(
                    f"`results: {glob}` matches no file. Its JSON and CSV files are: "
                    f"{shorten(', '.join(others), 300) or 'none'}."
                )
            names |= dict.fromkeys(found)
        return [point for name in names for point in self._points(name, files[name], name)]

    def usual(self, files: Files, folder: str = "") -> list[Point]:
        """Return the values in a folder's `metrics.json`, and else in Trainer's result files."""
        points: list[Point] = []
        for name in filter(files.__contains__, (folder + name for name in _USUAL_FILES)):
            own = self._points(name, files[name], folder)
            names = {point.name for point in own}
            points = [point for point in points if point.name not in names] + own
        return points

    def in_folders(self, files: Files) -> list[Point]:
        """Return the values in the usual files of inner folders, of which each is a run."""
        paths = [name.rpartition("/") for name in files]
        if any(not folder and name in _USUAL_FILES for folder, _, name in paths):
            return []
        folders = sorted({f"{folder}/" for folder, _, name in paths if name in _USUAL_FILES})
        if len(folders) > 1:
            folders = [f for f in folders if not re.search(r"(^|/)checkpoint-\d+/", f)]
        return [point for folder in folders for point in self.usual(files, folder)]

    def _points(self, name: str, blob: Blob[bytes], run: str) -> list[Point]:
        rows = [dict(leaves(_scores_part(row))) for row in read_rows(name, blob)]
        keys = {key.lower(): key for row in rows for key in row}
        step_key = next((keys[key] for key in STEP_KEYS if key in keys), None)
        is_table = len(rows) > 1 or name.lower().endswith(_CSV)
        is_log = bool(step_key) and len(rows) > 1
        steps = [finite(row.get(step_key or "")) for row in rows]
        if is_log and str(step_key).lower() != "epoch":
            rows = [{key: v for key, v in row.items() if key != step_key} for row in rows]
        rows = list(self._with_gaps_read([_labelled(row) if is_table else row for row in rows]))
        points: list[Point] = []
        step = 0.0
        for index, (row, at) in enumerate(zip(rows, steps, strict=True)):
            step = at if is_log and at is not None else step
            points += in_row(row, step, run if is_log else f"{run} row {index}", is_log)
        lists = self._lists(rows[0], run, bool(points)) if len(rows) == 1 else []
        if not (points or lists or keys.keys() & self.known):
            self.notes.append(f"its {name} holds no numbers.")
        return points + lists

    def _with_gaps_read(self, rows: list[Row]) -> Iterator[Row]:
        """Yield the rows with NaN where a metric has no number, so that no other value stands in.

        pandas writes NaN as an empty cell. But if a number follows such a cell, the metric is just
        not logged in every row.
        """
        last_number = {k: i for i, r in enumerate(rows) for k in r if finite(r[k]) is not None}
        sparse = {
            key
            for index, row in enumerate(rows)
            for key in row
            if row[key] in (None, "") and index < last_number.get(key, 0)
        }

        def read(name: str, value: Any) -> Any:
            is_blank = value in (None, "")
            if isinstance(value, list | float) or finite(value) is not None:
                return value
            if is_blank and name in sparse:
                return None
            is_metric = name in self.known or name in last_number
            names_split = splits.is_validation(name) or splits.is_test(name)
            is_missing = names_split and (is_blank or number(value) is not None)
            is_nan = str(value).lower().lstrip("-") in ("nan", "inf")
            return math.nan if is_metric or is_missing or is_nan else None

        for row in rows:
            yield {k: v if k.lower() in RUN_KEYS else read(k, v) for k, v in row.items()}

    def _lists(self, row: Row, run: str, has_numbers: bool) -> list[Point]:
        """Return lists as curves if the file has no single number, as in Keras's history."""
        lists = {
            name: [math.nan if item is None else float(item) for item in value]
            for name, value in row.items()
            if isinstance(value, list) and name not in self.known and any(value)
            if all(item is None or isinstance(item, int | float) for item in value)
        }
        if lists and has_numbers and not self.lists_are_runs:
            names = shorten(", ".join(lists), 100)
            self.notes.append(f"the lists in its result files are not scores: {names}.")
            return []
        return [
            Point(name, step, value, run, numbered=False)
            for name, values in lists.items()
            for step, value in enumerate(values, 1)
        ]


def read_rows(name: str, blob: Blob[bytes]) -> list[Row]:
    """Return the mappings in a file: one for a JSON object, or one for each item or line."""
    text = decode_text(blob.read(), name)
    if name.lower().endswith(_CSV):
        return _csv_rows(name, text)
    rows, position, decoder = [], 0, json.JSONDecoder()
    try:
        while start := re.compile(r"\S").search(text, position):
            value, position = decoder.raw_decode(text, start.start())
            rows += value if isinstance(value, list) else [value]
    except ValueError as error:
        raise InputError(f"its {name} is not valid JSON: {error}.") from None
    if not all(isinstance(row, dict) for row in rows):
        raise InputError(f'its {name} must map names to numbers, as in {{"val_accuracy": 0.9}}.')
    return rows


def _csv_rows(name: str, text: str) -> list[Row]:
    delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    try:
        lines = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
        table = [[cell.strip() for cell in line] for line in lines if any(map(str.strip, line))]
    except csv.Error as error:
        raise InputError(f"its {name} is not valid CSV: {error}.") from None
    header, rows = table[0] if table else [], []
    if table[2:] and all(number(cell) is None for cell in table[1]):
        raise InputError(f"its {name} must have one row of names, and then rows with numbers.")
    if len(set(filter(None, header))) < len(list(filter(None, header))):
        raise InputError(f"its {name} has two columns with the same name.")
    for cells in (cells for cells in table[1:] if cells != header):
        if any(cells[len(header) :]):
            raise InputError(f"a row of its {name} has more cells than the header.")
        if delimiter == ";":  # Spreadsheets separate with semicolons where the comma is decimal.
            cells = [re.sub(r"^(-?\d+),(\d+([eE].*)?%?)$", r"\1.\2", cell) for cell in cells]
        row = dict(zip(header, cells + [""] * len(header), strict=False))
        index = row.pop("", None)  # pandas writes its index under no name.
        rows.append({"metric": index} | row if index and number(index) is None else row)
    return rows


def _scores_part(row: Row) -> Row:
    """Return a row without the settings that lm-eval saves beside its `results`."""
    is_harness = isinstance(row.get("results"), dict) and "n-shot" in row
    return {"results": row["results"]} if is_harness else row


def _labelled(row: Row) -> Row:
    """Return a row whose names include its labels: `test/acc` where `split` is `test`."""
    texts = {k.lower(): v for k, v in row.items() if isinstance(v, str) and number(v) is None}
    if not (prefix := "/".join(texts[key] for key in _LABEL_KEYS if texts.get(key))):
        return row
    labelled: Row = {}
    for name, value in row.items():
        if name.lower() in ("epoch", *RUN_KEYS):
            labelled[name] = value
        else:
            is_bare = "metric" in texts and name.lower() in ("value", "score", "0")
            labelled[prefix if is_bare else f"{prefix}/{name}"] = value
    return labelled


def _matches(parts: Sequence[str], glob: Sequence[str]) -> bool:
    if not parts or not glob:
        return not parts and not glob
    if glob[0] == "**":
        return _matches(parts, glob[1:]) or _matches(parts[1:], glob) or not glob[1:]
    return fnmatchcase(parts[0], glob[0]) and _matches(parts[1:], glob[1:])
