"""The signs that a branch's winner may fall short of what its variant can do."""

from collections.abc import Iterator, Sequence

from trialtree.core.trial import label
from trialtree.search.branch import Branch, Candidate
from trialtree.search.dimension import Dimension

EDGE = 0.1
"""The share of a range, at either end, that counts as its edge."""
MANY_FAILED = 0.25
"""The share of failed points from which a space counts as badly placed."""


def doubts(branch: Branch, best: Sequence[Candidate]) -> Iterator[str]:
    """Yield a sentence for each sign. `best` holds the complete points, best first."""
    ties = [point for point in best if point.values == best[0].values]
    for name, dimension in branch.space.dimensions.items():
        edges = {_edge(dimension, point.params.get(name)) for point in ties}
        if len(edges) == 1 and (edge := edges.pop()):
            yield (
                f"The winner of {branch.name} has {name}={label(best[0].params[name])}, at the "
                f"{edge} edge of its range, so a wider range may do better."
            )
    failed = sum(point.status == "failed" for point in branch.points.values())
    if failed and failed >= MANY_FAILED * len(branch.points):
        yield (
            f"{failed} of the {len(branch.points)} points of {branch.name} diverged or failed, so "
            "its search had fewer useful points. Move its ranges away from them."
        )


def _edge(dimension: Dimension, value: object) -> str:
    """Return `lower` or `upper` if a number is at that edge, and otherwise an empty string.

    Of two values, either would be an edge. A bound of 0 usually can't be moved.
    """
    values = dimension.values
    if not isinstance(value, int | float) or (values is not None and len(values) < 3):
        return ""
    if not dimension.categorical:
        (low, high), position = dimension.ends, dimension.position(value)
        is_low, is_high = position <= EDGE, position >= 1 - EDGE
    elif values and all(type(choice) in (int, float) for choice in values):
        low, high = min(values), max(values)
        is_low, is_high = value == low, value == high
    else:
        return ""
    return "lower" if is_low and low else "upper" if is_high and high else ""
