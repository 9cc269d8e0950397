"""Gives a step that an earlier release stored the logs from which scores are read today.

That release stored scores in their place. Reading them again puts old and new trials of one table
under the same rules.
"""

import itertools
import json
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from trialtree.errors import InputError
from trialtree.steps.scoring import sources
from trialtree.store import logs
from trialtree.store.records import StageRecord
from trialtree.store.store import Store
from trialtree.sweep_file.step_spec import Step
from trialtree.values import codec
from trialtree.values.blob import Blob
from trialtree.values.folder import Folder

_DECORATION = re.compile(r"\x1b\[[\d;?]*[A-Za-z]|^\[rank\d+\]: ", re.MULTILINE)


def with_logs(record: StageRecord, key: str, step: Step, store: Store) -> StageRecord:
    """Return the record that is stored under `key` in today's form, and store its new blobs."""
    result = codec.decode(record.result, Any, store.blob)
    if "logs" in result:
        return record
    attempts = _printed(store, key) or [b""]
    files: dict[str, Blob[bytes]] = {}
    for number, text in enumerate(attempts if step.resume else attempts[-1:], 1):
        files[f"{number}/{sources.PRINTED}"] = Blob.of_bytes(text)
        files[journal := f"{number}/{sources.JOURNAL}"] = Blob.of_bytes(b"")
    readable: set[str] = set()
    with suppress(InputError):  # The trial reports it.
        own = {name: result["folder"].blob(name) for name in result["folder"].names}
        found = sources.gather(own, Folder._of(files, (), ()), step)
        readable = {name for series in found.sources.values() for name in series}
    # What the step logged to MLflow is only in the record.
    entries: list[dict[str, Any]] = [
        {"row": {point.name: point.value}, "step": point.step, "numbered": True}
        for point in record.points
        if point.name not in readable
    ]
    readable.update(point.name for point in record.points)
    entries.append({"summary": {k: v for k, v in result["scores"].items() if k not in readable}})
    lines = (json.dumps({"source": "mlflow", "run": ""} | entry) + "\n" for entry in entries)
    files[journal] = Blob.of_bytes("".join(lines).encode())
    result = {k: v for k, v in result.items() if k not in ("scores", "notes")}
    blobs: dict[str, Blob[Any]] = {}
    encoded = codec.encode(result | {"logs": Folder._of(files, (), ())}, blobs)
    return replace(
        record, result=encoded, blobs=record.blobs | store.put_blobs(blobs.values()), points=[]
    )


def _printed(store: Store, key: str) -> list[bytes]:
    """Return what rank 0 printed in each attempt, without the line that shows the command."""
    parts = (
        part
        for part in logs.parts(store, logs.of_stage(key))
        if "rank" not in logs.attempt_of(part)
    )
    attempts = []
    for _, own in itertools.groupby(parts, logs.attempt_of):
        output = b"".join(piece for part in own for piece in logs.read(store, part))
        lines = re.split(r"\r\n?|\n", _DECORATION.sub("", output.decode(errors="replace")))
        start = next((i + 1 for i, line in enumerate(lines) if line.startswith("$ ")), 0)
        attempts.append("".join(f"{line}\n" for line in lines[start:]).encode())
    return attempts
