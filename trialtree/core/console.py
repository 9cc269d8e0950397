"""Console output: a command's result on standard output, and all else on standard error."""

import math
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

MAX_VALUE_LENGTH = 400
"""The number of characters after which a value is truncated. JSON output is never truncated."""


def aligned(values: dict[str, Any]) -> str:
    """Format a command's result as aligned keys and values."""
    return "\n".join(_lines(values, ""))


def print_status(text: str) -> None:
    """Print a progress message or a warning on standard error."""
    print(text, file=sys.stderr, flush=True)


@contextmanager
def silenced() -> Iterator[None]:
    """Discard all that the block prints, including the output of the programs that it starts."""
    for stream in (sys.stdout, sys.stderr):
        stream.flush()
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        with open(os.devnull, "w") as nowhere:
            for descriptor in saved:
                os.dup2(nowhere.fileno(), descriptor)
        yield
    finally:
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
        for descriptor, original in saved.items():
            os.dup2(original, descriptor)
            os.close(original)


def size(in_bytes: float) -> str:
    """Format a number of bytes in decimal units, such as `1.5 GB`."""
    power = min(int(math.log(max(in_bytes, 1), 1000)), 4)
    number, unit = in_bytes / 1000**power, ("B", "kB", "MB", "GB", "TB")[power]
    return f"{number:.1f} {unit}" if number < 10 else f"{number:.0f} {unit}"


def duration(seconds: float) -> str:
    """Format a number of seconds, such as `45s`, `3m05s` or `1h30m`."""
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{seconds:02}s" if minutes else f"{seconds}s"


def abridged(items: Sequence[str], most: int) -> str:
    """Join the first `most` items with commas and count the rest, as in `a, b and 3 more`."""
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def _lines(values: dict[str, Any], indent: str) -> list[str]:
    """Return `values` as lines of aligned keys and values, with nested dicts indented."""
    lines, width = [], max(map(len, values), default=0)
    for key, value in values.items():
        if isinstance(value, list | tuple) and value and isinstance(value[0], dict):
            value = {str(number): item for number, item in enumerate(value, 1)}
        if isinstance(value, dict):
            if value:
                lines += [f"{indent}{key}", *_lines(value, indent + "  ")]
            continue
        items = value if isinstance(value, list | tuple) else [value]
        for number, item in enumerate(items):
            heading = key if number == 0 else ""
            lines.append(f"{indent}{heading:{width}}  {_text(item)}".rstrip())
    return lines


def _text(value: Any) -> str:
    if value is None:
        return "missing"
    text = f"{value:.2f}" if isinstance(value, float) else str(value).replace("\n", "\\n")
    if len(text) > MAX_VALUE_LENGTH:
        return f"{text[:MAX_VALUE_LENGTH]}... ({len(text):,} characters)"
    return text
