"""The table of paired differences from the reference."""

from collections.abc import Sequence

from trialtree.report.document import Cell, Table
from trialtree.report.results import Metric, Results, grouped, run_ids
from trialtree.report.stats import estimates
from trialtree.report.stats.comparison import (
    RULE,
    TOO_FEW,
    Comparison,
    compare,
    name_of_test,
)
from trialtree.report.stats.estimates import Estimate

OF_PAIRS = "p (all pairs)"


def from_reference(
    results: Results, metrics: Sequence[Metric]
) -> list[tuple[list[str], Comparison]]:
    """Return each comparison with the reference, with the names of its metric, scope and value."""
    axis, reference = results.compared, results.reference
    scopes, found = list(results.scopes()), []
    for metric in metrics:
        part = {name: value for name, value in metric.place.items() if name != "metric"}
        for scope, runs in scopes:
            for place, own_runs in grouped(runs, [axis]):
                if place[axis] != reference:
                    where = ", ".join(filter(None, [scope, results.heading(part)]))
                    names = [metric.place["metric"], where, place[axis]]
                    found.append((names, compare(results, own_runs, axis, reference, metric.key)))
    return found


def differences(results: Results, metrics: Sequence[Metric]) -> Table | None:
    """Return the table of differences from the reference, or None if there are none to show.

    The comparisons of each metric form one family for Holm's correction.
    """
    axis, reference = results.compared, results.reference
    found = from_reference(results, metrics)
    measured = dict.fromkeys(names[0] for names, c in found if c.mean is not None)
    if not measured:
        return None
    shown = [(names, c) for name in measured for names, c in found if names[0] == name]
    title = f"Differences from {results.heading({axis: reference})}"
    header = ["at", results.shown(axis), "difference", "pairs"]
    rows = [_estimate(results, names, c) for names, c in shown]
    table = estimates.table("differences", title, header, rows)
    others = [results.shown(a) for a in results.axes if a != axis and len(results.axes[a]) > 1]
    pairing = " and ".join(reversed(others)) or "seed"
    test = name_of_test(c for _, c in found)
    table.notes = [
        f"The p-values are from two-sided {test}, paired by {pairing}. {estimates.CORRECTION}"
    ]
    if any(c.pairs > c.seeds for _, c in found):
        table.header.append(OF_PAIRS)
        for row, (_, c) in zip(table.rows, shown, strict=True):
            row.append(estimates.p_value(c.of_pairs.p if c.of_pairs else None, c.runs))
        table.notes.append(
            "Pairs with the same seed may share part of their training, so each seed counts once. "
            f"The column '{OF_PAIRS}' takes them as independent, as many papers do. It can be "
            "far too small, and no reading or verdict uses it."
        )
    if any(c.obstacle == TOO_FEW for _, c in found):
        table.notes.append(f"Rows marked '{TOO_FEW}' cannot support a claim. {RULE}")
    return table


def _estimate(results: Results, names: list[str], c: Comparison) -> Estimate:
    metric, *labels = map(results.shown, names)
    pairs = Cell(str(c.pairs), runs=run_ids(c.runs), values={"": c.pairs})
    return Estimate(metric, labels, c.runs, pairs, c.mean, c.test, c.obstacle, c.places)
