"""Tuning curves: the best score that a number of random points gives, with a confidence band.

The median best of k draws is the scores' quantile at 0.5^(1/k). A simultaneous band for the
scores' distribution therefore gives a band for the whole curve.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray
from scipy.special import betainc, betaincinv

from trialtree.report.figures.style import colour, saved, style

CONFIDENCE = 0.8
SIMULATIONS = 2000
CAPTION = (
    "The median best validation score after a number of random points, with a simultaneous "
    f"{CONFIDENCE:.0%} band. Failed points count as worst, and the config's own values are left "
    "out. A band that reaches the border has no bound there."
)
Numbers = NDArray[np.float64]


class Curve(NamedTuple):
    """The median best score and its bounds for 1, 2, ... points. Higher is better."""

    median: Numbers
    low: Numbers
    high: Numbers


def curve(scores: Sequence[float]) -> Curve:
    """Return the curve of independent scores. A failed point's score is minus infinity."""
    n = len(scores)
    ordered = np.array([-math.inf, *sorted(scores), math.inf])
    levels = 0.5 ** (1 / np.arange(1, n + 1))
    least, most = _bounds(n)
    return Curve(
        median=ordered[np.ceil(levels * n).astype(int)],
        low=ordered[np.searchsorted(most, levels)],
        high=ordered[np.searchsorted(least, levels) + 1],
    )


def draw(
    title: str, metric: str, sign: int, scores: Mapping[str, Sequence[float | None]]
) -> bytes:
    """Return the curve of each variant's scores as PNG data. None stands for a failed point."""
    with style():
        figure = Figure((7, 4), layout="constrained")
        axes = figure.subplots()
        curves = {
            name: Curve(*(sign * part for part in curve([_merit(s, sign) for s in own])))
            for name, own in scores.items()
        }
        # The bands are cut off, so that one very bad point does not flatten every curve.
        finite = np.concatenate(
            [part[np.isfinite(part)] for c in curves.values() for part in (c.median, c.high)]
        )
        bottom, top = (finite.min(), finite.max()) if finite.size else (0.0, 1.0)
        margin = 0.25 * (top - bottom) or 1.0
        limits, lines = (bottom - margin, top + margin), []
        for index, found in enumerate(curves.values()):
            budgets = np.arange(1, len(found.median) + 1)
            band = np.clip([found.low, found.high], *limits)
            axes.fill_between(budgets, *band, color=colour(index), alpha=0.15, linewidth=0)
            lines += axes.plot(budgets, found.median, color=colour(index), marker=".")
        axes.set(xlabel="points tried", ylabel=f"best {metric}", ylim=limits)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        figure.legend(lines, list(curves), loc="outside right center", frameon=False)
        figure.suptitle(title)
        return saved(figure)


def _merit(score: float | None, sign: int) -> float:
    return -math.inf if score is None else sign * score


@cache
def _bounds(n: int) -> tuple[Numbers, Numbers]:
    """Return simultaneous bounds on the share of all scores that lies below each of n sorted ones.

    Each share has a beta distribution. All get the same tail probability, which a simulation
    sets so that the bounds hold together. That is far tighter near the best score than one width.
    """
    rank = np.arange(1, n + 1)
    samples = np.sort(np.random.default_rng(0).random((SIMULATIONS, n)), axis=1)
    below = betainc(rank, n + 1 - rank, samples)
    tail = np.quantile(np.minimum(below, 1 - below).min(axis=1), 1 - CONFIDENCE)
    return betaincinv(rank, n + 1 - rank, tail), betaincinv(rank, n + 1 - rank, 1 - tail)
