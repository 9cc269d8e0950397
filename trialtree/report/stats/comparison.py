"""Compares two variants on trials that are paired by seed and by point of the grid."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean

from trialtree.report.numbers import count, precision
from trialtree.report.repeats import PREDICTIONS
from trialtree.report.results import Results, Run, grouped
from trialtree.report.stats import collapses, sequential, significance
from trialtree.report.stats.sequential import Looks
from trialtree.store.records import Look
from trialtree.sweep_file.seeds_spec import MIN_SEEDS

Pairs = Sequence[tuple[Run, Run]]
"""The paired trials of one seed."""

TOO_FEW = "too few seeds"
CHANGED_NOTHING = "changed nothing"
SAME_SEEDS = "seeds changed nothing"
UNSEEDED = "one unseeded draw"
NO_SPREAD = "no spread to test against"
RULE = f"A claim requires at least {MIN_SEEDS} seeds."


@dataclass(eq=False)
class Comparison:
    """The paired difference between two values of an axis, in one metric."""

    metric: str
    runs: list[Run]
    """The runs on both sides of the comparison, pair by pair."""
    pairs: int
    seeds: int
    mean: float | None
    """The mean difference. It is None if a pair lacks a value, because the rest may be biased."""
    test: significance.TTest | None
    obstacle: str
    """The reason why the comparison can't support a claim, or an empty string if it can."""
    places: int = 2
    """The number of decimal places to print."""
    differences: list[float] = field(default_factory=list)
    """The mean difference of each seed. These are the independent observations."""
    labels: list[str] = field(default_factory=list)
    """The seed of each difference."""
    looks: Looks = field(default_factory=Looks)
    """The numbers of seeds at which the differences are tested."""
    of_pairs: significance.TTest | None = None
    """The test that takes every pair as independent, although pairs share seeds."""
    stalled: str = ""
    """The trials of a later look that ended without a value, as in `1 failed`."""

    @cached_property
    def outliers(self) -> list[str]:
        """The seeds whose differences lie far above or below those of the others."""
        if not (values := self.differences):
            return []
        low, high = collapses.collapsed([values, [-value for value in values]])
        return list(itertools.compress(self.labels, low | high))

    @property
    def size(self) -> str:
        """The sample size in words, such as `6 pairs from 3 seeds`."""
        return f"{count(self.pairs, 'pair')} from {count(self.seeds, 'seed')}"


def compare(
    results: Results, runs: Sequence[Run], axis: str, other: str, metric: str
) -> Comparison:
    """Test the differences between each of `runs` and its partner with `other` on `axis`.

    Trials with the same seed may share data and training, so the pairs of each seed are averaged.
    A seed counts once if its trials on both sides only repeat those of another seed. A
    deterministic baseline can therefore still be compared with a method that varies.
    """
    by_seed = [
        [(run, results.partner(run, axis, other)) for run in own]
        for _, own in grouped(results.paired(runs, axis, other), ["seed"])
    ]
    by_seed.sort(key=lambda pairs: _first_seen(pairs).time)
    tested = _last_whole_look(by_seed, metric)
    rest = (run for pairs in by_seed[tested:] for pair in pairs for run in pair)
    stalled = describe_missing((run for run in rest if run.record.status != "stopped"), metric)
    by_seed = by_seed[:tested]
    listed = [pair for pairs in by_seed for pair in pairs]
    both = [run for pair in listed for run in pair]
    if missing := describe_missing(both, metric):
        return Comparison(metric, both, len(listed), len(by_seed), None, None, missing)
    distinct: dict[tuple[str, ...], Pairs] = {}
    for pairs in by_seed:
        distinct.setdefault(tuple(run.repeat(metric) for pair in pairs for run in pair), pairs)
    planned = Looks.of([_first_seen(pairs) for pairs in distinct.values()])
    counted = list(distinct.values())[: max(planned.within(len(distinct)), default=None)]
    repeats = [
        [(a.value(metric) or 0.0) - (b.value(metric) or 0.0) for a, b in pairs]
        for pairs in counted
    ]
    differences = [fmean(own) for own in repeats]
    test, obstacle = sequential.t_test(differences, planned), ""
    if all(same_outputs(*pair) for pair in listed):
        obstacle = CHANGED_NOTHING
    elif len(repeats) == 1 < len(by_seed):
        test, obstacle = None, SAME_SEEDS
    elif any(run.copy_of and "unseeded" in run.seedless.values() for run in both):
        # Such a trial is not deterministic: its spread is unknown, not zero.
        test, obstacle = None, UNSEEDED
    elif not planned.design:
        obstacle = TOO_FEW
    elif test is None:
        obstacle = NO_SPREAD
    mean, error = significance.mean_and_error(differences)
    places = precision([run.value(metric) or 0.0 for run in both], [error * len(repeats) ** 0.5])
    each = [difference for own in repeats for difference in own]
    of_pairs = sequential.t_test(each) if obstacle in ("", TOO_FEW) else None
    found = Comparison(metric, both, len(each), len(repeats), mean, test, obstacle, places)
    found.differences, found.labels = differences, [own[0][0].place["seed"] for own in counted]
    return replace(found, looks=planned, of_pairs=of_pairs, stalled=stalled)


def _first_seen(pairs: Pairs) -> Look:
    """Return the look that completed a seed's pairs, with the rounds of either side."""
    looks = [run.look or Look(math.inf, (), []) for pair in pairs for run in pair]
    rounds = {size for look in looks for size in look.rounds}
    return Look(max(look.time for look in looks), tuple(rounds), [])


def _last_whole_look(by_seed: Sequence[Pairs], metric: str) -> int:
    """Return the seeds of the last look that has all its values, or else those of the first."""
    whole = (
        all(run.value(metric) is not None for pair in pairs for run in pair) for pairs in by_seed
    )
    seeds = len(list(itertools.takewhile(bool, whole)))
    sizes = Looks.of([_first_seen(pairs) for pairs in by_seed]).within(len(by_seed))
    return max((n for n in sizes if n <= seeds), default=min(sizes, default=len(by_seed)))


def name_of_test(comparisons: Iterable[Comparison]) -> str:
    """Return the name of the tests of these comparisons, as a note gives it."""
    tested = [c for c in comparisons if c.looks.design]
    if all(len(c.looks.design) == 1 and not c.looks.later for c in tested):
        return "t-tests"
    sizes = sorted({n for c in tested for n in c.looks.within(c.seeds)})
    return f"group-sequential t-tests (looks so far at {', '.join(map(str, sizes))} seeds)"


def describe_missing(runs: Iterable[Run], metric: str) -> str:
    """Count the runs that lack a metric by reason, as in `1 failed, 2 not run`."""
    counts = Counter(run.missing_reason for run in runs if run.value(metric) is None)
    return ", ".join(f"{amount} {reason}" for reason, amount in counts.items())


def same_outputs(one: Run, other: Run) -> bool:
    """Return whether two trials both finished and have identical outputs.

    The outputs are the metrics and the prediction files that both trials have. If they have no
    prediction files in common, their other common artifacts are compared instead.
    """
    a, b = one.record, other.record
    if not a.status == b.status == "finished":
        return False
    files = list(a.artifacts.keys() & b.artifacts)
    files = [name for name in files if name.startswith(PREDICTIONS)] or files
    return (
        (bool(files) or any(value is not None for value in a.metrics.values()))
        and a.metrics == b.metrics
        and all(a.artifacts[n] == b.artifacts[n] for n in files)
    )
