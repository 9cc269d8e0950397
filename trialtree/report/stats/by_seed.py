"""The table of each seed's difference, which shows what a mean may hide."""

from collections.abc import Sequence

from trialtree.report.document import Cell, Table, cells
from trialtree.report.numbers import number
from trialtree.report.results import Metric, Results, run_ids
from trialtree.report.stats.claims import judge
from trialtree.report.stats.comparison import Comparison
from trialtree.report.stats.differences import from_reference

FAR = "far from the others"


def by_seed(results: Results, metrics: Sequence[Metric]) -> Table | None:
    """Return the differences from the reference in `metrics`, and those that claims test.

    Return None if no comparison has several seeds.
    """
    found = [(names[1], c) for names, c in from_reference(results, metrics)]
    for text, judgement in judge(results).items():
        scope = (claim.at if (claim := results.spec.claims.get(text)) else "") or ""
        found += [(scope, finding.comparison) for finding in judgement.findings.values()]
    distinct: dict[object, tuple[str, Comparison]] = {}
    for scope, c in found:
        if len(c.differences) > 1:
            places = frozenset(tuple(run.place.values()) for run in c.runs)
            distinct.setdefault((c.metric, places), (scope, c))
    if not distinct:
        return None
    used = {seed for _, c in distinct.values() for seed in c.labels}
    seeds = [seed for seed in results.axes["seed"] if seed in used]
    has_scopes = any(scope for scope, _ in distinct.values())
    rows = []
    for scope, c in distinct.values():
        name, values = _row(results, c)
        labels = [results.shown(c.metric), *[results.shown(scope) or "all"] * has_scopes, name]
        rows.append(cells(labels) + [values.get(s) or Cell("-", values={"": None}) for s in seeds])
    header = ["metric", *["at"] * has_scopes, "difference", *(f"seed {seed}" for seed in seeds)]
    return Table("seeds", "Differences by seed", header, rows, 2 + has_scopes)


def _row(results: Results, c: Comparison) -> tuple[str, dict[str, Cell]]:
    """Return a comparison's name and its cell for each seed. The reference is subtracted."""
    one, other = (run.place for run in c.runs[:2])
    axis, sign = next(axis for axis in one if one[axis] != other[axis]), 1
    if (axis, one[axis]) == (results.compared, results.reference):
        one, other, sign = other, one, -1
    named = results if {one[axis], other[axis]} <= {*results.axes[axis]} else results.whole
    name = " minus ".join(named.heading({axis: side[axis]}) for side in (one, other))
    values = {}
    for seed, difference in zip(c.labels, c.differences, strict=True):
        runs = run_ids(run for run in c.runs if run.place["seed"] == seed)
        text, aside = number(sign * difference, c.places, "+"), FAR if seed in c.outliers else ""
        values[seed] = Cell(text, aside, runs=runs, values={"": sign * difference})
    return name, values
