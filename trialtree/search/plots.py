"""Draws a search's importance, slice, parallel-coordinates and Pareto plots."""

import itertools
import math
import random
from collections.abc import Sequence
from typing import Any

from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from trialtree.core.trial import label
from trialtree.report.figures.style import PALETTE, saved, style
from trialtree.search import pareto
from trialtree.search.branch import Candidate
from trialtree.search.dimension import Dimension, param
from trialtree.search.importance import Effect
from trialtree.search.space import Space
from trialtree.sweep_file.search_spec import Search

BLUE, RED = PALETTE[0], PALETTE[3]
_UNUSED = object()
"""Stands for a parameter whose condition does not hold. It is not drawn."""


def figures(
    title: str, spec: Search, best: Sequence[Candidate], space: Space, effects: dict[str, Effect]
) -> dict[str, bytes]:
    """Return the plots as PNG data, by file name. `best` holds the complete points, best first."""
    with style():
        drawn = {
            "importance.png": _importance(effects),
            "slices.png": _slices(spec.metric, best, space),
            "parallel.png": _parallel(spec.metric, best, space),
        }
        if spec.other_metrics:
            drawn["pareto.png"] = _pareto(spec, best)
        for figure in drawn.values():
            figure.suptitle(title)
        return {name: saved(figure) for name, figure in drawn.items()}


def _pareto(spec: Search, points: Sequence[Candidate]) -> Figure:
    """Draw a panel for each pair of objectives, with the Pareto front marked."""
    metrics, front = list(spec.objectives), pareto.front(spec, points)
    pairs = list(itertools.combinations(range(len(metrics)), 2))
    figure = Figure((2 + 4 * len(pairs), 4), layout="constrained")
    panels = figure.subplots(1, len(pairs), squeeze=False)[0]
    for axes, (y, x) in zip(panels, pairs, strict=True):
        dots = [(point.values[x], point.values[y]) for point in points]
        axes.scatter(*zip(*dots, strict=True), s=14, alpha=0.5, color=BLUE, linewidths=0)
        numbers = {(p.values[x], p.values[y]): p.number for p in reversed(front)}
        axes.scatter(*zip(*numbers, strict=True), s=30, color=RED, label="Pareto front")
        for place, number in numbers.items():
            axes.annotate(str(number), place, (4, 4), textcoords="offset points", size=8)
        axes.set(xlabel=metrics[x], ylabel=metrics[y])
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower right", frameon=False)
    return figure


def _importance(effects: dict[str, Effect]) -> Figure:
    figure = Figure((7, 1.4 + 0.35 * len(effects)), layout="constrained")
    axes = figure.subplots()
    names = sorted(effects, key=lambda name: effects[name].importance or 0.0)
    bars = axes.barh(names, [effects[name].importance or 0.0 for name in names], color=BLUE)
    axes.bar_label(bars, [_bar_label(effects[name]) for name in names], padding=3)
    axes.set(xlabel="importance", xlim=(0, 1.1))
    return figure


def _bar_label(effect: Effect) -> str:
    if effect.changed_nothing:
        return "changed nothing"
    return "not defined" if effect.importance is None else f"{effect.importance:.0%}"


def _slices(metric: str, best: Sequence[Candidate], space: Space) -> Figure:
    figure = Figure((max(1 + 2.2 * len(space.dimensions), 6), 3.4), layout="constrained")
    panels = figure.subplots(1, len(space.dimensions), sharey=True, squeeze=False)[0]
    jitter, values = random.Random(0), [point.value or 0.0 for point in best]
    for axes, (name, dimension) in zip(panels, space.dimensions.items(), strict=True):
        spread = 0.05 if dimension.categorical else 0.0
        positions = [
            _position(dimension, point.params.get(name, _UNUSED)) + jitter.uniform(-spread, spread)
            for point in best
        ]
        axes.scatter(positions, values, s=12, alpha=0.5, color=BLUE, linewidths=0)
        axes.scatter(positions[:1], values[:1], s=70, marker="*", color=RED, label="winner")
        ticks = _ticks(dimension)
        axes.set_xticks(list(ticks), list(ticks.values()))
        axes.set(xlabel=name, xlim=(-0.15, 1.15))
    panels[0].set_ylabel(metric)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", frameon=False)
    return figure


def _parallel(metric: str, best: Sequence[Candidate], space: Space) -> Figure:
    dimensions, values = space.dimensions, [point.value or 0.0 for point in best]
    figure = Figure((max(2 + 1.6 * len(dimensions), 6), 4), layout="constrained")
    axes, jitter = figure.subplots(), random.Random(0)
    low, high = min(values), max(values)
    low, high = (low - 1, high + 1) if low == high else (low, high)
    colours = ScalarMappable(Normalize(low, high), "viridis")
    for point, value in reversed(list(zip(best, values, strict=True))):
        heights = []
        for name, dimension in dimensions.items():
            offset = jitter.uniform(-0.02, 0.02)
            height = _position(dimension, point.params.get(name, _UNUSED))
            heights.append(height + offset if dimension.categorical else height)
        heights.append((value - low) / (high - low))
        options: dict[str, Any] = {"color": colours.cmap(heights[-1]), "lw": 1, "alpha": 0.6}
        if point is best[0]:
            options = {"color": RED, "lw": 2, "label": "winner"}
        drawn = [(index, height) for index, height in enumerate(heights) if not math.isnan(height)]
        axes.plot(*zip(*drawn, strict=True), marker=".", **options)
    for index, dimension in enumerate(dimensions.values()):
        axes.axvline(index, color="black", lw=0.8)
        for height, text in _ticks(dimension).items():
            box = {"fc": "white", "ec": "none", "pad": 1, "alpha": 0.85}
            axes.text(index - 0.04, height, text, ha="right", va="center", bbox=box)
    axes.set_xticks(range(len(dimensions) + 1), [*dimensions, metric])
    axes.set(yticks=[], xlim=(-0.5, len(dimensions)), ylim=(-0.08, 1.08), frame_on=False)
    figure.colorbar(
        colours, cax=axes.inset_axes((len(dimensions), 0, 0.1, 1), transform=axes.transData)
    )
    figure.legend(loc="outside upper right", frameon=False)
    return figure


def _position(dimension: Dimension, value: Any) -> float:
    """Return a value's position along its dimension, scaled to the range from 0 to 1."""
    if value is _UNUSED:
        return math.nan
    if dimension.categorical:
        labels = [label(choice) for choice in dimension.values or ()]
        return labels.index(label(value)) / (len(labels) - 1) if len(labels) > 1 else 0.5
    return dimension.position(value)


def _ticks(dimension: Dimension) -> dict[float, str]:
    few = dimension.values is not None and (dimension.categorical or len(dimension.values) <= 8)
    shown = map(param, (dimension.values or ()) if few else dimension.ends)
    return {_position(dimension, value): label(value)[:16] for value in shown}
