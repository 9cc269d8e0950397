"""Reads results that were made elsewhere from a CSV file, with a row for each run."""

import csv
import hashlib
import io
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from trialtree.core.text import decode_text
from trialtree.core.trial import label, restrict
from trialtree.errors import InputError, suggest
from trialtree.store.records import TrialRecord

DELIMITERS = ",;\t|"
_PREFIX = re.compile(r"(config|summary|params|metrics)[./:]\s*", re.IGNORECASE)
"""What W&B and MLflow put before the name of a setting or a metric."""
_MISSING = {"", "-", "–", "—", "na", "n/a", "#n/a", "<na>", "null", "none"}
_UNFINISHED = {"failed", "crashed", "killed", "running", "pending", "stopped", "pruned"}
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([,.])\d{3}")

Line = tuple[int, list[str]]
"""A row's line number and cells."""


def read(
    path: Path, grid: Mapping[str, Sequence[Any]], metrics: Sequence[str]
) -> tuple[list[TrialRecord], list[str]]:
    """Return a trial for each row, with those of the sweep's `metrics` that the file has.

    The file needs the columns `variant`, `seed` and each axis of `grid`. The names of its other
    columns that are no metric are returned too.
    """
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}.") from error
    axes = ["variant", *grid, "seed"]
    delimiter, header, lines = _table(path, decode_text(content, path), axes)
    columns = {name: i for name in (*axes, *metrics) if (i := _find(path, name, header)) >= 0}
    state = max(_find(path, name, header) for name in ("state", "status"))
    state = -1 if state in columns.values() else state
    ignored = [n for i, n in enumerate(header) if n and i not in (*columns.values(), state)]
    if not (found := [name for name in columns if name not in axes]):
        hint = suggest(ignored[-1] if ignored else "", metrics)
        raise InputError(f"{path} has no column that is named like a metric of the sweep. {hint}")
    mark = _decimal_mark(delimiter, [cells[columns[n]] for _, cells in lines for n in found])
    provenance = {f"data.{path.name}": hashlib.sha256(content).hexdigest()}
    records: dict[tuple[str, ...], TrialRecord] = {}
    for number, cells in lines:
        where = f"{path}, line {number}"
        place = {axis: _value(axis, cells[columns[axis]], grid, where) for axis in axes}
        record = TrialRecord(place, {}, provenance, "finished", inputs={})
        earlier = records.get(key := tuple(map(label, place.values())))
        if state >= 0 and cells[state].lower() in _UNFINISHED:  # Its last values are no result.
            record.status, record.error = "failed", f"{where}: the run is marked {cells[state]}."
            records.setdefault(key, record)
            continue
        if earlier and earlier.status == "finished":
            raise InputError(f"{where} has the same {', '.join(axes)} as an earlier row.")
        record.metrics = {name: _number(name, cells[columns[name]], mark, where) for name in found}
        records[key] = record
    return list(records.values()), ignored


def _table(path: Path, text: str, axes: Sequence[str]) -> tuple[str, list[str], list[Line]]:
    """Return the delimiter, header and rows. The header is the first line that has all `axes`."""
    lines, lacking = io.StringIO(text, newline=None).readlines(), list(axes)
    for start, line in enumerate(lines):
        for delimiter in DELIMITERS:
            [(_, header)] = _rows(path, [line], start, delimiter, strict=False)
            if not (absent := [axis for axis in axes if _find(path, axis, header) < 0]):
                rows = _rows(path, lines[start + 1 :], start + 1, delimiter, strict=True)
                return delimiter, header, _body(path, header, rows)
            lacking = min(lacking, absent, key=len)
    raise InputError(
        f"{path} has no column {', '.join(lacking)}. It needs {', '.join(axes)} and a column for "
        "each metric."
    )


def _rows(path: Path, lines: list[str], start: int, delimiter: str, strict: bool) -> list[Line]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        return [(start + reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {start + reader.line_num}: {error}.") from error


def _body(path: Path, header: list[str], rows: list[Line]) -> list[Line]:
    """Return the rows that are neither blank nor the header again, checked for their width."""
    rows = [(number, cells) for number, cells in rows if any(cells) and cells != header]
    if not rows:
        raise InputError(f"{path} needs a header and a row for each run.")
    width = max(index for index, name in enumerate(header, 1) if name)
    for number, cells in rows:
        # A cell beyond the last name may be the rest of a number with a decimal comma.
        if len(cells) < width or any(cells[width:]):
            raise InputError(
                f"{path}, line {number} has {len(cells)} cells, but the header names {width}."
            )
    return rows


def _find(path: Path, name: str, header: Sequence[str]) -> int:
    """Return the index of the column with this name, however it is spelt, or -1."""

    def plain(text: str) -> str:
        return re.sub(r"[\s_-]", "", text.casefold())

    found = [index for index, text in enumerate(header) if text == name]
    found = found or [i for i, text in enumerate(header) if plain(text) == plain(name)]
    bare = [text[match.end() :] if (match := _PREFIX.match(text)) else "" for text in header]
    found = found or [index for index, text in enumerate(bare) if plain(text) == plain(name)]
    if len(found) > 1:
        raise InputError(f"{path}: {len(found)} columns are named {name}. Rename all but one.")
    return found[0] if found else -1


def _decimal_mark(delimiter: str, numbers: Sequence[str]) -> str:
    """Return the decimal mark that the numbers show, or "" if that leaves `1,234` ambiguous."""
    clear = [text for text in numbers if not _THOUSANDS.fullmatch(text)]
    if any(map(_DECIMAL_COMMA.fullmatch, clear)):
        return ","
    if any("." in text for text in clear):
        return "."
    # A spreadsheet writes semicolons where the comma is the decimal mark.
    return "," if delimiter == ";" and any("," in text for text in numbers) else ""


def _value(axis: str, text: str, grid: Mapping[str, Sequence[Any]], where: str) -> Any:
    """Return the value of an axis. One of the grid is written as for `--only`."""
    if not text:
        raise InputError(f"{where} has no {axis}.")
    if axis == "seed":
        if not (whole := re.fullmatch(r"([-+]?\d+)([.,]0{1,2})?", text)):
            raise InputError(f"{where}: the seed {text!r} is not a whole number.")
        return int(whole[1])
    text = re.sub(r"^'(?=[=+\-@])", "", text)  # The apostrophe only stops a formula.
    if axis == "variant" or text in (known := {label(value): value for value in grid[axis]}):
        return text if axis == "variant" else known[text]
    spelt = text.lower() if text.lower() in ("true", "false") else text
    spelt = text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else spelt
    try:
        [found] = restrict([{axis: value} for value in grid[axis]], [f"{axis}={spelt}"])
    except (InputError, ValueError):
        raise InputError(
            f"{where}: the sweep has no {axis} '{text}'. Choose from: {', '.join(known)}."
        ) from None
    return found[axis]


def _number(name: str, text: str, mark: str, where: str) -> float | None:
    if text.lower() in _MISSING:
        return None
    if (grouped := _THOUSANDS.fullmatch(text)) and grouped[1] != (mark or "."):
        raise InputError(
            f"{where}: {name} is {text!r}, in which {grouped[1]!r} may separate thousands or "
            "decimals. Save the numbers without separators for thousands."
        )
    try:
        spelt = text.replace("−", "-")
        value = float(spelt.replace(",", ".") if _DECIMAL_COMMA.fullmatch(spelt) else spelt)
    except ValueError:
        raise InputError(
            f"{where}: {name} is {text!r}, which is not a number. Write it plainly, on the scale "
            "that the sweep uses."
        ) from None
    return value if math.isfinite(value) else None
