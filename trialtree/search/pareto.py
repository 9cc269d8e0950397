"""Ranks points by one or more objectives, and finds their Pareto front."""

import math
from collections.abc import Iterable, Sequence

from trialtree.search.branch import Candidate
from trialtree.sweep_file.search_spec import Search


def ranked(spec: Search, points: Iterable[Candidate]) -> list[Candidate]:
    """Return complete points, best first. The next objective breaks ties, then the order."""
    return sorted(points, key=lambda point: _losses(spec, point))


def front(spec: Search, points: Iterable[Candidate]) -> list[Candidate]:
    """Return the complete points that no other beats in one objective and matches in the rest."""
    found: dict[tuple[float, ...], list[Candidate]] = {}
    for point in ranked(spec, points):  # Only an earlier point can dominate this one.
        own = _losses(spec, point)
        if own in found or all(any(a < b for a, b in zip(own, f, strict=True)) for f in found):
            found.setdefault(own, []).append(point)
    return [point for equals in found.values() for point in equals]


def spread(points: Sequence[Candidate], taken: Sequence[Candidate], count: int) -> list[Candidate]:
    """Return up to `count` points, each as far as possible from `taken` and those before it.

    Each objective is scaled by its range over `points`.
    """
    columns = zip(*(point.values for point in points), strict=True)
    widths = [max(column) - min(column) or 1.0 for column in columns]
    chosen = list(taken)

    def place(point: Candidate) -> list[float]:
        return [value / width for value, width in zip(point.values, widths, strict=True)]

    def distance(point: Candidate) -> float:
        return min(math.dist(place(point), place(other)) for other in chosen)

    while len(chosen) < len(taken) + count and distance(farthest := max(points, key=distance)):
        chosen.append(farthest)
    return [point for point in points if point in chosen[len(taken) :]]


def _losses(spec: Search, point: Candidate) -> tuple[float, ...]:
    goals = zip(spec.objectives.values(), point.values, strict=True)
    return tuple(-value if goal == "maximize" else value for goal, value in goals)
