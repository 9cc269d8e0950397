"""Tells a slip in a setting's name from the name of another setting."""

import re
from collections.abc import Iterable

_MIN_LETTERS = 4
"""Shorter words often differ in one letter on purpose, as in `top_k` and `top_p`."""


def meant_by(name: str, known: Iterable[str]) -> str | None:
    """Return the known name of which `name` is probably a misspelling, or None."""
    return next((other for other in known if other != name and _is_slip(name, other)), None)


def _is_slip(typed: str, known: str) -> bool:
    first, second = (re.findall(r"[^\W\d_]+|\d+", name.lower()) for name in (typed, known))
    if "".join(first) == "".join(second):
        return len(typed) >= _MIN_LETTERS and typed.lstrip("+~") != known.lstrip("+~")
    if len(first) != len(second):
        return False
    differing = [(a, b) for a, b in zip(first, second, strict=True) if a != b]
    if len(differing) != 1:
        return False
    ((a, b),) = differing
    # Words such as `lora` and `dora` differ at the start, where slips are rare.
    is_word = a.isalpha() and max(len(a), len(b)) >= _MIN_LETTERS and a[0] == b[0]
    return is_word and _is_one_edit(a, b)


def _is_one_edit(a: str, b: str) -> bool:
    """Return whether one letter more, less or changed, or two swapped, turns `a` into `b`."""
    same = next(
        (i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b))
    )
    a, b = a[same:], b[same:]
    return a[1:] in (b, b[1:]) or a == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:])
