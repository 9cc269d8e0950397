"""What a score matrix says. Row i holds the scores of tasks 1 to i, after learning task i."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

Matrix = Sequence[Mapping[str, float]]


def forgetting(matrix: Matrix) -> float:
    """The mean, over all tasks but the last, of the best earlier score less the final one."""
    *earlier, final = matrix
    return _mean(
        max(row[task] for row in earlier if task in row) - final[task] for task in list(final)[:-1]
    )


def backward_transfer(matrix: Matrix) -> float:
    """The mean, over all tasks but the last, of the final score less that when just learnt."""
    return _mean(matrix[-1][task] - score for task, score in _diagonal(matrix)[:-1])


def forward_transfer(matrix: Matrix, alone: Mapping[str, float]) -> float:
    """Eq. 10: the mean, from the second task on, of the score when just learnt less that alone."""
    return _mean(score - alone[task] for task, score in _diagonal(matrix)[1:])


def _diagonal(matrix: Matrix) -> list[tuple[str, float]]:
    return [list(row.items())[-1] for row in matrix]


def _mean(values: Iterable[float]) -> float:
    return fmean(list(values) or [0.0])
