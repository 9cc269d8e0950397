"""The coefficients that expansion starts from, eq. 3."""

import math
from collections.abc import Mapping

from trainables.lifelong.network import Route, module_name
from trialtree import Blob, stage

Counts = Blob[dict[str, int]]


def cosine(a: Mapping[str, int], b: Mapping[str, int]) -> float:
    dot = sum(count * b.get(word, 0) for word, count in a.items())
    return dot / (math.hypot(*a.values()) * math.hypot(*b.values())) if dot else 0.0


def initial_coefficients(
    selected: Mapping[str, str], similarity: Mapping[str, float], new: str
) -> dict[str, float]:
    """Eq. 3 for one layer, in which each old task has `selected` a module.

    An old module starts at the highest similarity among its tasks, the new one at the lowest of
    those values.
    """
    old = {
        module: max(similarity[task] for task in selected if selected[task] == module)
        for module in sorted(set(selected.values()))
    }
    return old | {new: min(old.values())}


@stage
def initialise(
    task: str, counts: Counts, old_counts: dict[str, Counts], selected: dict[str, tuple[str, ...]]
) -> Route:
    """Every old module and a new one, in each layer."""
    words = counts.load()
    similarity = {old: cosine(words, theirs.load()) for old, theirs in old_counts.items()}
    layers = [
        initial_coefficients(
            dict(zip(selected, modules, strict=True)), similarity, module_name(task, index)
        )
        for index, modules in enumerate(zip(*selected.values(), strict=True))
    ]
    return Route(task, tuple(layers))


def fixed_coefficients(task: str, selected: Mapping[str, tuple[str, ...]], c: float) -> Route:
    """ACM's start, for the ablation: +c for old modules and -c for the new one."""
    layers = [
        dict.fromkeys(sorted(set(modules)), c) | {module_name(task, index): -c}
        for index, modules in enumerate(zip(*selected.values(), strict=True))
    ]
    return Route(task, tuple(layers))
