"""Draws a JSON artifact that holds rows as a grid of coloured squares."""

import math
from collections.abc import Iterator
from statistics import fmean
from typing import Any

import numpy
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from trialtree.errors import InputError
from trialtree.report.figures.curves import panel_title
from trialtree.report.figures.style import colour
from trialtree.report.numbers import decimals
from trialtree.report.results import Results, Run, grouped
from trialtree.sweep_file import report_spec

MAX_PANELS, PANELS_PER_ROW = 20, 5
KEY_INCHES = 0.9
"""The room for the colour key, right of the panels."""
SHADES = ListedColormap(colormaps["Blues"](numpy.linspace(0.05, 0.9, 256)))
Grid = dict[tuple[str, str], Any]
"""An artifact's values, by row and column."""
Painted = dict[tuple[str, str], tuple[Any, str, str]]
"""Each square's fill colour, text and text colour, by row and column."""


def matrix(results: Results, declared: report_spec.Figure) -> tuple[Figure, str]:
    """Draw heat maps of the mean over seeds, and return the figure and a caption remark.

    All panels share one colour scale.
    """
    means: dict[str, Grid] = {}
    for place, runs, grids in _read(results, declared):
        if not all(_is_number(value) for grid in grids for value in grid.values()):
            raise InputError(f"{declared.of} holds values that are not finite numbers.")
        shared = [key for key in (grids[0] if grids else ()) if all(key in g for g in grids)]
        title = f"{place} ({len(grids)} of {len(runs)})" if len(grids) < len(runs) else place
        means[title] = {key: fmean(grid[key] for grid in grids) for key in shared}
    values = [value for grid in means.values() for value in grid.values()]
    low, high = min(values, default=0), max(values, default=0)
    places = max(decimals(values) - (2 if high >= 10 else 1), 0)

    def paint(value: float) -> tuple[Any, str, str]:
        share = (value - low) / (high - low) if high > low else 0.5
        ink = "white" if share > 0.6 else "black"
        return SHADES(share), f"{value:.{places}f}", ink

    panels = {title: {key: paint(v) for key, v in grid.items()} for title, grid in means.items()}
    figure, remark = _draw(results, declared, panels, "mean over seeds")
    width, height = figure.get_size_inches()
    key = figure.add_axes(
        (1 - (KEY_INCHES - 0.1) / width, 0.8 / height, 0.14 / width, 1 - 1.1 / height)
    )
    scale = Normalize(low, high) if high > low else Normalize(low - 1, high + 1)
    figure.colorbar(ScalarMappable(scale, SHADES), key).set_label(
        results.shown(declared.of), size=8
    )
    key.tick_params(labelsize=7)
    return figure, remark


def reuse(results: Results, declared: report_spec.Figure) -> tuple[Figure, str]:
    """Draw which rows reuse earlier rows' values, and return the figure and a caption remark.

    Each square has the colour of the first row that held its value. Only the first seed that has
    the artifact is shown.
    """
    panels: dict[str, Painted] = {}
    for place, _, grids in _read(results, declared):
        grid = grids[0] if grids else {}
        origins: dict[str, str] = {}
        rows = list(dict.fromkeys(row for row, _ in grid))
        squares: Painted = {}
        for (row, column), value in grid.items():
            origin = origins.setdefault(repr(value), row)
            mark = "+" if origin == row else ""
            squares[row, column] = (colour(rows.index(origin)), mark, "white")
        panels[place] = squares
    remark = (
        "first finished seed; + marks a new entry, and each colour indicates the row that "
        "introduced the entry"
    )
    figure, remark = _draw(results, declared, panels, remark)
    for axes in figure.axes:
        for index, name in enumerate(axes.get_yticklabels()):
            name.set(color=colour(index), weight="bold")
    rows_drawn = max(len(axes.get_yticks()) for axes in figure.axes)
    marks = {f"row {index + 1}": Patch(color=colour(index)) for index in range(rows_drawn)}
    options = {"frameon": False, "fontsize": 7, "title_fontsize": 7, "handlelength": 1}
    figure.legend(marks.values(), marks, loc="center right", title="first used in", **options)
    return figure, remark


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _read(
    results: Results, declared: report_spec.Figure
) -> Iterator[tuple[str, list[Run], list[Grid]]]:
    """Yield the heading, the runs and each seed's grid, for every variant and grid point.

    Seeds without the artifact are skipped. `file#key` selects a key inside the file.
    """
    name, *keys = declared.of.split("#")
    varied = [axis for axis in (*results.grid, "variant") if len(results.axes[axis]) > 1]
    groups = grouped(results.runs, varied)
    groups.sort(key=lambda group: [results.axes[a].index(group[0][a]) for a in varied])
    for place, runs in groups:
        grids = []
        for data in (results.artifact(run, name) for run in runs):
            for key in keys:
                data = data.get(key) if isinstance(data, dict) else None
            if data:
                rows = _items(data, declared).items()
                grids.append(
                    {(r, c): v for r, row in rows for c, v in _items(row, declared).items()}
                )
        yield panel_title(results, place), runs, grids


def _items(data: Any, declared: report_spec.Figure) -> dict[str, Any]:
    if isinstance(data, list):
        return {str(number): item for number, item in enumerate(data, 1)}
    if not isinstance(data, dict):
        raise InputError(f"{declared.of} is not a list or mapping of lists or mappings.")
    return data


def _draw(
    results: Results, declared: report_spec.Figure, panels: dict[str, Painted], remark: str
) -> tuple[Figure, str]:
    drawn = {title: squares for title, squares in panels.items() if squares}
    if not drawn:
        raise InputError(f"no trial has any data in {declared.of}.")
    if len(drawn) < len(panels):
        remark += f"; no data for {len(panels) - len(drawn)} of {len(panels)} panels"
    if len(drawn) > MAX_PANELS:
        remark += f"; only the first {MAX_PANELS} of {len(drawn)} panels are shown"
        drawn = dict(list(drawn.items())[:MAX_PANELS])
    variants = len(results.axes["variant"])
    across = min(variants if 2 < variants <= PANELS_PER_ROW else PANELS_PER_ROW - 1, len(drawn))
    down = math.ceil(len(drawn) / across)
    # The margins are fixed, because a layout engine would take seconds with this many labels.
    width, height = 2.45 * across + 0.3 + KEY_INCHES, 2.25 * down + 0.3
    figure = Figure((width, height))
    for number, (title, squares) in enumerate(drawn.items()):
        left, bottom = 0.85 + 2.45 * (number % across), 0.8 + 2.25 * (down - 1 - number // across)
        axes = figure.add_axes((left / width, bottom / height, 1.8 / width, 1.35 / height))
        rows, columns = (list(dict.fromkeys(key[side] for key in squares)) for side in (0, 1))
        corners = []
        for (row, column), (_, text, ink) in squares.items():
            x, y = columns.index(column), rows.index(row)
            corners.append([(x + a, y + b) for a, b in ((0, 0), (1, 0), (1, 1), (0, 1))])
            if text and len(columns) <= 12:
                size = min(8, 46 / len(columns)) if len(text) > 1 else 8
                axes.text(x + 0.5, y + 0.5, text, ha="center", va="center", color=ink, size=size)
        fills = [fill for fill, *_ in squares.values()]
        axes.add_collection(PolyCollection(corners, facecolors=fills, edgecolors="white", lw=1))
        axes.set(xlim=(0, len(columns)), ylim=(len(rows), 0), frame_on=False)
        axes.set_title(title if len(title) < 30 else title.replace(", ", ",\n", 1), y=1, size=7.5)
        slant = 45 if sum(map(len, columns)) > 22 else 0
        axes.set_xticks([x + 0.5 for x in range(len(columns))], columns, size=7, rotation=slant)
        axes.set_yticks([y + 0.5 for y in range(len(rows))], rows, size=7)
        axes.tick_params(length=0)
    figure.supxlabel(declared.x or "column", size=9, y=0.25 / height)
    figure.supylabel(declared.y or "row", size=9, x=0.1 / width)
    return figure, remark
