"""The selection stage (§4.2): which old tasks are most like the new one."""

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
    """What outlives a task for the sake of selection: as much as the measure reads."""

    counts: Counts | None = None
    representations: Weights | None = None
    n: int | None = None
    basis: Weights | None = None


@dataclass(frozen=True)
class Traits:
    """A task, as a similarity measure sees it."""

    name: str
    word_counts: dict[str, int]
    """Of its training inputs and outputs, in lower case."""
    representations: "Tensor"
    """Of n training inputs, one a row, in float64."""
    basis: "Tensor"
    """Of its input subspace, one vector a column, in float64."""


@dataclass(frozen=True)
class Selection:
    tasks: frozenset[str]
    similarities: dict[str, float]


def subspace_similarity(new: "Tensor", old: "Tensor") -> float:
    """Eq. 4 for orthonormal bases: |old old' new| / |new|, in the Frobenius norm.

    In the spectral norm, a single shared direction would make any two tasks score 1.
    """
    return float((old.T @ new).norm() / new.norm())


def representation_similarity(new: "Tensor", old: "Tensor") -> float:
    """Footnote 3: the mean cosine over all pairs of a row of `new` and a row of `old`."""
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
    """The `k` others of `kept` most like `task`, or all if there are fewer. Ties go by name."""
    traits = {name: _load(name, about) for name, about in kept.items()}
    new, compare = traits.pop(task), MEASURES[measure] if isinstance(measure, str) else measure
    scores = {name: _checked(compare(new, old), measure) for name, old in traits.items()}
    ranking = sorted(scores, key=lambda name: (-scores[name], name))
    return Selection(frozenset(ranking[:k]), scores)


def _load(name: str, kept: Kept) -> Traits:
    import torch

    nothing = torch.empty(0, 0)
    states = kept.representations.load()["representations"] if kept.representations else nothing
    return Traits(
        name,
        kept.counts.load() if kept.counts else {},
        states[: kept.n].double(),
        kept.basis.load()["basis"] if kept.basis else nothing,
    )


def _checked(score: Any, measure: Function | str) -> float:
    if is_finite(score):
        return float(score)
    raise ValueError(f"the similarity measure {measure} returned {score!r}, not a finite number")
