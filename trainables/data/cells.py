"""Conversion of a row of a user's file to an example."""

import math
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from trainables.common.examples import Example
from trainables.data import tables
from trainables.data.declaration import OwnTask
from trainables.data.fields import Absent, Record
from trialtree import InputError

_SURROGATE = re.compile("[\ud800-\udfff]")
_BAD = {"false", "0", "0.0", "-1", "-1.0"}


@dataclass(frozen=True)
class Cells:
    """A converter that turns the cells of each row into an example, as the task declares."""

    declared: OwnTask
    labels: Mapping[str, list[str]] = field(default_factory=dict)
    """The class names of each column that stores class numbers, keyed by `tables.key`."""

    def example(self, record: Record, where: str) -> Example | None:
        """Convert a row to an example that has all of the row's answers.

        Return `None` for an incomplete row if the task sets `skip_incomplete`. `where` names the
        row in error messages.
        """
        declared = self.declared
        columns = record.names or [
            f"column {column}" if declared.numbered else str(column) for column in declared.columns
        ]
        *inputs, answers = (
            self._texts(value, column, where)
            for column, value in zip(columns, record.values, strict=True)
        )
        if not (any(inputs) and answers):
            if declared.skip_incomplete:
                return None
            empty_column = columns[-1] if any(inputs) else columns[0]
            raise InputError(
                f"{where}: {empty_column} is empty. Fill it in, or set `skip_incomplete: true` "
                "in the task to skip and count such rows."
            )
        question = _text(f"{declared.instruction.strip()} {record.question}", where)
        parts = [" ".join(texts) for texts in inputs]
        if len(parts) > 1:
            parts = [f"{c}: {part}" for c, part in zip(columns, parts, strict=False) if part]
        return Example(context=" ".join(parts), question=question, answers=answers, meta={})

    def is_rejected(self, record: Record, where: str) -> bool:
        """Return whether a chat or Alpaca record marks its reply as one not to learn from."""
        marks = {name: str(value).strip().lower() for name, value in record.ratings.items()}
        rates = self.declared.label_is_rating
        if rates is None and marks.get("label") in _BAD - {"false"}:
            raise InputError(
                f"{where}: the label {marks['label']} may be a class, or may rate the reply as "
                "bad. Set `label_is_rating` in the task to true or false."
            )
        return any(marks[name] in _BAD for name in marks if name != "label" or rates is not False)

    def _texts(self, value: Any, column: str, where: str) -> list[str]:
        """Return the non-empty texts in a cell, which holds one value or a list of values."""
        if isinstance(value, Absent):
            if self.declared.skip_incomplete:
                return []
            raise InputError(value.message)
        items = value if isinstance(value, list) else [value]
        texts = [_text(item, f"{where}, {column}") for item in items]
        if self.labels and (names := self.labels.get(tables.key(column))):
            # Data sets on the Hub use -1 for a withheld label.
            named = {"-1": ""} | {str(number): name for number, name in enumerate(names)}
            texts = [named.get(text, text) for text in texts]
        return [text for text in texts if text]


def _text(value: Any, where: str) -> str:
    """Convert a value to trimmed, normalised text. `None` and NaN become the empty string."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, dict | list | bytes):
        message = f"{where}: expected text, not {value!r:.60}."
        if isinstance(value, dict):
            message += f" Name one of its keys, as in `column.key`: {', '.join(value)}."
        raise InputError(message)
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if _SURROGATE.search(text):
        raise InputError(f"{where}: contains an unpaired surrogate, which is not valid Unicode.")
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\xa0", " ").strip()
