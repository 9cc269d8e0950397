"""From one row of a user's file to an example."""

import math
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from trainables.common.examples import Example
from trainables.data import delimited
from trainables.data.declaration import OwnTask
from trainables.data.records import Absent, Record
from trialtree import InputError

_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Cells:
    declared: OwnTask
    labels: Mapping[str, list[str]] = field(default_factory=dict)
    """The names of the classes in each column that numbers them, by `delimited.key`."""

    def example(self, record: Record, where: str) -> Example | None:
        """With every answer of the row. `None` for an incomplete row that may be skipped."""
        declared = self.declared
        columns = [*declared.input, declared.target]
        if record.question is not None:
            columns = ["context", "answers"]
        *inputs, answers = (
            self._texts(value, column, where)
            for column, value in zip(columns, record.values, strict=True)
        )
        if not (any(inputs) and answers):
            if declared.skip_incomplete:
                return None
            raise InputError(
                f"{where}: {columns[-1] if any(inputs) else columns[0]} is empty. Fill it in, or "
                "give the task `skip_incomplete: true` to have such rows skipped and counted."
            )
        question = _text(f"{declared.instruction.strip()} {record.question or ''}", where)
        if not question:
            raise InputError(f"{where} holds no question, so the task needs an `instruction`.")
        parts = [" ".join(texts) for texts in inputs]
        if len(parts) > 1:
            parts = [f"{c}: {part}" for c, part in zip(columns, parts, strict=False) if part]
        return Example(context=" ".join(parts), question=question, answers=answers, meta={})

    def _texts(self, value: Any, column: str, where: str) -> list[str]:
        """A cell's text, or each one of a list, but for those that are empty."""
        if isinstance(value, Absent):
            if self.declared.skip_incomplete:
                return []
            raise InputError(value.message)
        items = value if isinstance(value, list) else [value]
        texts = [_text(item, f"{where}, {column}") for item in items]
        if self.labels and (names := self.labels.get(delimited.key(column))):
            # The Hub's data sets give -1 for a label that they withhold.
            named = {"-1": ""} | {str(number): name for number, name in enumerate(names)}
            texts = [named.get(text, text) for text in texts]
        return [text for text in texts if text]


def _text(value: Any, where: str) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, dict | list | bytes):
        keys = (
            f" Add `.` and one of its keys: {', '.join(value)}." if isinstance(value, dict) else ""
        )
        raise InputError(f"{where}: expected text, not {value!r:.60}.{keys}")
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if _SURROGATE.search(text):
        raise InputError(f"{where}: holds half of a surrogate pair, which is no character.")
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\xa0", " ").strip()
