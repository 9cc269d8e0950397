"""Appends entries to the step's journal. `scoring/journal.py` describes and reads them."""

from __future__ import annotations

import json
import numbers
import os
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from . import JOURNAL_VARIABLE, variables


def write(source: str, run: str, **entry: Any) -> None:
    """Append one entry, with a single write, because other processes may append too."""
    line = json.dumps({"source": source, "run": run, **entry}) + "\n"
    with open(variables[JOURNAL_VARIABLE], "ab", buffering=0) as journal:
        journal.write(line.encode())


def is_first_rank() -> bool:
    """Return whether this is the process whose scores count, of those that a launcher started."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return bool(distributed.get_rank() == 0)
    return os.environ.get("RANK", os.environ.get("LOCAL_RANK", "0")) in ("0", "-1")


def scalars(data: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the numbers and the fold in a mapping. Nested names get dots, as they do in W&B."""
    for key, value in data.items():
        name = f"{prefix}{key}"
        if isinstance(value, Mapping):
            yield from scalars(value, f"{name}.")
        elif isinstance(value, str):
            if name.lower() == "fold" or re.fullmatch(r"[-+\d.eE]{1,30}|(?i:nan|-?inf)", value):
                yield name, value
        elif isinstance(value, numbers.Real) or _is_single(value):
            try:
                yield name, float(value.item() if hasattr(value, "item") else value)
            except (TypeError, ValueError, OverflowError):
                continue


def _is_single(value: Any) -> bool:
    """Return whether a value is an array or a tensor with one element."""
    return hasattr(type(value), "shape") and all(size == 1 for size in value.shape)
