"""Finds the rows of a table that the tests can't tell from its best one."""

from collections.abc import Mapping, Sequence

from trialtree.report.results import Results, Run
from trialtree.report.stats.comparison import compare
from trialtree.report.stats.significance import LEVEL, holm


def tied_with(
    results: Results, best: str, rivals: Mapping[str, Sequence[Run]], metric: str
) -> set[str]:
    """Return the values of the compared axis that are not significantly behind `best`.

    `rivals` has the runs of each other value. One that can't be tested is no tie.
    """
    axis = results.compared
    tests = {value: compare(results, runs, axis, best, metric) for value, runs in rivals.items()}
    tested = {value: c.test.p for value, c in tests.items() if c.test and not c.obstacle}
    return {value for value, p in holm(tested).items() if p >= LEVEL}
