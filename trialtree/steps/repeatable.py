"""The part of a step's result that a second run should repeat, which `verify` compares."""

import json
import re
from contextlib import suppress
from typing import Any

from trialtree.core.metric_names import is_timing
from trialtree.errors import InputError
from trialtree.planning.step_calls import select_sign
from trialtree.steps.result import Result, all_files, scores
from trialtree.sweep_file.schema import SweepFile
from trialtree.values.blob import Blob
from trialtree.values.folder import Folder

_LEFT_OUT = re.compile(
    r"(^|/)(.*\.log|log\.txt|events\.out\.tfevents\..*|version_\d+/metrics\.csv|(wandb|\.hydra)/.*"
    r"|training_args\.bin|checkpoint-\d+/((optimizer|scheduler|scaler)\.pt|rng_state\w*\.pth))$"
)
"""Logs, records of paths and times, and the state with which Trainer resumes."""


def part_of(result: Result, name: str, spec: SweepFile) -> dict[str, Any]:
    """Return a step's scores and files, without timings and logs."""
    folder, values = all_files(result), _scores(result, name, spec)
    files = {file: _file(folder, file) for file in folder.names if not _LEFT_OUT.search(file)}
    return {
        "scores": {n: v for n, v in values if not (is_timing(n) or n.startswith("system/"))},
        "folder": Folder._of(files, (file for file in folder._executable if file in files), ()),
    }


def _scores(result: Result, name: str, spec: SweepFile) -> list[tuple[str, float]]:
    try:
        return sorted(scores(result, spec.all_steps[name], select_sign(name, spec)).values.items())
    except InputError:
        return []


def _file(folder: Folder, name: str) -> Blob[bytes]:
    """Return a file as it is, or a JSON file without its timings."""
    if name.endswith(".json"):
        with suppress(ValueError):  # A file need not be what its name says.
            data = json.loads(folder.read(name), object_hook=_without_timings)
            return Blob.of_bytes(json.dumps(data).encode())
    return folder.blob(name)


def _without_timings(data: dict[str, Any]) -> dict[str, Any]:
    """Drop the timings. An integer stays, because it may be the id of the token `time`."""
    return {k: v for k, v in data.items() if not (isinstance(v, float) and is_timing(k))}
