"""The main effects and two-way interactions of a factorial grid.

Trials with the same seed share training, so they are not independent. Each effect is therefore
computed once for each seed, and tested over the seeds. It is a single contrast, so its t-test is
exact however the trials of one seed are correlated, which the F-test of an ANOVA is not.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from trialtree.report.document import Cell, Table
from trialtree.report.results import Metric, Results, Run, grouped
from trialtree.report.stats import estimates
from trialtree.report.stats.comparison import NO_SPREAD, TOO_FEW, describe_missing
from trialtree.report.stats.estimates import Estimate
from trialtree.report.stats.sequential import t_test
from trialtree.sweep_file.seeds_spec import MIN_SEEDS

_ROUNDING = 1e-12
"""A contrast below this fraction of the largest value is rounding error."""

Term = Mapping[str, tuple[str, str]]
"""One axis for a main effect, or two for an interaction, each with a value and its baseline."""


def factors(results: Results) -> list[str]:
    """Return the axes that vary, apart from the seed and those that the table averages over."""
    axes = [axis for axis in ("variant", *results.grid) if axis not in results.table.average]
    return [axis for axis in axes if len(results.axes[axis]) > 1]


def is_factorial(results: Results) -> bool:
    """Return whether at least two of the factors are axes of the grid."""
    return len(set(factors(results)) - {"variant"}) > 1


def effects(results: Results, metrics: Sequence[Metric]) -> Table | None:
    """Return the table of main effects and interactions, or None if none can be computed."""
    keys = [metric.key for metric in metrics if metric.key in results.returned]
    found = [_estimate(results, term, key) for key in keys for term in _terms(results)]
    if all(estimate.mean is None for estimate in found):
        return None
    header = ["term", "contrast", "effect", "seeds"]
    table = estimates.table("effects", "Main effects and interactions", header, found)
    table.notes = [
        "A main effect is the difference between two values of an axis, averaged over the other "
        "axes. An interaction is how much the first difference grows when the second axis changes "
        "as stated.",
        "Each effect is computed for each seed, and gets a two-sided t-test over the seeds. "
        + estimates.CORRECTION,
    ]
    return table


def _terms(results: Results) -> Iterator[Term]:
    """Yield the main effects, then the interactions. A baseline is the first value of its axis."""
    contrasts = {}
    for axis in factors(results):
        baseline = results.reference if axis == results.compared else results.axes[axis][0]
        contrasts[axis] = [(value, baseline) for value in results.axes[axis] if value != baseline]
    for order in (1, 2):
        for axes in itertools.combinations(contrasts, order):
            for chosen in itertools.product(*(contrasts[axis] for axis in axes)):
                yield dict(zip(axes, chosen, strict=True))


def _estimate(results: Results, term: Term, metric: str) -> Estimate:
    involved = [run for run in results.runs if all(run.place[a] in term[a] for a in term)]
    others = (len(v) for axis, v in results.axes.items() if axis not in (*term, "seed"))
    whole = 2 ** len(term) * math.prod(others)
    # In a table of several sweeps, some seeds belong only to some of the variants.
    seeds = [own for _, own in grouped(involved, ["seed"]) if len(own) == whole]
    runs = [run for own in seeds for run in own]
    distinct = list({tuple(run.repeat(metric) for run in own): own for own in seeds}.values())
    contrast = "; ".join(" vs ".join(map(results.shown, pair)) for pair in term.values())
    names = [" by ".join(map(results.shown, term)), contrast]
    basis = Cell(str(len(distinct)), values={"": len(distinct)})
    estimate = Estimate(results.shown(metric), names, runs, basis)
    if obstacle := describe_missing(runs, metric) if runs else "no common seed":
        estimate.obstacle = obstacle
        return estimate
    contrasts = [_contrast(own, term, metric) for own in distinct]
    estimate.mean, estimate.test = fmean(contrasts), t_test(contrasts)
    if len(contrasts) < MIN_SEEDS:
        estimate.obstacle = TOO_FEW
    elif estimate.test is None:
        estimate.obstacle = NO_SPREAD
    return estimate


def _contrast(runs: Sequence[Run], term: Term, metric: str) -> float:
    """Return one seed's difference, or difference of differences, averaged over the other axes."""
    signed = [
        (run.value(metric) or 0.0)
        * math.prod(1 if run.place[a] == term[a][0] else -1 for a in term)
        for run in runs
    ]
    contrast: float = fmean(signed) * 2 ** len(term)
    return contrast if abs(contrast) > _ROUNDING * max(map(abs, signed)) else 0.0
