"""Reads the curves that Trainer, Lightning and TensorBoard's writers save in a step's folder."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from tempfile import NamedTemporaryFile
from typing import Any

from trialtree.errors import InputError
from trialtree.steps.scoring.points import Point, finite, in_row
from trialtree.steps.scoring.result_files import Files, read_rows

_TRAINER_STATE = re.compile(r"(.*?/|)(?:checkpoint-[^/]*/)?trainer_state\.json")
_LIGHTNING_CSV = re.compile(r"(.*/|)version_(\d+)/metrics\.csv")
_EVENT_FILE = re.compile(r"(.*?/|)(?:version_\d+/)?events\.out\.tfevents\.[^/]*")
_RUN_FOLDER = re.compile(r"(?i)(fold|seed|run|split)[\W_]?\d|\d\d[-:_]\d\d")


def trainer(files: Files) -> tuple[list[Point], dict[str, float | None]]:
    """Return the points in the latest state of each Trainer, and the step of its best model."""
    states: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for match in filter(None, map(_TRAINER_STATE.fullmatch, files)):
        with suppress(InputError):  # A checkpoint that was cut off has a torn one.
            states[match[1]] += read_rows(match[0], files[match[0]])
    points: list[Point] = []
    kept: dict[str, float | None] = {}
    for run, own in ({"": states[""]} if "" in states else states).items():
        state = max(own, key=lambda state: len(state.get("log_history", ())), default={})
        for row in state.get("log_history", ()):
            points += in_row(row, row.pop("step", 0), run, numbered=True)
        best = re.search(r"checkpoint-(\d+)/?$", state.get("best_model_checkpoint") or "")
        kept[run] = float(best[1]) if best else None
    return points, kept


def lightning(files: Files) -> Iterator[Point]:
    """Yield the points of each of `CSVLogger`'s versions. A resumed run starts a new one."""
    matches = filter(None, map(_LIGHTNING_CSV.fullmatch, files))
    for match in sorted(matches, key=lambda match: (match[1], int(match[2]))):
        for row in csv.DictReader(files[match[0]].read().decode(errors="replace").splitlines()):
            step = finite(row.pop("step", 0)) or 0
            yield from in_row({k: v for k, v in row.items() if k}, step, match[1], numbered=True)


def tensorboard(files: Files) -> Iterator[Point]:
    """Yield the scalars of all event files, in the order in which they were logged.

    If several folders have the same tag, as `train/` and `val/` may, the folder names it too,
    unless it is that of a fold or a dated run.
    """
    logged: list[tuple[float, str, Point]] = []
    labels: dict[str, set[str]] = defaultdict(set)
    for match in filter(None, map(_EVENT_FILE.fullmatch, files)):
        folder = match[1].rstrip("/").rpartition("/")[2]
        label = "" if _RUN_FOLDER.search(folder) else folder
        for time, point in _scalars(files[match[0]].read()):
            logged.append((time, label, point._replace(run=match[1])))
            labels[point.name].add(label)
    for _, label, point in sorted(logged, key=lambda item: item[0]):
        is_shared = label and len(labels[point.name]) > 1
        yield point._replace(name=f"{label}/{point.name}") if is_shared else point


def _scalars(data: bytes) -> Iterator[tuple[float, Point]]:
    """Yield each scalar of an event file with its time, up to where the file is torn."""
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

    with NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        for event in LegacyEventFileLoader(file.name).Load():
            for value in event.summary.value:
                if value.HasField("simple_value"):
                    yield event.wall_time, Point(value.tag, event.step, value.simple_value)
                elif value.metadata.plugin_data.plugin_name == "scalars":
                    for number in (*value.tensor.float_val, *value.tensor.double_val):
                        yield event.wall_time, Point(value.tag, event.step, number)
