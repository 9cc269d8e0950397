"""The selection stage (§4.2): which old tasks are most like the new one."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from trainables.lifelong.network import Weights
from trialtree import stage

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Selection:
    tasks: frozenset[str]
    similarities: dict[str, float]


def subspace_similarity(new: "Tensor", old: "Tensor") -> float:
    """Eq. 4 for orthonormal bases: |old old' new| / |new|, in the Frobenius norm.

    In the spectral norm, a single shared direction would make any two tasks score 1.
    """
    return float((old.T @ new).norm() / new.norm())


@stage
def select(basis: Weights, old_bases: dict[str, Weights], k: int) -> Selection:
    """The `k` most similar old tasks, or all if there are fewer. Ties go by name."""
    new = basis.load()["basis"]
    scores = {task: subspace_similarity(new, b.load()["basis"]) for task, b in old_bases.items()}
    ranking = sorted(scores, key=lambda task: (-scores[task], task))
    return Selection(frozenset(ranking[:k]), scores)
