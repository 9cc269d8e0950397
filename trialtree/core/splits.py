"""Rules that infer from a metric's name which data split it was computed on."""

import re

VALIDATION = ("valid", "val", "validation", "dev")


def is_test(metric: str) -> bool:
    """Return whether the metric's name contains the word `test`."""
    return "test" in _words(metric)


def is_validation(metric: str) -> bool:
    """Return whether the metric's name contains a word in `VALIDATION`, and not `test`."""
    return not is_test(metric) and any(word in VALIDATION for word in _words(metric))


def on_test(metric: str) -> str:
    """Return the name of a validation metric on the test split: `test/score` for `valid/score`."""
    return re.sub(r"[A-Za-z]+", lambda m: "test" if m[0].lower() in VALIDATION else m[0], metric)


def _words(metric: str) -> list[str]:
    return re.findall(r"[a-z]+", metric.lower())
