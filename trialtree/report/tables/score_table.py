"""Builds a results table: the mean and standard deviation over seeds, in a chosen layout."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from trialtree.report.document import Cell, Table, cells
from trialtree.report.numbers import number, precision
from trialtree.report.results import Metric, Results, Run, Summary, grouped, run_ids, summarise
from trialtree.report.stats.comparison import (
    CHANGED_NOTHING,
    SAME_SEEDS,
    describe_missing,
    same_outputs,
)
from trialtree.report.stats.ties import tied_with
from trialtree.sweep_file.report_spec import PLACEHOLDER, Layout

Key = tuple[str, ...]
MARK = "†"
"""The mark on a cell whose outputs are identical to those of the reference."""
COPIES_MARK = "‡"
"""The mark on a cell in which some seeds changed nothing."""
BEST, TIED = "best", "tied with the best"


@dataclass
class _Entry:
    """The data behind one cell."""

    place: dict[str, str]
    runs: list[Run]
    metric: str
    summary: Summary | None
    missing: str
    """A count of the trials that lack the metric, such as `1 failed`. It is empty if none do."""
    rank: str = ""
    """`BEST` or `TIED` if the cell is bold."""
    has_rivals: bool = False


class Pivot:
    """A sweep's results arranged in the rows and columns of a layout.

    Seeds are averaged by default. Any other axis is averaged only if the layout asks for it.
    """

    def __init__(self, results: Results, layout: Layout, *, main: bool) -> None:
        self.results, self.layout, self.main = results, layout, main
        self.metrics = [m for m in results.metrics(layout) if main or m.key in results.returned]
        if main and not self.metrics:
            names = layout.metrics[:1] or ("result",)
            self.metrics = [Metric(name, {"metric": name}) for name in names]
        self.grid = [axis for axis in results.grid if axis not in layout.average]
        named = (*layout.rows, *layout.columns)
        self.values = {axis: list(results.axes[axis]) for axis in (*self.grid, "variant")}
        """The values of each axis, in the table's order."""
        for part in (*layout.parts, "metric"):
            self.values[part] = list(dict.fromkeys(m.place.get(part, "") for m in self.metrics))
        if "seed" in named:
            self.values["seed"] = results.axes["seed"]
        self.remarks: list[str] = []
        self._entries = list(self._gather())
        self.rows, self.columns = self._choose_axes()
        self.row_keys = self.ordered(self.rows, [entry.place for entry in self._entries])
        self.column_keys = self.ordered(self.columns, [e.place for e in self._entries])
        sizes = {entry.summary.n for entry in self._entries if entry.summary}
        self._shared_n = sizes.pop() if len(sizes) == 1 else None
        """The number of seeds, if all cells have the same. The legend then states it for them."""

    def table(self, title: str) -> Table:
        """Build the table and its legend. Axes in neither rows nor columns extend the title."""
        results, found = self.results, dict(self._cells())
        rows = [
            cells(self.labels(self.rows, row))
            + [found.get((row, column)) or _blank() for column in self.column_keys]
            for row in self.row_keys
        ]
        header = [results.shown(axis) for axis in self.rows]
        for key in self.column_keys:
            place = dict(zip(self.columns, key, strict=True))
            header.append(results.heading(place) + self._arrow(place.get("metric")))
        hidden = [a for a in self.values if a not in (*self.rows, *self.columns)]
        if subtitle := results.heading({a: self.values[a][0] for a in hidden if a != "variant"}):
            title += f": {subtitle}"
            if "metric" in hidden:
                title += self._arrow(self.values["metric"][0])
        notes = [self._legend([cell for row in rows for cell in row]), *self.remarks]
        notes += self._definitions()
        notes += results.undirected(e.metric for e in self._entries if e.has_rivals)
        across = ", ".join(results.shown(a) for a in self.columns if a in self.grid)
        return Table("results", title, header, rows, len(self.rows), notes, across=across)

    def labels(self, axes: Sequence[str], key: Key) -> list[str]:
        """Return the printed labels of the row or column that has `key` on these axes."""
        return [
            self.results.shown(value) + self._arrow(value if axis == "metric" else None)
            for axis, value in zip(axes, key, strict=True)
        ]

    def ordered(self, axes: Sequence[str], places: Sequence[Mapping[str, str]]) -> list[Key]:
        """Return the distinct keys of `places` on these axes, in the table's order.

        A group that has no value on an axis comes last.
        """
        ranks = [{value: rank for rank, value in enumerate(self.values[a])} for a in axes]
        return sorted(
            dict.fromkeys(key_of(axes, place) for place in places),
            key=lambda key: [r.get(v, math.inf) for r, v in zip(ranks, key, strict=True)],
        )

    def _gather(self) -> Iterator[_Entry]:
        results = self.results
        other_axes = [axis for axis in ("variant", "seed") if axis in self.values]
        scopes = grouped(results.runs, [*self.grid, *other_axes])
        if self.main and self.grid:
            for name in results.table.groups:
                for place, runs in grouped(self._add_group(name), other_axes):
                    scopes.append((place | {self.grid[-1]: name}, runs))
        for place, runs in scopes:
            for metric in self.metrics:
                summary, missing = summarise(runs, metric.key), describe_missing(runs, metric.key)
                yield _Entry(place | metric.place, runs, metric.key, summary, missing)

    def _add_group(self, name: str) -> list[Run]:
        """Add a group to the last grid axis, with a note that defines it, and return its runs.

        If the grid has a single axis, the group follows its last point. Otherwise it comes last.
        """
        results, values = self.results, self.values[self.grid[-1]]
        runs, declared = results.at(name), len(set(results.table.groups[name]))
        points = [results.heading(place) for place, _ in grouped(runs, results.grid)]
        if not runs:
            self.remarks.append(f"No point of the group {name} has run.")
            return []
        share = f" ({len(points)} of its {declared} points)" if len(points) < declared else ""
        self.remarks.append(f"{results.shown(name)} is the mean over {'; '.join(points)}{share}.")
        last = max(values.index(run.place[self.grid[-1]]) for run in runs)
        values.insert(last + 1 if len(self.grid) == 1 else len(values), name)
        return runs

    def _choose_axes(self) -> tuple[list[str], list[str]]:
        """Return the row axes and column axes, placing those that the layout doesn't name."""
        rows, columns = list(self.layout.rows), list(self.layout.columns)
        free = [axis for axis in self.values if axis not in (*rows, *columns)]
        if self.grid and len(self.results.declared["variant"]) == 1:
            free = [axis for axis in free if axis != "variant"]
        single_metric = len(self.values["metric"]) == 1
        rest = [axis for axis in free if not (single_metric and axis == "metric")]
        if rows and not columns:
            columns = rest
        elif columns:
            rows = rest + rows
        elif single_metric and self.grid and "variant" in rest:
            rows, columns = [a for a in rest if a not in self.grid], self.grid
        else:
            rows, columns = [axis for axis in rest if axis != "metric"], ["metric"]
        if "metric" not in (*rows, *columns):
            return (rows, columns or ["metric"]) if rows else (["metric"], columns)
        return rows, columns

    def _cells(self) -> Iterator[tuple[tuple[Key, Key], Cell]]:
        """Yield each cell with its row and column key."""
        rivals: dict[Key, list[_Entry]] = {}
        others = [axis for axis in self.values if axis != self.results.compared]
        for entry in filter(self._competes, self._entries):
            rivals.setdefault(key_of(others, entry.place), []).append(entry)
        for group in rivals.values():
            self._rank(group)
        places = {metric: self._places(metric, others) for metric in self.values["metric"]}
        for entry in self._entries:
            cell = self._cell(entry, places[entry.place["metric"]])
            yield (key_of(self.rows, entry.place), key_of(self.columns, entry.place)), cell

    def _rank(self, rivals: Sequence[_Entry]) -> None:
        """Mark the best entry and those tied with it, unless all their means are equal."""
        axis, best = self.results.compared, max(rivals, key=self._merit)
        behind = [e for e in rivals if not math.isclose(self._merit(e), self._merit(best))]
        runs = {entry.place[axis]: entry.runs for entry in behind}
        tied = tied_with(self.results, best.place[axis], runs, best.metric)
        for entry in rivals:
            value, entry.has_rivals = entry.place[axis], len(rivals) > 1
            if behind:
                entry.rank = BEST if value not in runs else TIED if value in tied else ""

    def _places(self, metric: str, others: Sequence[str]) -> int:
        """Return a metric's decimal places. Cells that agree on the `others` axes are rivals."""
        rivals: dict[Key, list[float]] = {}
        spreads = []
        for entry in self._entries:
            if entry.summary and entry.place["metric"] == metric:
                rivals.setdefault(key_of(others, entry.place), []).append(entry.summary.mean)
                spreads.append(entry.summary.sd or 0.0)
        means = [mean for group in rivals.values() for mean in group]
        return precision(means, spreads, rivals.values())

    def _competes(self, entry: _Entry) -> bool:
        """Return whether an entry can be the best: it is not a group, and lacks no trial."""
        axis = self.results.compared
        return entry.place.get(axis) in self.results.axes[axis] and not entry.missing

    def _merit(self, entry: _Entry) -> float:
        """Return the entry's mean, signed so that higher is better."""
        return self.results.sign(entry.metric) * (entry.summary.mean if entry.summary else 0.0)

    def _cell(self, entry: _Entry, places: int) -> Cell:
        runs, summary = entry.runs, entry.summary
        if summary is None:
            reasons = {run.missing_reason for run in runs}
            returned = any(entry.metric in run.record.metrics for run in runs)
            if reasons == {"missing"} and not returned and not self.main:
                return _blank()
            same_reason = len(reasons) == 1 and all(
                run.value(entry.metric) is None for run in runs
            )
            text = reasons.pop() if same_reason else entry.missing
            return Cell(
                text, runs=run_ids(runs), values={"": None, "sd": None, "n": 0, "note": text}
            )
        unchanged = self._changed_nothing(runs)
        cell = Cell(number(summary.mean, places), bold=bool(entry.rank), runs=run_ids(runs))
        if summary.sd is not None:
            cell.text += f" ± {number(summary.sd, places)}"
        asides = [] if self._shared_n else [f"n={summary.n}"]
        notes = [entry.rank] if entry.rank else []
        if entry.missing:
            asides.append(entry.missing)
            notes.append(entry.missing)
        if summary.copies:
            asides.append(COPIES_MARK)
            notes.append(SAME_SEEDS)
        if unchanged:
            asides.append(MARK)
            notes.append(CHANGED_NOTHING)
        cell.aside, note = ", ".join(asides), ", ".join(notes)
        cell.values = {"": summary.mean, "sd": summary.sd, "n": summary.n, "note": note or None}
        if template := self.layout.brackets:
            key = PLACEHOLDER.sub(lambda match: entry.place.get(match[1], ""), template)
            if second := summarise(runs, key):
                cell.text += f" ({number(second.mean, places, '+')})"
                cell.values["brackets"] = second.mean
        return cell

    def _changed_nothing(self, runs: Sequence[Run]) -> bool:
        results, axis, reference = self.results, self.results.compared, self.results.reference
        return all(
            run.place[axis] != reference
            and same_outputs(run, results.partner(run, axis, reference))
            for run in runs
        )

    def _definitions(self) -> Iterator[str]:
        """Yield a sentence that defines each composite metric in the table."""
        results = self.results
        for metric in self.metrics:
            parts = [
                f"{'the mean of ' * (len(names) > 1)}{' and '.join(map(results.shown, names))} "
                f"for {results.shown(place)}"
                for place, names in results.table.composites.get(metric.key, {}).items()
            ]
            if parts:
                yield f"The metric '{results.shown(metric.key)}' is {'; '.join(parts)}."

    def _arrow(self, name: str | None) -> str:
        lowest = (m.place["metric"] == name and self.results.sign(m.key) < 0 for m in self.metrics)
        return " ↓" if any(lowest) else ""

    def _legend(self, all_cells: Sequence[Cell]) -> str:
        results = self.results
        seeds = f"n={self._shared_n}" if self._shared_n else "n"
        parts = [f"Values are the mean ± standard deviation over {seeds} seeds."]
        if self._shared_n == 1 or len(results.axes["seed"]) == 1 or "seed" in self.values:
            parts = ["Each value comes from a single seed, so no standard deviation is given."]
        if self.layout.average:
            averaged = " and ".join(self.layout.average)
            parts.append(f"The results of each seed are first averaged over {averaged}.")
        if any(cell.bold for cell in all_cells):
            has_ties = any(entry.rank == TIED for entry in self._entries)
            ties = ", and those that a paired t-test can't tell from it" if has_ties else ""
            parts.append(f"Bold marks the best {results.shown(results.compared)}{ties}.")
            if any(map(self._arrow, self.values["metric"])):
                parts.append("Lower is better for metrics marked ↓.")
            else:
                parts.append("Higher is better.")
        if any("brackets" in cell.values for cell in all_cells):
            parts.append(f"Values in brackets are {results.shown(self.layout.brackets or '')}.")
        if any(COPIES_MARK in cell.aside for cell in all_cells):
            parts.append(f"{COPIES_MARK} Seeds that changed nothing are counted once.")
        if any(cell.aside.endswith(MARK) for cell in all_cells):
            reference = results.heading({results.compared: results.reference})
            parts.append(
                f"{MARK} {CHANGED_NOTHING.capitalize()}: the outputs are identical to those of "
                f"{reference}."
            )
        return " ".join(parts)


def key_of(axes: Sequence[str], place: Mapping[str, str]) -> Key:
    """Return the values of `place` on these axes, with an empty string for any that it lacks."""
    return tuple(place.get(axis, "") for axis in axes)


def _blank() -> Cell:
    return Cell("-", values={"": None})
