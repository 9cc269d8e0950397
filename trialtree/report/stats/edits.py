"""The rules that judge a series of edits, so that few of its `better` verdicts are false.

An edit is screened with one run. A promising one is then tested on seeds that no try has used, so
its p-value is valid however the edit was chosen. The levels of those tests follow LOND (Javanmard
and Montanari 2018), which bounds the false discovery rate of the whole series.

All scores here are signed, so that higher is better.
"""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from trialtree.report.stats import sequential
from trialtree.report.stats.significance import ALPHA, mean_and_error
from trialtree.store.records import Verdict

OLD_RUNS = 3
"""The number of runs of the old code that a screening needs."""
LOOKS = sequential.Looks((3, 5, 8, 12))
"""The numbers of fresh seeds after which a confirmation is judged."""
HORIZON = 20
"""The number of confirmations that together get half of the series' error rate."""
MARGIN = 0.6
"""The gain that makes an edit promising, in standard deviations of a seed's difference."""
HOPELESS = 0.03
"""A confirmation stops once its chance of ending in `better` is below this."""


class Judgement(NamedTuple):
    """A verdict, or None if more seeds must run, with the gain and its 95% interval."""

    verdict: Verdict | None
    gain: float | None = None
    interval: tuple[float, float] | None = None
    reason: str = ""


DIVERGED = Judgement("worse", reason="A run of the new code gave no finite score.")


def level(confirmations: int, discoveries: int) -> float:
    """Return the level of the next confirmation, after so many others and `better` verdicts."""
    share = HORIZON / ((confirmations + HORIZON) * (confirmations + HORIZON + 1))
    return ALPHA * share * (discoveries + 1)


def screening_seed(old: Mapping[int, float]) -> int:
    """Return the seed of the old code's median run, so that no luck stands in an edit's way."""
    return sorted(old, key=old.__getitem__)[len(old) // 2]


def screen(new: float, old: Mapping[int, float], earlier: Sequence[Sequence[float]]) -> Judgement:
    """Judge one run at the `screening_seed`. `earlier` has each confirmation's differences."""
    from scipy.special import stdtrit

    if not math.isfinite(new):
        return DIVERGED
    gain, n = new - old[screening_seed(old)], len(old)
    width = -float(stdtrit(n - 1, ALPHA / 2)) * statistics.stdev(old.values())
    width *= math.sqrt(1 + 1 / n)
    interval = (gain - width, gain + width) if width else None
    spreads = [statistics.stdev(each) for each in earlier if len(each) > 1]
    if gain > MARGIN * statistics.median(spreads or [0]):
        return Judgement(None, gain, interval)
    if interval and interval[1] < 0:
        return Judgement("worse", gain, interval, "Its run fell well below the old code's runs.")
    return Judgement("no_gain", gain, interval, "Its run gained too little to be worth a test.")


def confirm(old: Sequence[float], new: Sequence[float], level: float) -> Judgement:
    """Judge the runs of both sides on fresh seeds, whose number must be one of `LOOKS`."""
    if not all(map(math.isfinite, new)):
        return DIVERGED
    differences = [after - before for before, after in zip(old, new, strict=True)]
    (gain, error), n, last = mean_and_error(differences), len(new), LOOKS.design[-1]
    test = sequential.t_test(differences, LOOKS)
    interval = test and (test.low, test.high)
    # Differences that don't vary get the sign test, at the last look.
    p = float(sequential.p_above(differences, 0, LOOKS)) if test else 0.5**n if n == last else 1
    if gain > 0 and p < level:
        return Judgement("better", gain, interval, f"It gained on fresh seeds (p = {p:.2g}).")
    if interval and interval[1] < 0:
        return Judgement("worse", gain, interval, "It lost on fresh seeds.")
    if n == last and gain > 0 and (not interval or interval[0] > 0):
        reason = f"It gained, but p = {p:.2g} is above the {level:.2g} that this series allows."
        return Judgement("undecided", gain, interval, reason)
    if n < last and gain > 0:
        effect = gain / error / math.sqrt(n) if error else math.inf
        if sequential.predictive_power(effect, n, last, level) >= HOPELESS:
            return Judgement(None, gain, interval)
    return Judgement("no_gain", gain, interval, "Fresh seeds did not bear out its first run.")
