"""Seeded subsets. Each is the start of one ranking, so a smaller draw lies within a larger."""

from collections import Counter
from collections.abc import Iterable, Sequence

from trainables.data.corpus import Split
from trainables.seeds import derive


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


def deal(total: int, split: Split, seed: int) -> list[int]:
    """One split's share of rows that are dealt 8:1:1, in ascending order."""
    order, tenth = _ranked(range(total), seed), max(1, total // 10)
    shares = {
        "test": order[:tenth],
        "valid": order[tenth : 2 * tenth],
        "train": order[2 * tenth :],
    }
    return sorted(shares[split])


def _ranked(items: Iterable[int], seed: int) -> list[int]:
    # By hash, which unlike a library's shuffle is the same in every version.
    return sorted(items, key=lambda item: derive(seed, item))
