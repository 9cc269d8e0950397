"""A t-test that keeps its error rate however seeds are added.

The first design, which is a list of seeds or their rounds, has the error rate `LEVEL`. All the
looks after it share the rest of `ALPHA`. The p-values are one-sided, except in `t_test`, and are
scaled so that every look is significant below `LEVEL`.

Differences run along an array's last axis, so that many simulated sweeps can be tested at once.
"""

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from trialtree.report.stats import boundary, collapses
from trialtree.report.stats.boundary import Sizes
from trialtree.report.stats.significance import ALPHA, LEVEL, ROUNDING, TTest, mean_and_error
from trialtree.store.records import Look
from trialtree.sweep_file.seeds_spec import MIN_SEEDS

if TYPE_CHECKING:
    from numpy import ndarray
    from numpy.typing import ArrayLike

RESERVE = (ALPHA - LEVEL) / LEVEL
"""The error rate of all later looks together, as a share of the first design's."""
EARLY_LEAD = 20
"""The standard deviations that the differences must add up to for a verdict in an early round.

A few seeds can't show that none collapses, so the lead must survive two that fall by half of this.
"""


class Looks(NamedTuple):
    """The numbers of seeds at which a comparison is tested."""

    design: Sizes = ()
    """The looks that were planned before the first test, including those that are yet to come."""
    later: Sizes = ()
    """The looks that were added afterwards."""

    @classmethod
    def of(cls, seeds: Sequence[Look]) -> "Looks":
        """Return the looks at a comparison, given the look at which each seed was first seen."""
        design: Sizes = ()
        later, n = [], 0
        for _, group in itertools.groupby(seeds, lambda look: look.time):
            new = list(group)
            before, n = n, n + len(new)
            sizes = {size for look in new for size in look.rounds}
            sizes |= set() if new[-1].rounds else {n}
            if design:
                later += sorted(size for size in sizes - {*design} if before < size <= n)
            elif n >= max(min(sizes), MIN_SEEDS):
                design = tuple(sorted(size for size in sizes if size >= MIN_SEEDS))
        return cls(design, tuple(later))

    def within(self, seeds: int) -> list[int]:
        """Return the looks that so many seeds have reached, in order."""
        return sorted(n for n in (*self.design, *self.later) if n <= seeds)

    def level(self, n: int, overall: float) -> float:
        """Return the level of the t-test at `n` seeds, if the first design's is `overall`."""
        if n in self.design:
            return boundary.nominal_level(overall, self.design) * boundary.share(n, self.design)
        return boundary.open_nominal_level(overall * RESERVE) * boundary.open_share(n)

    def is_early(self, n: int) -> bool:
        """Return whether the look at `n` seeds is a round of the design other than its last."""
        return n in self.design[:-1]


def p_above(differences: "ArrayLike", bound: float, looks: Looks) -> "ndarray":
    """Return the p-value of the hypothesis that the mean difference is at most `bound`.

    It is that of the most significant look so far, so a verdict stands as seeds are added, unless
    they collapse and cancel half of its lead. A look whose differences don't vary is no evidence.
    """
    import numpy as np
    from scipy.special import stdtr

    leads = np.asarray(differences, float) - bound
    leads /= np.abs(leads).max(axis=-1, keepdims=True).clip(min=1e-300)  # Squares may overflow.
    sizes = looks.within(leads.shape[-1])
    n = np.array(sizes, int)
    mean, spread = (each[..., n - 1] for each in collapses.running_mean_and_spread(leads))
    counts = spread > ROUNDING * abs(mean)
    counts &= ~np.array([looks.is_early(s) for s in sizes], bool) | (
        n * mean > EARLY_LEAD * spread
    )
    if len(sizes) > 1:
        fell_later = np.logical_or.accumulate(collapses.collapsed(leads)[..., ::-1], axis=-1)
        fell_later = np.concatenate(
            [fell_later[..., ::-1], np.zeros_like(leads[..., :1], bool)], -1
        )
        counts &= ~(fell_later[..., n] & (leads.mean(axis=-1, keepdims=True) < mean / 2))
    p = stdtr(n - 1, -mean * np.sqrt(n) / np.where(counts, spread, 1))

    def smallest(shares: dict[int, float]) -> "ndarray":
        scaled = p / np.array([shares.get(size, 1) for size in sizes])
        counted = counts & np.array([size in shares for size in sizes], bool)
        return np.asarray(scaled.min(axis=-1, initial=1, where=counted))

    first = smallest({size: boundary.share(size, looks.design) for size in looks.design})
    later = smallest({size: boundary.open_share(size) for size in looks.later})
    overall = boundary.overall_level(first, looks.design)
    return np.asarray(np.minimum(overall, boundary.open_overall_level(later) / RESERVE))


def p_below(differences: "ArrayLike", bound: float, looks: Looks) -> "ndarray":
    """Return the p-value of the hypothesis that the mean difference is at least `bound`."""
    import numpy as np

    return p_above(-np.asarray(differences, float), -bound, looks)


def t_test(differences: Sequence[float], looks: Looks | None = None) -> TTest | None:
    """Run the two-sided test of no difference. The last difference must complete a look.

    The interval is a repeated confidence interval: it holds whenever the sweep stops. Return None
    if the differences don't vary. Without a design, this is the ordinary t-test.
    """
    (mean, error), n = mean_and_error(differences), len(differences)
    if not error:
        return None
    from scipy.special import stdtrit

    looks = looks if looks and looks.design else Looks((n,))
    p = 2 * min(float(side(differences, 0, looks)) for side in (p_above, p_below))
    t = -float(stdtrit(n - 1, looks.level(n, ALPHA / 2)))
    margin = error * max(t, EARLY_LEAD / math.sqrt(n) if looks.is_early(n) else 0)
    return TTest(min(p, 1.0), mean - margin, mean + margin)


def power(effect: float, n: int, level: float) -> float:
    """Return the chance that a t-test of `n` seeds finds a standardised effect."""
    from scipy.special import nctdtr, stdtrit

    miss = float(nctdtr(n - 1, effect * math.sqrt(n), -stdtrit(n - 1, level)))
    return float(effect > 0) if math.isnan(miss) else 1 - miss  # SciPy gives up in the far tails.


def predictive_power(effect: float, n: int, last: int, level: float) -> float:
    """Return the chance that a t-test of `last` seeds finds an effect that `n` have estimated.

    Unlike `power`, it allows for the estimate's own error, with a flat prior.
    """
    from scipy.special import ndtr, ndtri, stdtr

    so_far, done = -ndtri(stdtr(n - 1, -effect * math.sqrt(n))), n / last
    return float(ndtr((so_far + ndtri(level) * math.sqrt(done)) / math.sqrt(1 - done)))
