"""The stages that trials share, as a tree over worker time."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from trialtree.core.console import duration
from trialtree.store.records import StageUse
from trialtree.store.sweep_reader import StoredSweep

MOST_KINDS, MOST_NAMED = 7, 40
BRIEF = 0.01
"""As a share of the mean trial's time."""


class Branch(NamedTuple):
    use: StageUse
    start: float
    """In seconds."""
    top: int
    trials: int
    """How many, from `top` on, go through it."""
    repeated: bool
    """Whether another branch has this stage too, and counts its time."""


def saving(sweep: StoredSweep) -> str | None:
    uses = [use for record in sweep.records.values() for use in record.stages]
    if not uses:
        return None
    distinct = {use.key: use.seconds for use in uses}
    once, unshared = sum(distinct.values()), sum(use.seconds for use in uses)
    share = f" ({1 - once / unshared:.0%})" if unshared else ""
    return (
        f"The trials used {len(uses):,} stages, of which {len(distinct):,} are distinct. Those "
        f"took {duration(once)}, against {duration(unshared)} unshared: "
        f"{duration(max(unshared - once, 0))} saved{share}."
    )


def branches(chains: Mapping[str, Sequence[StageUse]]) -> tuple[list[str], list[Branch]]:
    """The trials from top to bottom, and the tree.

    A trial's most shared stages come first and its briefest last, so that a small stage of its
    own, early on, doesn't split it off from all that it shares afterwards.
    """
    users = Counter(use.key for chain in chains.values() for use in chain)
    seconds = {use.key: use.seconds for chain in chains.values() for use in chain}
    brief = BRIEF * sum(seconds[key] * amount for key, amount in users.items()) / len(chains)
    order = sorted(users, key=lambda key: (seconds[key] < brief, -users[key]))
    ranks = {key: rank for rank, key in enumerate(order)}
    paths = {name: sorted(chain, key=lambda use: ranks[use.key]) for name, chain in chains.items()}
    names = sorted(paths, key=lambda name: [ranks[use.key] for use in paths[name]])
    found, seen, waiting = [], set(), [(0, 0.0, 0, [paths[name] for name in names])]
    while waiting:
        depth, start, top, members = waiting.pop()
        below = []
        for use, group in _split(members, depth):
            if use:
                found.append(Branch(use, start, top, len(group), use.key in seen))
                seen.add(use.key)
                below.append((depth + 1, start + use.seconds, top, group))
            top += len(group)
        waiting += reversed(below)
    return names, found


def _split(
    paths: list[list[StageUse]], depth: int
) -> Iterator[tuple[StageUse | None, list[list[StageUse]]]]:
    for key, members in groupby(paths, lambda path: path[depth].key if depth < len(path) else ""):
        group = list(members)
        yield group[0][depth] if key else None, group


def draw(sweep: StoredSweep, form: str) -> bytes:
    from matplotlib.collections import PolyCollection
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    from trialtree.report.figures.style import colour, saved, style

    chains = {sweep.trials[id_].name: r.stages for id_, r in sweep.records.items() if r.stages}
    names, found = branches(chains)
    seconds: dict[str, float] = {}
    for branch in found:
        kind = _kind(branch.use)
        seconds[kind] = seconds.get(kind, 0.0) + branch.use.seconds * branch.trials
    kinds = sorted(seconds, key=lambda kind: -seconds[kind])[:MOST_KINDS]
    colours = {kind: colour(index) for index, kind in enumerate(kinds)}
    with style():
        figure = Figure((9, 1.2 + 0.2 * min(max(len(names), 6), MOST_NAMED)), layout="constrained")
        axes, gap = figure.subplots(), 0.08 * (len(names) <= MOST_NAMED)
        corners = [
            [(b.start, top), (end, top), (end, bottom), (b.start, bottom)]
            for b in found
            for end, top, bottom in [
                (b.start + b.use.seconds, b.top + gap, b.top + b.trials - gap)
            ]
        ]
        fills = [(colours.get(_kind(b.use), "#999999"), 0.3 if b.repeated else 1.0) for b in found]
        longest, tall = max(corner[1][0] for corner in corners), len(names) / 150
        edges = [0.5 * (b.use.seconds > longest / 200 and b.trials > tall) for b in found]
        axes.add_collection(
            PolyCollection(corners, facecolors=fills, edgecolors="white", lw=edges)
        )
        axes.set(xlim=(0, longest * 1.02 or 1), ylim=(len(names), 0))
        named = names if len(names) <= MOST_NAMED else []
        axes.set_yticks([row + 0.5 for row in range(len(named))], named, size=7)
        axes.set(xlabel="seconds of worker time", ylabel="" if named else f"{len(names)} trials")
        axes.spines[["top", "right"]].set_visible(False)
        legend = colours | ({"others": "#999999"} if len(seconds) > len(kinds) else {})
        handles = [Patch(color=fill) for fill in legend.values()]
        figure.legend(handles, list(legend), loc="outside right center", frameon=False)
        return saved(figure, form, sweep.record.profile)


def _kind(use: StageUse) -> str:
    """A label is the scopes, the stage's name, and perhaps a number."""
    return use.label.rpartition("/")[2].partition("-")[0]
