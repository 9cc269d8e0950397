"""Finds and reads the predictions and examples that a trial has stored."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from trialtree.core.trainable import STEPS_HANDLER
from trialtree.errors import InputError
from trialtree.store.records import TrialRecord
from trialtree.store.store import Store
from trialtree.values import codec
from trialtree.values.folder import Folder

LAYOUT = "predictions/SPLIT/TASK.txt and examples/SPLIT/TASK.json"
_PREDICTIONS = re.compile(r"predictions/([^/]+)/(.+)\.txt")


class Output(NamedTuple):
    """A trial's predictions for one task and split, and their examples, as names of blobs."""

    split: str
    task: str
    predictions: str
    examples: str

    @property
    def name(self) -> str:
        """The split and the task, as messages name them."""
        return f"{self.split}/{self.task}"

    def load(self, store: Store) -> tuple[list[str], list[dict[str, Any]]]:
        """Return the predictions and the examples. Raise `InputError` if they don't match."""
        try:
            lines = store.blob(self.predictions).read().decode().removesuffix("\n").split("\n")
            rows = store.blob(self.examples).load()
            rows = json.loads(rows) if isinstance(rows, bytes) else rows
        except ValueError as error:
            raise InputError(
                f"can't read the predictions or examples of {self.name}: {error}."
            ) from error
        if not (isinstance(rows, list) and all(map(_has_answers, rows))):
            raise InputError(
                f"examples/{self.name}.json must be a list of objects, each with a list of "
                "`answers`."
            )
        if len(lines) != len(rows):
            raise InputError(f"{self.name} has {len(lines)} predictions for {len(rows)} examples.")
        return lines, rows


def outputs(store: Store, record: TrialRecord) -> list[Output]:
    """Return a trial's outputs: its artifacts or, with steps, the files in their folders.

    If several steps wrote a file of the same name, the last one counts.
    """
    files = dict(record.artifacts)
    if record.model and record.model["handler"] == STEPS_HANDLER:
        for folder in codec.decode(record.model["value"], dict[str, Folder], store.blob).values():
            files |= {name: folder.blob(name).name for name in folder.names}
    return [
        Output(match[1], match[2], predictions, examples)
        for name, predictions in files.items()
        if (match := _PREDICTIONS.fullmatch(name))
        and (examples := files.get(f"examples/{match[1]}/{match[2]}.json"))
    ]


def _has_answers(row: Any) -> bool:
    return isinstance(row, Mapping) and isinstance(row.get("answers"), list)
