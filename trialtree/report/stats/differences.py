"""The table of paired differences from the reference."""

from collections.abc import Iterator, Sequence

from trialtree.report.document import Cell, Table, cells
from trialtree.report.numbers import number
from trialtree.report.results import Metric, Results, Run, grouped, run_ids
from trialtree.report.stats.comparison import RULE, TOO_FEW, Comparison, compare, correct

HEADER = ["difference", "95% interval", "pairs", "p", "p (Holm)", "reading"]


def differences(results: Results, metrics: Sequence[Metric]) -> Table | None:
    """The comparisons of one metric are a family for Holm's correction."""
    axis, reference = results.compared, results.reference
    scopes, found = list(_scopes(results)), []
    for metric in metrics:
        part = {name: value for name, value in metric.place.items() if name != "metric"}
        for scope, runs in scopes:
            for place, own in grouped(runs, [axis]):
                if place[axis] != reference:
                    where = ", ".join(filter(None, [scope, results.heading(part)]))
                    names = [metric.place["metric"], where, place[axis]]
                    found.append((names, compare(results, own, axis, reference, metric.key)))
    measured = dict.fromkeys(names[0] for names, c in found if c.mean is not None)
    if not measured:
        return None
    rows = []
    for name in measured:
        family = [(names, c) for names, c in found if names[0] == name]
        correct(c for _, c in family)
        places = min(c.places for _, c in family if c.mean is not None)
        rows += [cells(map(results.shown, names)) + _row(c, places) for names, c in family]
    header = ["metric", "at", results.shown(axis), *HEADER]
    about = f" in {rows[0][0].text}" if len(measured) == 1 else ""
    idle = [0] * (len(measured) == 1) + [1] * (not any(row[1].text for row in rows))
    for column in reversed(idle):
        del header[column]
        for row in rows:
            del row[column]
    others = [results.shown(a) for a in results.axes if a != axis and len(results.axes[a]) > 1]
    notes = [
        f"Two-sided t-tests, paired by {' and '.join(reversed(others)) or 'seed'}. Holm's "
        "correction covers each metric's rows; the intervals are not corrected."
    ]
    if any(c.pairs > c.seeds for _, c in found):
        notes.append("Pairs count as independent, although those of one seed may share training.")
    if any(c.obstacle == TOO_FEW for _, c in found):
        notes.append(f"Rows marked '{TOO_FEW}' can support no claim. {RULE}")
    title = f"Differences from {results.heading({axis: reference})}{about}"
    return Table("differences", title, header, rows, 3 - len(idle), notes)


def _scopes(results: Results) -> Iterator[tuple[str, list[Run]]]:
    """The groups. Without any, each point of the grid and then all of them together."""
    groups = {name: runs for name in results.table.groups if (runs := results.at(name))}
    if groups and results.compared == "variant":
        yield from ((results.shown(name), runs) for name, runs in groups.items())
        return
    apart = [a for a in ("variant", *results.grid) if a not in results.table.average]
    varied = [a for a in apart if a != results.compared and len(results.axes[a]) > 1]
    yield from ((results.heading(at), runs) for at, runs in grouped(results.runs, varied))
    if varied:
        yield "all", results.runs


def _row(c: Comparison, places: int) -> list[Cell]:
    def cell(text: str, **values: float | None) -> Cell:
        return Cell(
            text, runs=run_ids(c.runs), values={k.strip("_"): v for k, v in values.items()}
        )

    row = [cell("-", _=None), cell("-", low=None, high=None), cell(str(c.pairs), _=c.pairs)]
    if c.mean is not None:
        row[0] = cell(number(c.mean, places, "+"), _=c.mean)
    if c.test:
        low, high = c.test.low, c.test.high
        row[1] = cell(f"[{number(low, places)}, {number(high, places)}]", low=low, high=high)
    row += [
        cell("-" if p is None else f"{p:.2g}", _=p) for p in (c.test and c.test.p, c.corrected)
    ]
    direction = "higher" if (c.mean or 0) > 0 else "lower"
    return [*row, cell(c.obstacle or (direction if c.significant else "not significant"))]
