"""Summaries of a score matrix, whose row i has the scores of tasks 1 to i after task i."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

Matrix = Sequence[Mapping[str, float]]


def forgetting(matrix: Matrix) -> float:
    """Return the mean drop from a task's best earlier score, over all but the last task."""
    *earlier, final = matrix
    return _mean(
        max(row[task] for row in earlier if task in row) - final[task] for task in list(final)[:-1]
    )


def backward_transfer(matrix: Matrix) -> float:
    """Return the mean change in score since a task was learnt, over all but the last task."""
    return _mean(matrix[-1][task] - score for task, score in _diagonal(matrix)[:-1])


def forward_transfer(matrix: Matrix, alone: Mapping[str, float]) -> float:
    """Return the forward transfer of eq. 10.

    This is the mean, from the second task on, of a task's score just after it was learnt minus its
    score when learnt `alone`.
    """
    return _mean(score - alone[task] for task, score in _diagonal(matrix)[1:])


def _diagonal(matrix: Matrix) -> list[tuple[str, float]]:
    return [list(row.items())[-1] for row in matrix]


def _mean(values: Iterable[float]) -> float:
    return fmean(list(values) or [0.0])
