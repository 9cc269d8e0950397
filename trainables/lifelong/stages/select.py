"""The selection stage (§4.2), which finds the old tasks most similar to the new one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from trainables.common.finite import is_finite
from trainables.lifelong.network import Weights
from trainables.lifelong.stages.initialise import Counts, cosine
from trialtree import Function, stage

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Kept:
    """What is stored about a task for selection. Only the fields the measure reads are set."""

    counts: Counts | None = None
    representations: Weights | None = None
    n: int | None = None
    basis: Weights | None = None


@dataclass(frozen=True)
class Traits:
    """The information about a task that a similarity measure receives."""

    name: str
    word_counts: dict[str, int]
    """The counts of the lower-cased words in the task's training inputs and outputs."""
    representations: "Tensor"
    """The representations of n training inputs, one per row, in float64."""
    basis: "Tensor"
    """An orthonormal basis of the task's input subspace, one vector per column, in float64."""


@dataclass(frozen=True)
class Selection:
    """The selected old tasks, and the similarity of every old task to the new one."""

    tasks: frozenset[str]
    similarities: dict[str, float]


def subspace_similarity(new: "Tensor", old: "Tensor") -> float:
    """Return the similarity of eq. 4 for orthonormal bases: |old old' new| / |new|.

    This uses the Frobenius norm. With the spectral norm, a single shared direction would give any
    two tasks a similarity of 1.
    """
    return float((old.T @ new).norm() / new.norm())


def representation_similarity(new: "Tensor", old: "Tensor") -> float:
    """Return the mean cosine over all pairs of a row of `new` and a row of `old` (footnote 3)."""
    from torch.nn.functional import normalize

    return float(normalize(new).mean(0) @ normalize(old).mean(0))


MEASURES: dict[str, Callable[[Traits, Traits], float]] = {
    "subspace": lambda new, old: subspace_similarity(new.basis, old.basis),
    "frequency": lambda new, old: cosine(new.word_counts, old.word_counts),
    "representation": lambda new, old: representation_similarity(
        new.representations, old.representations
    ),
}


@stage
def select(measure: Function | str, task: str, kept: dict[str, Kept], k: int) -> Selection:
    """Select the `k` other tasks in `kept` that are most similar to `task`.

    All are selected if there are fewer than `k`. Ties are broken by name.
    """
    traits = {name: _load(name, about) for name, about in kept.items()}
    new, compare = traits.pop(task), MEASURES[measure] if isinstance(measure, str) else measure
    scores = {name: _checked(compare(new, old), measure) for name, old in traits.items()}
    ranking = sorted(scores, key=lambda name: (-scores[name], name))
    return Selection(frozenset(ranking[:k]), scores)


def _load(name: str, kept: Kept) -> Traits:
    import torch

    empty = torch.empty(0, 0)
    states = kept.representations.load()["representations"] if kept.representations else empty
    return Traits(
        name,
        kept.counts.load() if kept.counts else {},
        states[: kept.n].double(),
        kept.basis.load()["basis"] if kept.basis else empty,
    )


def _checked(score: Any, measure: Function | str) -> float:
    if is_finite(score):
        return float(score)
    raise ValueError(f"the similarity measure {measure} returned {score!r}, not a finite number")
