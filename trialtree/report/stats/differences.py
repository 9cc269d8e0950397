"""The table of paired differences from the reference."""

from collections.abc import Sequence
from statistics import median_high

from trialtree.report.document import Cell, Table, cells
from trialtree.report.results import Metric, Results, grouped, run_ids
from trialtree.report.stats import estimates
from trialtree.report.stats.comparison import (
    RULE,
    TOO_FEW,
    Comparison,
    compare,
    correct,
    name_of_test,
)
from trialtree.report.stats.estimates import Estimate

HEADER = ["difference", "95% interval", "pairs", "p", "p (Holm)", "reading"]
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
    rows, shares_seeds = [], any(c.pairs > c.seeds for _, c in found)
    for name in measured:
        family = [(names, c) for names, c in found if names[0] == name]
        correct(c for _, c in family)
        places = median_high(c.places for _, c in family if c.mean is not None)
        for names, c in family:
            rows.append(cells(map(results.shown, names)) + _row(c, places, shares_seeds))
    header = ["metric", "at", results.shown(axis), *HEADER, *[OF_PAIRS] * shares_seeds]
    title_suffix = f" in {rows[0][0].text}" if len(measured) == 1 else ""
    redundant = []
    if len(measured) == 1:
        redundant.append(header.index("metric"))
    if not any(row[1].text for row in rows):
        redundant.append(header.index("at"))
    for column in reversed(redundant):
        del header[column]
        for row in rows:
            del row[column]
    others = [results.shown(a) for a in results.axes if a != axis and len(results.axes[a]) > 1]
    pairing = " and ".join(reversed(others)) or "seed"
    test = name_of_test(c for _, c in found)
    notes = [
        f"The p-values are from two-sided {test}, paired by {pairing}. {estimates.CORRECTION}"
    ]
    if shares_seeds:
        notes.append(
            "Pairs with the same seed may share part of their training, so each seed counts once. "
            f"The column '{OF_PAIRS}' takes them as independent, as many papers do. It can be "
            "far too small, and no reading or verdict uses it."
        )
    if any(c.obstacle == TOO_FEW for _, c in found):
        notes.append(f"Rows marked '{TOO_FEW}' cannot support a claim. {RULE}")
    title = f"Differences from {results.heading({axis: reference})}{title_suffix}"
    return Table("differences", title, header, rows, 3 - len(redundant), notes)


def _row(c: Comparison, places: int, shares_seeds: bool) -> list[Cell]:
    pairs = Cell(str(c.pairs), runs=run_ids(c.runs), values={"": c.pairs})
    estimate = Estimate("", [], c.runs, pairs, c.mean, c.test, c.obstacle)
    row = estimates.row_of(estimate, c.corrected, places)
    if shares_seeds:
        row.append(estimates.p_value(c.of_pairs.p if c.of_pairs else None, c.runs))
    return row
