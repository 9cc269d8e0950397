"""Task orders: those of the paper's Table 5, and random ones where the paper gives none."""

from collections.abc import Iterable

from trainables.common.seeds import derive

ORDERS: dict[str, tuple[str, ...]] = {
    "similar-1": ("e2e", "res", "hotel", "tv", "laptop"),
    "similar-2": ("e2e", "tv", "res", "laptop", "hotel"),
    "similar-3": ("res", "hotel", "e2e", "laptop", "tv"),
    "similar-4": ("laptop", "hotel", "res", "tv", "e2e"),
    "random-1": ("woz", "cnn", "e2e", "res", "hotel"),
    "random-2": ("e2e", "sql", "hotel", "woz", "res"),
    "random-3": ("cnn", "hotel", "sql", "e2e", "woz"),
    "random-4": ("e2e", "woz", "laptop", "sql", "tv"),
}

SIMILAR = frozenset(ORDERS["similar-1"])
"""The five NLG tasks. An order with no other task belongs to the paper's "similar" scenario."""

SEED = 1
_EIGHT = sorted({task for order in ORDERS.values() for task in order})
_OTHER_TYPES = ("sst", "srl", "squad")


def _shuffled(tasks: Iterable[str], purpose: str) -> tuple[str, ...]:
    return tuple(sorted(tasks, key=lambda task: derive(SEED, purpose, task)))


DRAWN = {f"long-{i}": _shuffled(_EIGHT, f"long-{i}") for i in (1, 2, 3)} | {
    f"types-{i}": _shuffled([*_OTHER_TYPES, *_shuffled(_EIGHT, f"others-{i}")[:2]], f"types-{i}")
    for i in (1, 2, 3)
}
"""The orders for Figure 3 and Table 8, drawn from `SEED`."""
ORDERS |= DRAWN
