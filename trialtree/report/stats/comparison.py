"""One variant against another, on trials that are paired by seed and by point of the grid."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from trialtree.report.numbers import count, decimals
from trialtree.report.results import PREDICTIONS, Results, Run
from trialtree.report.stats import significance

FEWEST_SEEDS, FEWEST_PAIRS = 2, 3
TOO_FEW = "too few seeds"
NOTHING = "changed nothing"
RULE = f"A claim needs at least {FEWEST_PAIRS} pairs, from at least {FEWEST_SEEDS} seeds."


@dataclass(eq=False)
class Comparison:
    runs: list[Run]
    """Of both sides."""
    pairs: int
    seeds: int
    mean: float | None
    """None if any pair lacks a value: the pairs that remain may not be typical."""
    test: significance.TTest | None
    obstacle: str
    """Why it can support no claim, if so."""
    places: int = 2
    """The decimals that the values are printed with."""
    corrected: float | None = None
    """The p-value, once `correct` has seen the family."""

    @property
    def significant(self) -> bool:
        return (
            not self.obstacle
            and self.corrected is not None
            and self.corrected < significance.ALPHA
        )

    @property
    def size(self) -> str:
        return f"{count(self.pairs, 'pair')} from {count(self.seeds, 'seed')}"


def compare(
    results: Results, runs: Sequence[Run], axis: str, other: str, metric: str
) -> Comparison:
    """Each of `runs`, less its partner that has `other` on this axis."""
    pairs = [(run, results.partner(run, axis, other)) for run in runs]
    both = [run for pair in pairs for run in pair]
    seeds = len({run.place["seed"] for run in runs})
    if lacking := faults(both, metric):
        return Comparison(both, len(pairs), seeds, None, None, lacking)
    differences = [(a.value(metric) or 0.0) - (b.value(metric) or 0.0) for a, b in pairs]
    test, obstacle = significance.t_test(differences), ""
    if all(same_outputs(*pair) for pair in pairs):
        obstacle = NOTHING
    elif seeds < FEWEST_SEEDS or len(pairs) < FEWEST_PAIRS:
        obstacle = TOO_FEW
    elif test is None:
        obstacle = "no spread to test against"
    places = decimals(run.value(metric) or 0.0 for run in both)
    return Comparison(both, len(pairs), seeds, fmean(differences), test, obstacle, places)


def correct(family: Iterable[Comparison]) -> None:
    """Those that can support no claim take no part, or they would only weaken the others."""
    tested = {c: c.test.p for c in family if c.test and not c.obstacle}
    for comparison, p in significance.holm(tested).items():
        comparison.corrected = p


def faults(runs: Iterable[Run], metric: str) -> str:
    """Such as `1 failed, 2 not run`."""
    counts = Counter(run.fault for run in runs if run.value(metric) is None)
    return ", ".join(f"{amount} {fault}" for fault, amount in counts.items())


def same_outputs(one: Run, other: Run) -> bool:
    """The metrics, and the artifacts that both have. Of those only the predictions, if any."""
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
