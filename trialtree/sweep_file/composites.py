"""Metrics that stand for another metric at each value of the grid, as GLUE's score does."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

from trialtree.core.trial import label
from trialtree.sweep_file.report_spec import Table

Scores = dict[str, float | None]


def parts_at(table: Table, metric: str, axes: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the metrics that `metric` stands for in a trial. An ordinary one is its own part."""
    if metric not in table.composites:
        return (metric,)
    values = {axis: label(v) for axis, v in axes.items() if axis not in ("variant", "seed")}
    names = {*values.values(), *(f"{axis}={value}" for axis, value in values.items())}

    def applies(place: str) -> bool:
        return any(
            point in names or {part.strip() for part in point.split(",")} <= names
            for point in table.groups.get(place, [place])
        )

    return next((parts for at, parts in table.composites[metric].items() if applies(at)), ())


def with_composites(table: Table, axes: Mapping[str, Any], scores: Scores) -> Scores:
    """Return a trial's scores, and the mean of the parts of each composite that it has."""
    found: Scores = {}
    for name in table.composites:
        if (parts := parts_at(table, name, axes)) and any(part in scores for part in parts):
            values = [value for part in parts if (value := scores.get(part)) is not None]
            found[name] = fmean(values) if len(values) == len(parts) else None
    return found | {name: value for name, value in scores.items() if name not in found}


def with_implied(
    table: Table, grid: Iterable[str], trials: Sequence[tuple[Mapping[str, Any], Scores]]
) -> Table:
    """Return the table with its metrics as one composite, if each averaged value has just one.

    `trials` has the axes and scores of the finished trials. No single one of such metrics could be
    averaged. A mean is left undefined if they point in opposite directions.
    """
    if not (table.groups or table.average) or {1, -1} <= set(
        map(table.stated_sign, table.metrics)
    ):
        return table
    for axis in grid:
        own: dict[str, set[str]] = {}
        for axes, scores in trials:
            place = f"{axis}={label(axes[axis])}"
            own.setdefault(place, set()).update(scores.keys() & table.metrics)
        parts = {place: tuple(names) for place, names in own.items()}
        if set(map(len, parts.values())) == {1} and len(set(parts.values())) > 1:
            name = " or ".join(dict.fromkeys(names[0] for names in parts.values()))
            changes = {"metrics": (name,), "composites": table.composites | {name: parts}}
            return table.model_copy(update=changes)
    return table
