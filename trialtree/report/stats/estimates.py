"""Lays out estimated differences as table rows, with their intervals and corrected p-values."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_high

from trialtree.report.document import Cell, Kind, Table, Value, cells
from trialtree.report.numbers import number, precision
from trialtree.report.results import Run, run_ids
from trialtree.report.stats.significance import LEVEL, TTest, holm

CORRECTION = (
    "Holm's correction is applied across the rows of each metric. The confidence intervals are "
    "not corrected."
)


@dataclass(eq=False)
class Estimate:
    """One row: a difference in one metric."""

    metric: str
    names: list[str]
    """The row's labels, after the metric."""
    runs: list[Run]
    basis: Cell
    """What the estimate rests on, such as its number of seeds."""
    mean: float | None = None
    test: TTest | None = None
    obstacle: str = ""
    """Why the row gets no reading, or an empty string if it gets one."""
    places: int | None = None
    """The decimal places, if the mean and its interval are not to decide them."""


def table(kind: Kind, title: str, header: Sequence[str], estimates: Sequence[Estimate]) -> Table:
    """Return a table of the estimates. `header` names their labels, their mean and their basis.

    A single metric is named in the title, and a label that no row has is left out.
    """
    *labels, mean, basis = header
    metrics = list(dict.fromkeys(estimate.metric for estimate in estimates))
    rows = []
    for metric in metrics:
        family = [e for e in estimates if e.metric == metric]
        corrected = holm({e: e.test.p for e in family if e.test and not e.obstacle})
        places = median_high([_places(e) for e in family if e.mean is not None] or [2])
        rows += [cells([metric, *e.names]) + _row(e, corrected.get(e), places) for e in family]
    columns = ["metric", *labels, mean, "95% interval", basis, "p", "p (Holm)", "reading"]
    dropped = [i for i in range(1, 1 + len(labels)) if not any(row[i].text for row in rows)]
    if len(metrics) == 1:
        title, dropped = f"{title} in {metrics[0]}", [0, *dropped]
    kept = [i for i in range(len(columns)) if i not in dropped]
    rows = [[row[i] for i in kept] for row in rows]
    return Table(kind, title, [columns[i] for i in kept], rows, 1 + len(labels) - len(dropped))


def _row(e: Estimate, corrected: float | None, places: int) -> list[Cell]:
    """Return the cells that follow a row's labels, from its mean to its reading."""

    def cell(text: str, values: dict[str, Value]) -> Cell:
        return Cell(text, runs=run_ids(e.runs), values=values)

    p, low, high = e.test or (None, None, None)
    bounds = f"[{number(e.test.low, places)}, {number(e.test.high, places)}]" if e.test else "-"
    reading = "not significant"
    if corrected is not None and corrected < LEVEL:
        reading = "higher" if (e.mean or 0.0) > 0 else "lower"
    return [
        cell("-" if e.mean is None else number(e.mean, places, "+"), {"": e.mean}),
        cell(bounds, {"low": low, "high": high}),
        e.basis,
        p_value(p, e.runs),
        p_value(corrected, e.runs),
        cell(e.obstacle or reading, {}),
    ]


def p_value(p: float | None, runs: Sequence[Run]) -> Cell:
    """Return the cell of a p-value, or a dash if there was no test."""
    return Cell("-" if p is None else f"{p:.2g}", runs=run_ids(runs), values={"": p})


def _places(estimate: Estimate) -> int:
    if estimate.places is not None:
        return estimate.places
    margins = [(estimate.test.high - estimate.test.low) / 2] if estimate.test else []
    return precision([max([abs(estimate.mean or 0.0), *margins])], margins)
