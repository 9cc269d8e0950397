"""Which data a metric comes from, as told by its name."""

import re

VALIDATION = ("valid", "val", "validation", "dev")


def is_test(metric: str) -> bool:
    return "test" in _words(metric)


def is_validation(metric: str) -> bool:
    return not is_test(metric) and any(word in VALIDATION for word in _words(metric))


def on_test(metric: str) -> str:
    """`test/score` for `valid/score`."""
    return re.sub(r"[A-Za-z]+", lambda m: "test" if m[0].lower() in VALIDATION else m[0], metric)


def _words(metric: str) -> list[str]:
    return re.findall(r"[a-z]+", metric.lower())
