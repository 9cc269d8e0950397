"""The levels at which repeated t-tests have a given error rate together.

Each look's level is a share of one nominal level. In a design, the share grows with the square of
the seeds, so the early looks cost little power, and a single look is the ordinary t-test. The open
boundary needs no design, because it holds even if every number of seeds is a look.
"""

import math
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from numpy import ndarray
    from numpy.typing import ArrayLike

Sizes = tuple[int, ...]
"""Rising numbers of seeds."""
DRAWS = 4000
"""The number of simulated sweeps for each look, which gives a level to within about 1%."""
PEAK = 12
"""The number of seeds at which the open boundary is easiest to cross."""


def share(n: int, looks: Sizes) -> float:
    """Return the level of a design's look at `n` seeds, as a share of its last look's."""
    return (n / looks[-1]) ** 2


def overall_level(nominal: "ArrayLike", looks: Sizes) -> "ndarray":
    """Return the probability that at least one look of a design reaches its level by chance."""
    import numpy as np

    levels = np.asarray(nominal)
    if len(looks) < 2:
        return levels
    # The ratio of the two levels changes slowly, so it is interpolated between powers of 2.
    halvings = -np.log2(levels.clip(min=2.0**-60))
    known = np.union1d(np.floor(halvings), np.ceil(halvings))
    ratio = np.interp(halvings, known, [_inflation(int(each), looks) for each in known])
    return np.asarray(np.minimum(levels * ratio, 1.0))


@cache
def nominal_level(overall: float, looks: Sizes) -> float:
    """Return the nominal level that gives a design its overall level."""
    nominal = overall
    for _ in range(8):
        nominal *= overall / float(overall_level(nominal, looks))
    return nominal


def open_share(n: int) -> float:
    """Return the level of the open boundary at `n` seeds, as a share of its nominal level."""
    return min(n / PEAK, PEAK / n)


def open_overall_level(nominal: "ArrayLike") -> "ndarray":
    """Return a bound on the probability that 3 to 200 seeds ever cross the open boundary.

    The formula is fitted to simulations, which the tests repeat.
    """
    import numpy as np

    levels = np.asarray(nominal).clip(min=1e-300)
    return np.asarray(levels * (1 - np.log(levels)))


@cache
def open_nominal_level(overall: float) -> float:
    """Return the nominal level that gives the open boundary its overall level."""
    nominal = overall
    for _ in range(8):
        nominal *= overall / float(open_overall_level(nominal))
    return nominal


@cache
def _inflation(halvings: int, looks: Sizes) -> float:
    """Return the ratio of the overall level to the nominal level `2 ** -halvings`.

    The t-statistics of small samples are not jointly normal, so the usual tables don't apply.
    The probability of a union is the sum, over its events, of each one's probability times the
    mean of 1 / (the number of events that occur) given that event. Simulating those means is
    equally precise at any level.
    """
    import numpy as np
    from scipy.special import stdtrit

    if not halvings:
        return 1.0
    nominal, sizes, total = 2.0**-halvings, np.array(looks), 0.0

    def cosine(n: "int | np.ndarray", level: "float | np.ndarray") -> np.ndarray:
        """Return the cosine between a sample and (1, ..., 1) at which its p-value is `level`."""
        t = -stdtrit(n - 1, level)
        return t / np.sqrt(t**2 + n - 1)

    noise = np.random.RandomState(0).standard_normal((DRAWS, looks[-1]))
    shares, tail = np.array([share(n, looks) for n in looks]), (np.arange(DRAWS) + 0.5) / DRAWS
    for index, n in enumerate(looks):
        # A normal sample's length, angle and residual direction are independent, so turning it
        # to an angle from the tail conditions it on this look's event.
        sample, wanted = noise.copy(), cosine(n, nominal * shares[index] * tail)[:, None]
        length = np.linalg.norm(sample[:, :n], axis=1, keepdims=True)
        residual = sample[:, :n] - sample[:, :n].mean(axis=1, keepdims=True)
        residual /= np.linalg.norm(residual, axis=1, keepdims=True)
        sample[:, :n] = length * (wanted / math.sqrt(n) + np.sqrt(1 - wanted**2) * residual)
        sums, squares = (np.cumsum(x, axis=1)[:, sizes - 1] for x in (sample, sample**2))
        reached = sums / np.sqrt(sizes * squares) >= cosine(sizes, nominal * shares)
        reached[:, index] = True
        total += float(shares[index] * np.mean(1 / reached.sum(axis=1)))
    return total
