"""What a command prints: its result on standard output, and all else on standard error."""

import json
import math
import sys
from typing import Any

LONGEST = 400
"""Characters of one value, beyond which only JSON shows it whole."""


def show(values: dict[str, Any], as_json: bool) -> None:
    text = json.dumps(values) if as_json else "\n".join(_lines(values, ""))
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def tell(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def size(in_bytes: float) -> str:
    power = min(int(math.log(max(in_bytes, 1), 1000)), 4)
    number, unit = in_bytes / 1000**power, ("B", "kB", "MB", "GB", "TB")[power]
    return f"{number:.1f} {unit}" if number < 10 else f"{number:.0f} {unit}"


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{seconds:02}s" if minutes else f"{seconds}s"


def _lines(values: dict[str, Any], indent: str) -> list[str]:
    lines, width = [], max(map(len, values), default=0)
    for key, value in values.items():
        if isinstance(value, list | tuple) and value and isinstance(value[0], dict):
            value = {str(number): item for number, item in enumerate(value, 1)}
        if isinstance(value, dict):
            lines += [f"{indent}{key}", *_lines(value, indent + "  ")] if value else []
            continue
        texts = [_text(item) for item in (value if isinstance(value, list | tuple) else [value])]
        for number, text in enumerate(texts):
            lines.append(f"{indent}{'' if number else key:{width}}  {text}".rstrip())
    return lines


def _text(value: Any) -> str:
    if value is None:
        return "missing"
    text = f"{value:.2f}" if isinstance(value, float) else str(value).replace("\n", "\\n")
    return text if len(text) <= LONGEST else f"{text[:LONGEST]}... ({len(text):,} characters)"
