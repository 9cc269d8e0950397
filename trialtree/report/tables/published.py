"""Adds published values below the measured ones, in the same columns."""

from trialtree.report.document import Cell, Table, cells
from trialtree.report.results import IMPORTED
from trialtree.report.tables.score_table import Key, Pivot, key_of
from trialtree.sweep_file.report_spec import Published
from trialtree.sweep_file.titles import profile_of

Figure = float | tuple[float, float]
"""A published value, or a pair of values of which the second is printed in brackets."""


def add(published: Published, pivot: Pivot, table: Table) -> Table | None:
    """Append the published values to `table`.

    Return a separate table of the values that fit none of its columns, or None if all fit.
    """
    profile = profile_of(pivot.results.sweep.record)
    heading = "Published"
    if profile not in ("", "paper"):
        heading += f", not comparable with this {profile} run"
    figures = [
        (row, column, figure, _place(pivot, f"{row},{column}", published.metric))
        for row, columns in published.rows.items()
        for column, figure in columns.items()
        if figure is not None
    ]
    precision: dict[str, int] = {}
    for *_, figure, place in figures:
        metric = (place or {}).get("metric", "")
        precision[metric] = max(precision.get(metric, 0), _decimals(figure))
    placed: dict[Key, dict[Key, Cell]] = {}
    unplaced: dict[str, dict[str, Cell]] = {}
    for row, column, figure, place in figures:
        cell = _cell(figure, precision[(place or {}).get("metric", "")])
        if place is not None and _left_out(pivot, place):
            continue
        if place is not None and (key := key_of(pivot.columns, place)) in pivot.column_keys:
            placed.setdefault(key_of(pivot.rows, place), {})[key] = cell
        else:
            unplaced.setdefault(row, {})[column] = cell
    if placed:
        table.sections[len(table.rows)] = heading
        table.rows += [
            cells(text.removesuffix(IMPORTED) for text in pivot.labels(pivot.rows, key))
            + [row.get(c, _cell()) for c in pivot.column_keys]
            for key, row in placed.items()
        ]
        table.notes.append(f"Source of the published values: {published.source}.")
    if not unplaced:
        return None
    header = list(dict.fromkeys(column for row in unplaced.values() for column in row))
    rows = [[Cell(name), *(row.get(c, _cell()) for c in header)] for name, row in unplaced.items()]
    return Table("published", f"{heading}: {published.source}", ["published", *header], rows, 1)


def _place(pivot: Pivot, names: str, metric: str | None) -> dict[str, str] | None:
    """Return the axis values that comma-separated names refer to, or None if that is ambiguous.

    One name may be unknown to the sweep, such as the name of another system. It is assigned to the
    only axis that the other names leave free.
    """
    results, unknown = pivot.results, []
    place = {"metric": metric} if metric else {}
    for name in map(str.strip, names.split(",")):
        axis, equals, value = (part.strip() for part in name.partition("="))
        matching = [axis for axis, values in pivot.values.items() if name in values]
        if equals and axis in pivot.values:
            place[axis] = value
        elif matching:
            place[matching[0]] = name
        elif found := results.find(name):
            place[found[0]] = found[1]
        elif name in results.returned:
            place["metric"] = name
        else:
            unknown.append(name)
    if len(pivot.values["metric"]) == 1:
        place.setdefault("metric", pivot.values["metric"][0])
    free = [axis for axis in (*pivot.rows, *pivot.columns) if axis not in place]
    if unknown and (len(unknown) > 1 or len(free) != 1 or "metric" not in place):
        return None
    return place | dict(zip(free, unknown, strict=False))


def _left_out(pivot: Pivot, place: dict[str, str]) -> bool:
    """Return whether the table omits this metric, or omits a value or group that the sweep has."""
    grouped = [point for points in pivot.results.table.groups.values() for point in points]
    grouped += pivot.results.table.groups
    return any(
        axis == "metric" or value in pivot.results.declared.get(axis, ()) or value in grouped
        for axis, value in place.items()
        if value not in pivot.values.get(axis, ())
    )


def _decimals(figure: Figure) -> int:
    value = figure[0] if isinstance(figure, tuple) else figure
    return len(f"{value:.10f}".rstrip("0").partition(".")[2])


def _cell(figure: Figure | None = None, precision: int = 0) -> Cell:
    if isinstance(figure, tuple):
        first, second = figure
        text = f"{first:.{precision}f} ({second:+.{precision}f})"
        return Cell(text, values={"": first, "brackets": second})
    return Cell("-" if figure is None else f"{figure:.{precision}f}", values={"": figure})
