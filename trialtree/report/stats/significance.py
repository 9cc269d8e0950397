"""The levels of significance, a mean's standard error, and Holm's correction."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

ALPHA = 0.05
LEVEL = 0.048
"""The p-value below which a test is significant. The rest of `ALPHA` is kept for added seeds."""
ROUNDING = 1e-9
"""A standard deviation below this fraction of the mean is treated as rounding error."""

K = TypeVar("K")


class TTest(NamedTuple):
    """The p-value of a t-test, and the bounds of the 95% confidence interval of the mean."""

    p: float
    low: float
    high: float


def mean_and_error(values: Sequence[float]) -> tuple[float, float]:
    """Return the mean and its standard error, which is 0 if the values don't vary."""
    n = len(values)
    mean = math.fsum(values) / n
    spread = math.hypot(*(value - mean for value in values)) / math.sqrt(max(n - 1, 1))
    return mean, spread / math.sqrt(n) if spread > ROUNDING * abs(mean) else 0.0


def holm(p_values: Mapping[K, float]) -> dict[K, float]:
    """Return the p-values adjusted for multiple comparisons by Holm's step-down method."""
    corrected, running_max = {}, 0.0
    for rank, name in enumerate(sorted(p_values, key=p_values.__getitem__)):
        corrected[name] = running_max = max(
            running_max, min((len(p_values) - rank) * p_values[name], 1.0)
        )
    return corrected
