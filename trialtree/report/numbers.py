"""Numbers as a table prints them."""

import math
from collections.abc import Iterable

MOST_DECIMALS = 6


def decimals(values: Iterable[float]) -> int:
    """One precision for values that stand together."""
    largest = max(map(abs, values), default=0)
    if largest >= 1 or not largest:
        return 0 if largest >= 1000 else 2
    return min(2 - math.floor(math.log10(largest)), MOST_DECIMALS)


def number(value: float, places: int | None = None, sign: str = "") -> str:
    """A value that isn't 0 is never printed as 0."""
    places = decimals([value]) if places is None else places
    if abs(value) >= 1e12 or (value and not round(value, places)):
        return f"{value:{sign}.2g}"
    return f"{value + 0.0:{sign},.{places}f}"


def count(amount: int, noun: str) -> str:
    return f"{amount} {noun}{'s' * (amount != 1)}"
