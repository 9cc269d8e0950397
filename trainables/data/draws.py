"""Seeded subsets. Each is the start of one ranking, so a smaller draw lies within a larger."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypeVar

from trainables.common.seeds import derive
from trainables.data.corpus import Split

Key = TypeVar("Key", int, str)


def rows(indices: Sequence[int], count: int, seed: int) -> list[int]:
    """`count` of the indices, or all if there are fewer, in ascending order."""
    return sorted(_ranked(indices, seed)[:count])


def groups(group_of_row: Sequence[int], count: int, seed: int) -> list[int]:
    """The rows of whole groups, in ascending order. The last group drawn may overshoot `count`."""
    sizes = Counter(group_of_row)
    chosen = set()
    for group in _ranked(sizes, seed):
        if count <= 0:
            break
        chosen.add(group)
        count -= sizes[group]
    return [index for index, group in enumerate(group_of_row) if group in chosen]


def deal(
    group_of_row: Sequence[Key], held_out: Sequence[Split], seed: int, share: float = 0.1
) -> dict[Split, list[int]]:
    """Each held-out split gets `share` of the groups, and at least one. Training gets the rest."""
    order = _ranked(set(group_of_row), seed)
    count = max(1, int(round(len(order) * share, 6)))
    owner = {group: held_out[i // count] for i, group in enumerate(order[: count * len(held_out)])}
    dealt: dict[Split, list[int]] = {"train": [], **{split: [] for split in held_out}}
    for index, group in enumerate(group_of_row):
        dealt[owner.get(group, "train")].append(index)
    return dealt


def _ranked(items: Iterable[Key], seed: int) -> list[Key]:
    # By hash, which unlike a library's shuffle is the same in every version.
    return sorted(items, key=lambda item: derive(seed, item))
