"""Reading other tools' YAML, and writing YAML with comments that reads back unchanged."""

import re
import sys
import textwrap
from dataclasses import dataclass
from typing import Any

import yaml

from trialtree.planning.scripts.source import UNKNOWN

WIDTH = 99
_PLAIN = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)\Z)[A-Za-z_][\w./-]*\Z", re.ASCII)


@dataclass(frozen=True)
class Line:
    """A value that is written on one line. An `UNKNOWN` one has its whole line commented out."""

    value: Any
    comment: str = ""
    is_example: bool = False
    """Whether the line is commented out although it has a value."""


def block(data: dict[str, Any], indent: str = "") -> list[str]:
    """Return the lines of a mapping, in which each dict is a block and all else is inline."""
    lines = []
    for key, item in data.items():
        start = f"{indent}{'' if _is_set(item) else '# '}{inline(key)}:"
        if isinstance(item, dict) and item:
            lines += [start, *block(item, indent + "  ")]
            continue
        line = item if isinstance(item, Line) else Line(item)
        text = start if line.value is UNKNOWN else f"{start} {inline(line.value)}"
        room = max(WIDTH - len(text.ljust(28)) - 4, 40)
        note = textwrap.shorten(printable(line.comment), room, placeholder="...")
        lines.append(f"{text:28}  # {note}" if note else text)
    return lines


def inline(value: Any) -> str:
    """Return a value as one line, with quotes around any text that could be read otherwise."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{inline(k)}: {inline(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(inline, value)) + "]"
    if not isinstance(value, str):
        return yaml.safe_dump(value).splitlines()[0]
    if _PLAIN.match(value):
        return value
    if value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    return yaml.safe_dump(value, default_style='"', width=sys.maxsize).rstrip("\n")


def comment(text: str, first: str, rest: str) -> list[str]:
    """Return text as the lines of a comment, which start with `first` and then with `rest`."""
    return textwrap.wrap(
        printable(text),
        WIDTH,
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def printable(text: str) -> str:
    """Return text as one line without control characters."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def _is_set(item: Any) -> bool:
    if isinstance(item, dict) and item:
        return any(map(_is_set, item.values()))
    return not (isinstance(item, Line) and (item.value is UNKNOWN or item.is_example))
