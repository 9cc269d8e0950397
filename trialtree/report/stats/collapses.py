"""Finds the seeds whose differences lie far below the others', as when a training collapses."""

from typing import TYPE_CHECKING

from trialtree.report.stats.significance import ROUNDING
from trialtree.sweep_file.seeds_spec import MIN_SEEDS

if TYPE_CHECKING:
    from numpy import ndarray
    from numpy.typing import ArrayLike

LEAST_FALL = 6
"""The standard deviations of the other seeds by which a collapsed one lies below their mean."""
CHANCE = 1e-4
"""The most often that normal noise may put a given seed there. Few seeds need a deeper fall."""


def collapsed(differences: "ArrayLike") -> "ndarray":
    """Return whether each difference along the last axis has collapsed. Only a minority can."""
    import numpy as np
    from scipy.special import stdtrit

    values = np.asarray(differences, float)
    values = values / np.abs(values).max(axis=-1, keepdims=True).clip(min=1e-300)
    ranked, seeds = -np.sort(-values, axis=-1), values.shape[-1]
    rest = np.arange(max(seeds // 2 + 1, MIN_SEEDS), seeds)
    mean, spread = (each[..., rest - 1] for each in running_mean_and_spread(ranked))
    fall = np.maximum(-stdtrit(rest - 1, CHANCE) * np.sqrt(1 + 1 / rest), LEAST_FALL)
    is_gap = (spread > ROUNDING) & (ranked[..., rest] < mean - fall * spread)
    highest = ranked[..., rest].max(axis=-1, keepdims=True, initial=-np.inf, where=is_gap)
    return np.asarray(values <= highest)


def running_mean_and_spread(values: "ndarray") -> tuple["ndarray", "ndarray"]:
    """Return the mean and the sample standard deviation of each prefix of the last axis."""
    import numpy as np

    n, shifted = np.arange(1, values.shape[-1] + 1), values - values[..., :1]
    mean = shifted.cumsum(axis=-1) / n
    squares = (shifted**2).cumsum(axis=-1) - n * mean**2
    return mean + values[..., :1], np.sqrt(squares.clip(min=0) / (n - 1).clip(min=1))
