"""Seeded subsets of rows.

Each subset is a prefix of one seeded ranking, so a smaller draw is contained in a larger one.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypeVar

from trainables.common.seeds import derive
from trainables.data.corpus import Split

Key = TypeVar("Key", int, str)


def rows(indices: Sequence[int], count: int, seed: int) -> list[int]:
    """Draw `count` of the indices, or all if there are fewer, and return them sorted."""
    return sorted(_ranked(indices, seed)[:count])


def groups(group_of_row: Sequence[int], count: int, seed: int) -> list[int]:
    """Draw complete groups until they have `count` rows, and return the rows' sorted indices.

    The last group drawn may take the total above `count`.
    """
    sizes = Counter(group_of_row)
    chosen = set()
    for group in _ranked(sizes, seed):
        if count <= 0:
            break
        chosen.add(group)
        count -= sizes[group]
    return [index for index, group in enumerate(group_of_row) if group in chosen]


def assign_splits(
    group_of_row: Sequence[Key], held_out: Sequence[Split], seed: int, share: float = 0.1
) -> dict[Split, list[int]]:
    """Assign every group to one split, and return the row indices of each split.

    Each held-out split gets the fraction `share` of the groups, and at least one. The training
    split gets the rest.
    """
    order = _ranked(set(group_of_row), seed)
    count = max(1, int(round(len(order) * share, 6)))
    held_out_groups = order[: count * len(held_out)]
    split_of = {group: held_out[i // count] for i, group in enumerate(held_out_groups)}
    splits: dict[Split, list[int]] = {"train": [], **{split: [] for split in held_out}}
    for index, group in enumerate(group_of_row):
        splits[split_of.get(group, "train")].append(index)
    return splits


def _ranked(items: Iterable[Key], seed: int) -> list[Key]:
    # Sort by hash, because a library's shuffle may change between its versions.
    return sorted(items, key=lambda item: derive(seed, item))
