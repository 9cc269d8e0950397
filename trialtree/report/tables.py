"""A table of results: the mean and spread over seeds, in the rows and columns asked for."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from trialtree.planning.report_spec import PLACEHOLDER, Layout
from trialtree.report.document import Cell, Table, cells
from trialtree.report.numbers import decimals, number
from trialtree.report.results import Metric, Results, Run, Summary, grouped, run_ids, summarise
from trialtree.report.stats.comparison import NOTHING, faults, same_outputs

Key = tuple[str, ...]
MARK = "†"


@dataclass
class _Entry:
    place: dict[str, str]
    runs: list[Run]
    metric: str
    summary: Summary | None
    lacking: str


class Pivot:
    """No axis is averaged over unless the layout says so, but for the seed."""

    def __init__(self, results: Results, layout: Layout, *, main: bool) -> None:
        self.results, self.layout, self.main = results, layout, main
        self.metrics = [m for m in results.metrics(layout) if main or m.key in results.returned]
        if main and not self.metrics:
            names = layout.metrics[:1] or ("result",)
            self.metrics = [Metric(name, {"metric": name}) for name in names]
        self.grid = [axis for axis in results.grid if axis not in layout.average]
        named = (*layout.rows, *layout.columns)
        self.values = {axis: list(results.axes[axis]) for axis in (*self.grid, "variant")}
        """Of each axis, in the table's order."""
        for part in (*layout.parts, "metric"):
            self.values[part] = list(dict.fromkeys(m.place.get(part, "") for m in self.metrics))
        if "seed" in named:
            self.values["seed"] = results.axes["seed"]
        self.remarks: list[str] = []
        self._entries = list(self._gather())
        self.rows, self.columns = self._sides()
        self.column_keys = self.ordered(self.columns, [e.place for e in self._entries])

    def table(self, title: str) -> Table:
        results, found = self.results, dict(self._cells())
        rows = [
            cells(self.labels(self.rows, row))
            + [found.get((row, column)) or _blank() for column in self.column_keys]
            for row in self.ordered(self.rows, [entry.place for entry in self._entries])
        ]
        header = [results.shown(axis) for axis in self.rows]
        for key in self.column_keys:
            place = dict(zip(self.columns, key, strict=True))
            header.append(results.heading(place) + self._arrow(place.get("metric")))
        hidden = [a for a in self.values if a not in (*self.rows, *self.columns)]
        if about := results.heading({a: self.values[a][0] for a in hidden if a != "variant"}):
            title += f": {about}" + self._arrow(self.values["metric"][0]) * ("metric" in hidden)
        notes = [self._legend([cell for row in rows for cell in row]), *self.remarks]
        return Table("results", title, header, rows, len(self.rows), notes)

    def labels(self, axes: Sequence[str], key: Key) -> list[str]:
        return [
            self.results.shown(value) + self._arrow(value if axis == "metric" else None)
            for axis, value in zip(axes, key, strict=True)
        ]

    def ordered(self, axes: Sequence[str], places: Sequence[Mapping[str, str]]) -> list[Key]:
        """A group that has no value on an axis comes last."""
        ranks = [{value: rank for rank, value in enumerate(self.values[a])} for a in axes]
        return sorted(
            dict.fromkeys(key_of(axes, place) for place in places),
            key=lambda key: [r.get(v, math.inf) for r, v in zip(ranks, key, strict=True)],
        )

    def _gather(self) -> Iterator[_Entry]:
        results = self.results
        own = [axis for axis in ("variant", "seed") if axis in self.values]
        scopes = grouped(results.runs, [*self.grid, *own])
        for name in results.table.groups if self.main and self.grid else ():
            scopes += [
                (at | {self.grid[-1]: name}, runs) for at, runs in grouped(self._group(name), own)
            ]
        for place, runs in scopes:
            for metric in self.metrics:
                summary, lacking = summarise(runs, metric.key), faults(runs, metric.key)
                yield _Entry(place | metric.place, runs, metric.key, summary, lacking)

    def _group(self, name: str) -> list[Run]:
        """Its runs. With one axis in the grid, it stands after its last point."""
        results, values = self.results, self.values[self.grid[-1]]
        runs, declared = results.at(name), len(set(results.table.groups[name]))
        points = [results.heading(place) for place, _ in grouped(runs, results.grid)]
        if not runs:
            self.remarks.append(f"No point of the group {name} has run.")
            return []
        share = f" ({len(points)} of its {declared} points)" * (len(points) < declared)
        self.remarks.append(f"{results.shown(name)} is the mean over {'; '.join(points)}{share}.")
        last = max(values.index(run.place[self.grid[-1]]) for run in runs)
        values.insert(last + 1 if len(self.grid) == 1 else len(values), name)
        return runs

    def _sides(self) -> tuple[list[str], list[str]]:
        rows, columns = list(self.layout.rows), list(self.layout.columns)
        free = [axis for axis in self.values if axis not in (*rows, *columns)]
        if self.grid and len(self.results.declared["variant"]) == 1:
            free = [axis for axis in free if axis != "variant"]
        lone = len(self.values["metric"]) == 1
        rest = [axis for axis in free if not (lone and axis == "metric")]
        if rows and not columns:
            columns = rest
        elif columns:
            rows = rest + rows
        elif lone and self.grid and "variant" in rest:
            rows, columns = [a for a in rest if a not in self.grid], self.grid
        else:
            rows, columns = [axis for axis in rest if axis != "metric"], ["metric"]
        if "metric" not in (*rows, *columns):
            return (rows, columns or ["metric"]) if rows else (["metric"], columns)
        return rows, columns

    def _cells(self) -> Iterator[tuple[tuple[Key, Key], Cell]]:
        rivals: dict[Key, list[float]] = {}
        sizes: dict[str, list[float]] = {}
        others = [axis for axis in self.values if axis != self.results.compared]
        for entry in self._entries:
            if entry.summary:
                sizes.setdefault(entry.place["metric"], []).append(entry.summary.mean)
            if self._competes(entry):
                rivals.setdefault(key_of(others, entry.place), []).append(self._merit(entry))
        for entry in self._entries:
            merits = rivals.get(key_of(others, entry.place), [])
            best = self._competes(entry) and math.isclose(self._merit(entry), max(merits))
            best = best and not math.isclose(min(merits), max(merits))
            cell = self._cell(entry, decimals(sizes.get(entry.place["metric"], ())), best)
            yield (key_of(self.rows, entry.place), key_of(self.columns, entry.place)), cell

    def _competes(self, entry: _Entry) -> bool:
        own = entry.place.get(self.results.compared) in self.results.axes[self.results.compared]
        return own and not entry.lacking

    def _merit(self, entry: _Entry) -> float:
        return self.results.sign(entry.metric) * (entry.summary.mean if entry.summary else 0.0)

    def _cell(self, entry: _Entry, places: int, best: bool) -> Cell:
        runs, summary = entry.runs, entry.summary
        if summary is None:
            kinds = {run.fault for run in runs}
            tried = any(entry.metric in run.record.metrics for run in runs)
            if kinds == {"missing"} and not tried and not self.main:
                return _blank()
            whole = len(kinds) == 1 and all(run.value(entry.metric) is None for run in runs)
            text = kinds.pop() if whole else entry.lacking
            return Cell(
                text, runs=run_ids(runs), values={"": None, "sd": None, "n": 0, "note": text}
            )
        idle = self._changed_nothing(runs)
        cell = Cell(number(summary.mean, places), bold=best, runs=run_ids(runs))
        cell.text += "" if summary.sd is None else f" ± {number(summary.sd, places)}"
        cell.aside = ", ".join(filter(None, [f"n={summary.n}", entry.lacking, MARK * idle]))
        note = ", ".join(filter(None, ["best" * best, entry.lacking, NOTHING * idle]))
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

    def _arrow(self, name: str | None) -> str:
        lowest = (m.place["metric"] == name and self.results.sign(m.key) < 0 for m in self.metrics)
        return " ↓" if any(lowest) else ""

    def _legend(self, all_cells: Sequence[Cell]) -> str:
        results = self.results
        parts = ["Mean ± standard deviation over n seeds."]
        if len(results.axes["seed"]) == 1 or "seed" in self.values:
            parts = ["One seed a cell, so there is no spread."]
        if self.layout.average:
            parts.append(f"Each seed is its mean over {' and '.join(self.layout.average)}.")
        if any(cell.bold for cell in all_cells):
            lowest = ", which is the lowest where ↓" * any(map(self._arrow, self.values["metric"]))
            parts.append(f"Bold: the best {results.shown(results.compared)}{lowest}.")
        if any("brackets" in cell.values for cell in all_cells):
            parts.append(f"In brackets: {results.shown(self.layout.brackets or '')}.")
        if any(cell.aside.endswith(MARK) for cell in all_cells):
            reference = results.heading({results.compared: results.reference})
            parts.append(f"{MARK} {NOTHING.capitalize()}: the outputs equal those of {reference}.")
        return " ".join(parts)


def key_of(axes: Sequence[str], place: Mapping[str, str]) -> Key:
    return tuple(place.get(axis, "") for axis in axes)


def _blank() -> Cell:
    return Cell("-", values={"": None})
