"""The coefficients that expansion starts from (eq. 3)."""

import math
from collections.abc import Mapping
from typing import Any

from trainables.common.finite import is_finite
from trainables.lifelong.network import Route, module_name
from trialtree import Blob, Function, stage

Counts = Blob[dict[str, int]]


def cosine(a: Mapping[str, int], b: Mapping[str, int]) -> float:
    """Return the cosine similarity of two word counts, or 0 if they share no word."""
    dot = sum(count * b.get(word, 0) for word, count in a.items())
    return dot / (math.hypot(*a.values()) * math.hypot(*b.values())) if dot else 0.0


def initial_coefficients(
    selected: Mapping[str, str], similarity: Mapping[str, float], new: str
) -> dict[str, float]:
    """Return the initial coefficients of one layer (eq. 3).

    `selected` maps each old task to its module in this layer. An old module starts at the highest
    similarity among the tasks that use it. The `new` module starts at the lowest of those values.
    """
    old = {
        module: max(similarity[task] for task in selected if selected[task] == module)
        for module in sorted(set(selected.values()))
    }
    return old | {new: min(old.values())}


@stage
def initialise(
    task: str,
    counts: Counts,
    old_counts: dict[str, Counts],
    selected: dict[str, tuple[str, ...]],
    own_rule: Function | None = None,
    scale: float = 1.0,
) -> Route:
    """Return a route with every old module and one new module in each layer.

    The coefficients come from eq. 3 or from `own_rule`, and are multiplied by `scale`.
    """
    words = counts.load()
    similarity = {old: cosine(words, old_words.load()) for old, old_words in old_counts.items()}
    rule, layers = own_rule or initial_coefficients, []
    for index, modules in enumerate(zip(*selected.values(), strict=True)):
        new = module_name(task, index)
        start = rule(dict(zip(selected, modules, strict=True)), dict(similarity), new)
        start = _checked(start, [*sorted(set(modules)), new], rule)
        layers.append({module: scale * value for module, value in start.items()})
    return Route(task, tuple(layers))


def _checked(start: Any, modules: list[str], rule: object) -> dict[str, float]:
    if not (
        isinstance(start, Mapping)
        and set(start) == set(modules)
        and all(map(is_finite, start.values()))
    ):
        raise ValueError(
            f"the initialisation {rule} returned {start!r}, not a dict with a finite number for "
            f"each of {', '.join(modules)}"
        )
    return {module: float(start[module]) for module in modules}


def fixed_coefficients(task: str, selected: Mapping[str, tuple[str, ...]], c: float) -> Route:
    """Return ACM's initial route, with +c for each old module and -c for the new one."""
    layers = [
        dict.fromkeys(sorted(set(modules)), c) | {module_name(task, index): -c}
        for index, modules in enumerate(zip(*selected.values(), strict=True))
    ]
    return Route(task, tuple(layers))
