"""Draws the stages that trials share as a tree along an axis of worker time."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from trialtree.core.console import duration
from trialtree.store.records import StageUse
from trialtree.store.sweep_reader import StoredSweep
from trialtree.sweep_file.titles import profile_of

MAX_KINDS, MAX_NAMED = 7, 40
BRIEF = 0.01
"""A stage counts as brief if it takes less than this fraction of the mean trial's time."""


class Branch(NamedTuple):
    """One block of the tree: a stage that one or more adjacent trials use."""

    use: StageUse
    start: float
    """The block's position on the time axis, in seconds."""
    top: int
    """The row of the first trial that uses the stage."""
    trials: int
    """The number of consecutive trials, starting at `top`, that use the stage."""
    repeated: bool
    """Whether the stage also appears in another branch, where its time is counted."""


def saving(sweep: StoredSweep) -> str | None:
    """Describe how much time sharing saved, or return None if the trials used no stages."""
    uses = [use for record in sweep.records.values() for use in record.stages]
    if not uses:
        return None
    distinct = {use.key: use.seconds for use in uses}
    once, unshared = sum(distinct.values()), sum(use.seconds for use in uses)
    share = f" ({1 - once / unshared:.0%})" if unshared else ""
    return (
        f"The trials used {len(uses):,} stages, of which {len(distinct):,} are distinct. "
        f"Computing each once took {duration(once)}, compared with {duration(unshared)} without "
        f"sharing, a saving of {duration(max(unshared - once, 0))}{share}."
    )


def branches(chains: Mapping[str, Sequence[StageUse]]) -> tuple[list[str], list[Branch]]:
    """Return the trials' names from top to bottom, and the blocks of the tree.

    Each trial's most widely shared stages come first and its brief stages last. Otherwise a short
    unshared stage early in a trial would separate it from everything that it shares later.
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
    """Group adjacent paths by their stage at `depth`, which is None for paths that have ended."""
    for key, members in groupby(paths, lambda path: path[depth].key if depth < len(path) else ""):
        group = list(members)
        yield group[0][depth] if key else None, group


def draw(sweep: StoredSweep, form: str) -> bytes:
    """Draw the tree of shared stages, and return the image in the file type `form`."""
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
    kinds = sorted(seconds, key=lambda kind: -seconds[kind])[:MAX_KINDS]
    colours = {kind: colour(index) for index, kind in enumerate(kinds)}
    with style():
        figure = Figure((9, 1.2 + 0.2 * min(max(len(names), 6), MAX_NAMED)), layout="constrained")
        axes = figure.subplots()
        gap = 0.08 if len(names) <= MAX_NAMED else 0.0
        corners = []
        for branch in found:
            start, end = branch.start, branch.start + branch.use.seconds
            top, bottom = branch.top + gap, branch.top + branch.trials - gap
            corners.append([(start, top), (end, top), (end, bottom), (start, bottom)])
        fills = [(colours.get(_kind(b.use), "#999999"), 0.3 if b.repeated else 1.0) for b in found]
        longest, tall = max(corner[1][0] for corner in corners), len(names) / 150
        # A white edge would hide a very small block.
        edges = [0.5 if b.use.seconds > longest / 200 and b.trials > tall else 0.0 for b in found]
        axes.add_collection(
            PolyCollection(corners, facecolors=fills, edgecolors="white", lw=edges)
        )
        axes.set(xlim=(0, longest * 1.02 or 1), ylim=(len(names), 0))
        named = names if len(names) <= MAX_NAMED else []
        axes.set_yticks([row + 0.5 for row in range(len(named))], named, size=7)
        axes.set(xlabel="seconds of worker time", ylabel="" if named else f"{len(names)} trials")
        axes.spines[["top", "right"]].set_visible(False)
        legend = colours | ({"others": "#999999"} if len(seconds) > len(kinds) else {})
        handles = [Patch(color=fill) for fill in legend.values()]
        figure.legend(handles, list(legend), loc="outside right center", frameon=False)
        return saved(figure, form, profile_of(sweep.record))


def _kind(use: StageUse) -> str:
    """Return the stage's name: its label without the scopes and any trailing number."""
    return use.label.rpartition("/")[2].partition("-")[0]
