"""Tests of paired differences."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import NamedTuple, TypeVar

ALPHA = 0.05
ROUNDING = 1e-9
"""A spread below this share of the mean comes from floating point, not from the seeds."""

K = TypeVar("K")


class TTest(NamedTuple):
    p: float
    low: float
    high: float
    """With `low`, the 95% confidence interval of the mean."""


def t_test(differences: Sequence[float]) -> TTest | None:
    """Two-sided, of a mean of 0. None where there is no spread to test against."""
    if len(differences) < 2:
        return None
    mean, spread, freedom = fmean(differences), stdev(differences), len(differences) - 1
    if spread <= ROUNDING * abs(mean) or not (error := spread / math.sqrt(len(differences))):
        return None
    from scipy.special import stdtr, stdtrit

    margin = error * float(stdtrit(freedom, 1 - ALPHA / 2))
    return TTest(float(2 * stdtr(freedom, -abs(mean / error))), mean - margin, mean + margin)


def holm(p_values: Mapping[K, float]) -> dict[K, float]:
    """Corrected for being tested together."""
    corrected, least = {}, 0.0
    for rank, name in enumerate(sorted(p_values, key=p_values.__getitem__)):
        corrected[name] = least = max(least, min((len(p_values) - rank) * p_values[name], 1.0))
    return corrected
