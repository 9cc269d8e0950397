"""A task's input subspace (§4.2)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from trainables.lifelong.network import Weights
from trialtree import Blob, stage

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Subspace:
    """An orthonormal basis of a task's input subspace, and its number of vectors."""

    basis: Weights
    rank: int


def leading_basis(matrix: "Tensor", epsilon: float) -> "Tensor":
    """Return the fewest left-singular vectors of R for which |R_k|² ≥ epsilon |R|².

    R is `matrix`, which has one sample per column.
    """
    import torch

    vectors, values, _ = torch.linalg.svd(matrix, full_matrices=False)
    energy = values.square().cumsum(0)
    basis: Tensor = vectors[:, : int((energy < epsilon * energy[-1]).sum()) + 1]
    return basis


@stage
def find_subspace(representations: Weights, n: int, epsilon: float, centre: bool) -> Subspace:
    """Return the subspace of the first `n` representations, optionally after centring them."""
    matrix = representations.load()["representations"][:n].double().T
    basis = leading_basis(matrix - matrix.mean(1, keepdim=True) if centre else matrix, epsilon)
    return Subspace(Blob({"basis": basis}), basis.shape[1])
