"""Tests of paired differences."""

import math
import statistics
from collections.abc import Mapping, Sequence


def t_test(differences: Sequence[float]) -> float | None:
    """The two-sided p-value of a mean of 0. None where there is no spread to test against."""
    if len(differences) < 2 or not (spread := statistics.stdev(differences)):
        return None
    from scipy.special import stdtr

    t = statistics.fmean(differences) / spread * math.sqrt(len(differences))
    return float(2 * stdtr(len(differences) - 1, -abs(t)))


def holm(p_values: Mapping[str, float]) -> dict[str, float]:
    """Corrected for being tested together."""
    corrected, least = {}, 0.0
    for rank, name in enumerate(sorted(p_values, key=p_values.__getitem__)):
        corrected[name] = least = max(least, min((len(p_values) - rank) * p_values[name], 1.0))
    return corrected
