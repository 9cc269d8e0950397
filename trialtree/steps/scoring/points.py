"""The values that a step has reported, and how numbers and rows of a log become such values."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

NOT_FINITE = r"(?i:[-+]?(?<![A-Za-z])(?:nan|inf(?:inity)?)(?![A-Za-z]))"
DIGITS = r"(?:\d+(?:[,_]\d+)*(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+|[kKM]\b)?"
"""A number without its sign. Commas are part of it, even where they leave it unreadable."""
NUMBER = rf"(?:(?:(?<![\w.])[-+−])?{DIGITS}|{NOT_FINITE})"
STEP_KEYS = ("step", "global_step", "_step", "steps", "iteration", "iter", "epoch")
RUN_KEYS = ("fold", "seed", "run")
_WRAPPED = re.compile(r"^(?:tensor|(?:np|numpy)\.\w+|[aA]rray|tf\.Tensor)\(([^,()\[\]]+).*")
"""A single number as PyTorch, NumPy, JAX or TensorFlow prints it."""
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_MISSING = ("n/a", "na", "<na>", "none", "null", "-", "--")
_FACTORS = {"k": "e3", "K": "e3", "M": "e6"}


class Point(NamedTuple):
    """One value of a metric. A value that could not be read is NaN."""

    name: str
    step: float
    value: float
    run: str = ""
    """A label that differs between the folds or runs of one step."""
    numbered: bool = True
    """Whether the script gave `step`. If it did not, `step` counts the values."""
    epoch: float | None = None
    """The epoch that was reported beside the value. It falls when a new run begins."""


def number(value: Any) -> float | None:
    """Return the number that a value is or spells, or None. Words for no value give NaN."""
    if isinstance(value, int | float):
        value = repr(value * 1)  # An integer may be too large for `float`, but its text is not.
    if not isinstance(value, str):
        return None
    text = _WRAPPED.sub(r"\1", value.strip()).lstrip("([{'\"").rstrip(".,:;%)]}|'\"")
    text = text.replace("−", "-")
    if text.lower() in _MISSING:
        return math.nan
    if _GROUPED.fullmatch(text):
        text = text.replace(",", "")
    try:
        return float(text[:-1] + _FACTORS.get(text[-1:], text[-1:]))
    except ValueError:
        return None


def finite(value: Any) -> float | None:
    """Return the finite number that a value is or spells, or None."""
    found = number(value)
    return found if found is not None and math.isfinite(found) else None


def leaves(data: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the values of a nested mapping, with their names joined by slashes."""
    for name, value in data.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{name}/")
        else:
            yield prefix + name, value


def in_row(row: Mapping[str, Any], step: float, run: str, numbered: bool) -> Iterator[Point]:
    """Yield the numbers of a log's row, whose fold and epoch say which run they belong to."""
    context = {name.lower(): value for name, value in row.items()}
    run += "".join(f" {key} {context[key]}" for key in RUN_KEYS if context.get(key, "") != "")
    epoch = finite(context.get("epoch"))
    for name, value in row.items():
        if name.lower() not in RUN_KEYS and (found := number(value)) is not None:
            yield Point(name, step, found, run, numbered, epoch)
