"""Splits a metric's values into runs, and takes a run's value at a chosen step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from trialtree.steps.scoring.points import Point

TOLERANCE = 1e-4
"""Two values count as one if they differ by less, as two evaluations on a GPU may."""


class NoScore(Exception):
    """A metric has no single score. The message follows its name, and says what to add."""


@dataclass(frozen=True)
class Curve:
    """The values of one metric in one run."""

    steps: list[float]
    values: list[list[float]]
    """All the values that were reported for each step."""
    numbered: bool
    run: str = ""

    def at(self, index: int, runs: str | None) -> float:
        """Return the value of a step. If it has several, `runs` may say which is meant."""
        values = self.values[index]
        if not (agree(values) or runs in ("first", "last")):
            raise NoScore(
                "two values for one step, as after an evaluation on other data. Add `runs: first` "
                "or `runs: last` to the step to say which is meant"
            )
        return values[0 if runs == "first" else -1]

    def best(self, sign: int, runs: str | None) -> int:
        """Return the index of the first step with the best value. NaN is never the best."""

        def merit(index: int) -> float:
            values = [self.at(index, runs)] if runs in ("first", "last") else self.values[index]
            return max((sign * v for v in values if math.isfinite(v)), default=-math.inf)

        index = max(range(len(self.steps)), key=merit)
        if not math.isfinite(self.at(index, runs)):
            return len(self.steps) - 1
        return index

    def index_like(self, other: "Curve", index: int, may_precede: bool) -> int | None:
        """Return the index of the step that goes with one of another curve, if there is one.

        Curves of the same length go together in order, even if one counts epochs and the other
        updates. With `may_precede`, the latest earlier step will do.
        """
        if len(self.steps) in (1, len(other.steps)):
            return min(index, len(self.steps) - 1)
        if self.numbered != other.numbered:
            return None
        step = other.steps[index]
        found = [i for i, own in enumerate(self.steps) if own <= step]
        return found[-1] if found and (may_precede or self.steps[found[-1]] == step) else None


def agree(values: Sequence[float]) -> bool:
    """Return whether the values are all the same one."""
    return all(
        math.isclose(value, values[0], rel_tol=TOLERANCE) or repr(value) == repr(values[0])
        for value in values
    )


def runs_of(points: Sequence[Point]) -> list[Curve]:
    """Return a curve for each run. A new one begins wherever the step or the epoch falls."""
    runs: list[list[Point]] = []
    current: dict[str, list[Point]] = {}
    for point in points:
        if point.run not in current or _restarts(current[point.run][-1], point):
            runs.append([])
            current[point.run] = runs[-1]
        current[point.run].append(point)
    if len(runs) == 1 and len({point.step for point in points}) == 1:
        runs = [[point] for point in points]  # Each fold has logged its score at the same step.
    return list(map(_curve, runs))


def continued(earlier: Sequence[Point], later: Sequence[Point]) -> list[Point]:
    """Return a metric's points from a step that was cut off and has resumed.

    What the later attempt has repeated replaces the earlier values.
    """
    if not earlier or not later:
        return [*earlier, *later]
    if len(runs_of(earlier)) > 1 or len(runs_of(later)) > 1:
        raise NoScore(
            "several runs, and the step resumed in the middle of them. Let the script write its "
            "scores to a file"
        )
    first = later[0]
    if first.numbered:
        kept, offset = [point for point in earlier if point.step < first.step], 0.0
    else:
        kept = [p for p in earlier if not _restarts(p, first) and not _same_epoch(p, first)]
        offset = max(kept[-1].step + 1 - first.step, 0) if kept else 0
    moved = [point._replace(step=point.step + offset) for point in later]
    return [point._replace(run=first.run) for point in kept] + moved


def _restarts(before: Point, point: Point) -> bool:
    if before.epoch is not None and point.epoch is not None and point.epoch < before.epoch:
        return True
    return before.numbered and point.numbered and point.step < before.step


def _same_epoch(before: Point, point: Point) -> bool:
    return before.epoch is not None and before.epoch == point.epoch


def _curve(points: list[Point]) -> Curve:
    groups = [(step, [p.value for p in own]) for step, own in groupby(points, lambda p: p.step)]
    steps, values = [step for step, _ in groups], [own for _, own in groups]
    return Curve(steps, values, points[-1].numbered, points[-1].run)
