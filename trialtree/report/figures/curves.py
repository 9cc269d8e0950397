"""Plots a metric against its logged steps or against an axis of the grid."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from trialtree.errors import InputError, suggest
from trialtree.report.figures.style import colour
from trialtree.report.results import Results, Run, grouped, summarise
from trialtree.report.stats.comparison import describe_missing
from trialtree.sweep_file import report_spec

PANELS_PER_ROW, MAX_PANELS = 4, 16
MARKERS = "osD^v<>PX*"
SPREAD = "mean ± standard deviation over seeds"


def curve(results: Results, declared: report_spec.Figure) -> tuple[Figure, str]:
    """Plot a logged metric by step, and return the figure and a remark for its caption.

    Each variant has a line, and each point of the grid has a panel.
    """
    logged = dict.fromkeys(point.name for run in results.runs for point in run.record.points)
    if declared.of not in logged:
        raise InputError(f"no trial logged the curve {declared.of}.")
    others = [a for a in ("variant", *results.grid) if a != results.compared]
    figure, panels, omitted = _panels(results, others)
    for axes, runs in panels:
        for index, (place, own_runs) in enumerate(grouped(runs, [results.compared])):
            by_step: dict[int, list[float]] = {}
            for run in own_runs:
                if run.record.status != "finished":
                    continue
                last = {p.step: p.value for p in run.record.points if p.name == declared.of}
                for step, value in last.items():
                    by_step.setdefault(step, []).append(
                        value if math.isfinite(value) else math.nan
                    )
            steps = sorted(by_step)
            means = [fmean(by_step[step]) for step in steps]
            marker = MARKERS[index % len(MARKERS)] if len(steps) < 30 else ""
            label = results.heading(place)
            axes.plot(steps, means, color=colour(index), marker=marker, ms=4, lw=1.3, label=label)
            spreads = [_spread(by_step[step]) for step in steps]
            low = [mean - sd for mean, sd in zip(means, spreads, strict=True)]
            high = [mean + sd for mean, sd in zip(means, spreads, strict=True)]
            axes.fill_between(steps, low, high, color=colour(index), alpha=0.12, lw=0)
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
        axes.set_xlabel(declared.x or "step")
    return _add_labels(results, figure, declared), SPREAD + omitted + _left_out(results, None)


def sensitivity(results: Results, declared: report_spec.Figure) -> tuple[Figure, str]:
    """Plot a metric against a grid axis, and return the figure and a remark for its caption.

    A numeric axis is drawn with lines. Any other axis, such as the task order, is drawn with bars.
    """
    axis, metric = declared.x or "", declared.of
    if axis not in results.grid:
        raise InputError(f"the grid has no axis '{axis}'. {suggest(axis, results.grid)}")
    if all(run.value(metric) is None for run in results.runs):
        raise InputError(f"no trial has a value of {metric}.")
    labels, variants = results.axes[axis], results.axes["variant"]
    values = [results.declared[axis][label] for label in labels]
    numeric = all(type(value) in (int, float) for value in values)
    places = dict(zip(labels, values if numeric else range(len(labels)), strict=True))
    figure, panels, omitted = _panels(results, [a for a in results.grid if a != axis])
    for axes, runs in panels:
        for index, (place, own_runs) in enumerate(grouped(runs, ["variant"])):
            found = sorted(
                (places[at[axis]], summary.mean, summary.sd or 0.0)
                for at, members in grouped(own_runs, [axis])
                if (summary := summarise(members, metric))
            )
            x, y, sd = ([point[i] for point in found] for i in range(3))
            options: dict[str, Any] = {
                "color": colour(index),
                "label": results.heading(place),
                "capsize": 2,
            }
            if numeric:
                axes.errorbar(x, y, sd, marker=MARKERS[index % len(MARKERS)], ms=4, **options)
            else:
                width = 0.8 / len(variants)
                axes.bar(
                    [v - 0.4 + (index + 0.5) * width for v in x], y, width, yerr=sd, **options
                )
        if numeric and min(values) > 0 and max(values) / min(values) >= 50:
            axes.set_xscale("log")
            axes.minorticks_off()
        axes.set_xticks(list(places.values()), [results.shown(label) for label in labels])
        axes.set_xlabel(results.shown(axis))
    return _add_labels(results, figure, declared), SPREAD + omitted + _left_out(results, metric)


def panel_title(results: Results, place: Mapping[str, str]) -> str:
    """Return a title that names each axis of the grid with its value, and then the variant."""
    return ", ".join(
        results.shown(value)
        if axis == "variant"
        else f"{results.shown(axis)}={results.shown(value)}"
        for axis, value in place.items()
    )


def _spread(values: Sequence[float]) -> float:
    return stdev(values) if len(values) > 1 and not math.isnan(sum(values)) else 0.0


def _panels(
    results: Results, panel_axes: Sequence[str]
) -> tuple[Figure, list[tuple[Axes, list[Run]]], str]:
    """Create a figure with a panel for each combination of values on the `panel_axes`.

    Return the figure, each panel with its runs, and a remark if panels had to be omitted.
    """
    groups = grouped(results.runs, [axis for axis in panel_axes if len(results.axes[axis]) > 1])
    omitted = ""
    if len(groups) > MAX_PANELS:
        omitted = f"; only the first {MAX_PANELS} of {len(groups)} grid points are shown"
    groups = groups[:MAX_PANELS]
    columns, rows = min(len(groups), PANELS_PER_ROW), math.ceil(len(groups) / PANELS_PER_ROW)
    figure = Figure((max(1.6 + 2.9 * columns, 6), 0.3 + 2.7 * rows), layout="constrained")
    panels = []
    for number, (place, runs) in enumerate(groups, 1):
        axes = figure.add_subplot(rows, columns, number, title=panel_title(results, place))
        axes.spines[["top", "right"]].set_visible(False)
        panels.append((axes, runs))
    return figure, panels, omitted


def _add_labels(results: Results, figure: Figure, declared: report_spec.Figure) -> Figure:
    for axes in figure.axes[::PANELS_PER_ROW]:
        axes.set_ylabel(declared.y or results.shown(declared.of))
    handles, labels = figure.axes[0].get_legend_handles_labels()
    if len(handles) > 1:
        title = results.shown(results.compared if declared.kind == "curve" else "variant")
        figure.legend(handles, labels, loc="outside right center", frameon=False, title=title)
    return figure


def _left_out(results: Results, metric: str | None) -> str:
    """Return a remark on the trials that lack `metric`, or on unfinished ones if it is None."""
    runs = [run for run in results.runs if metric or run.record.status != "finished"]
    missing = describe_missing(runs, metric or "")
    return f"; trials excluded: {missing}" if missing else ""
