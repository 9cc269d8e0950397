"""A reader for parallel text files, which have an example's input and target on the same line."""

import hashlib
import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from trainables.data import records
from trainables.data.declaration import OwnTask
from trainables.data.fields import Record
from trialtree import InputError


def read(
    source: Path, target: Path, declared: OwnTask, remarks: list[str]
) -> tuple[list[str], Iterator[Record]]:
    """Return the SHA-256 of both uncompressed files, and an iterator over their pairs of lines.

    Lines that are blank in both files are skipped, and counted in `remarks`.
    """
    contents = [(path, records.content(path)) for path in (source, target)]
    inputs, targets = (
        _lines(records.decoded(path, data, declared.encoding)) for path, data in contents
    )
    shared = min(len(inputs), len(targets))
    if any(line.strip() for line in inputs[shared:] + targets[shared:]):
        raise InputError(
            f"{source} has {len(inputs):,} lines, but {target} has {len(targets):,}. Parallel "
            "files must have one line for each example."
        )

    def pairs() -> Iterator[Record]:
        blank = 0
        for number, pair in enumerate(zip_longest(inputs, targets, fillvalue=""), 1):
            if "".join(pair).strip():
                values = [pair[0], _answers(pair[1], declared, f"{target}, line {number}")]
                yield Record(f"line {number}", values, ("the source", "the target"))
            else:
                blank += 1
        if blank:
            remarks.append(f"blank rows skipped: {blank:,}")

    return [hashlib.sha256(data).hexdigest() for _, data in contents], pairs()


def _answers(line: str, declared: OwnTask, where: str) -> list[str]:
    if "\t" in line.strip() and declared.target_tabs is None:
        raise InputError(
            f"{where} has a tab, which may separate several references. Set `target_tabs: "
            "references` in the task if it does, and `target_tabs: text` if it does not."
        )
    return line.split("\t") if declared.target_tabs == "references" else [line]


def _lines(text: str) -> list[str]:
    # Breaking at a stray carriage return, as splitlines() does, would misalign the files.
    lines = re.split(r"\r?\n", text) if "\n" in text else text.split("\r")
    return lines if lines[-1] else lines[:-1]
