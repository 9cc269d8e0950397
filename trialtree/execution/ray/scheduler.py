"""Decides which worker runs each waiting stage, and which worker groups start and end.

A shape is the size of a worker group. Ray places the groups, and the scheduler only reacts when
Ray has no room for one.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol

from trialtree.environment.machine import Scale, WorkerGroupSpec
from trialtree.errors import Failure
from trialtree.execution.request import Request

IDLE_SECONDS = 120.0
"""How long a worker group waits for a stage before it ends."""
GRACE_SECONDS = 5.0
"""How long it waits if another shape needs its room. A trial's next stage arrives sooner."""
PATIENCE_SECONDS = 60.0
"""How long busy groups may keep a stage from having any group, because a change is slow."""

Lack = Literal["GPUs", "other"]


class Room(Protocol):
    """What Ray has room for."""

    def fits(self, shape: WorkerGroupSpec, avoid: Iterable[str]) -> bool:
        """Return whether a group could run outside these places, once other groups have ended."""

    def lacks(self, shape: WorkerGroupSpec) -> Lack | None:
        """Return what is missing if a group of this shape waits for others to end."""

    def leaving(self) -> Mapping[str, bool]:
        """Return the nodes that take no more groups, and whether each is about to be ended."""

    def ends_too_soon(self, place: str, request: Request) -> bool:
        """Return whether the stage is known to outlast this node, but may not a new one."""

    def timed(self, request: Request, seconds: float) -> None:
        """Note how long a stage took. The store has its timing only later."""

    def retire(self, place: str) -> None:
        """Make a node leave once its groups have ended, so that the autoscaler replaces it."""


@dataclass(eq=False)
class Work:
    """A stage that is queued or running."""

    request: Request
    shape: WorkerGroupSpec
    """The shape of the groups that are started for it."""
    avoid: set[str] = field(default_factory=set)
    """The places where it must not run: nodes of a cluster, or GPUs of one machine."""
    waiters: dict[str, "asyncio.Future[Failure | None]"] = field(default_factory=dict)
    """The future of each trial that waits for the stage, by trial id."""
    attempts: int = 0
    has_saved: bool = False
    failed_in: set[str] = field(default_factory=set)
    error: Failure | None = None
    """The error of its last attempt, which stands if no other place can try it."""
    group: "Group | None" = None
    since: float = field(default_factory=lambda: time.monotonic())

    @property
    def ranks(self) -> int:
        """The number of workers that it runs on."""
        return self.request.group_spec.workers


@dataclass(eq=False)
class Group:
    """A worker group, from its request to Ray until its end."""

    shape: WorkerGroupSpec
    avoid: frozenset[str] = frozenset()
    """The places that it was asked to stay out of."""
    places: dict[int, str] = field(default_factory=dict)
    """The place of each rank that has arrived."""
    idle: dict[int, "asyncio.Future[Request | None]"] = field(default_factory=dict)
    running: dict[int, Work] = field(default_factory=dict)
    started: bool = False
    """Whether all its ranks have asked for a first stage."""
    closing: bool = False
    is_doomed: bool = False
    """Whether one of its nodes has been told that it is about to be ended."""
    withdraw: Callable[[], None] | None = None
    """Takes back its request to Ray."""
    changed: float = field(default_factory=lambda: time.monotonic())
    """When it last went from idle to busy, or back. Until it arrives, when it was last needed."""

    def is_for(self, work: Work, borrowing: bool = False) -> bool:
        """Return whether it can run `work`, now or once it has arrived.

        If `borrowing` is true, it may have more than the stage needs.
        """
        own, needed = self.shape, work.request.group_spec
        is_clear = work.avoid.isdisjoint(self.places.values())
        if self.closing or not (is_clear if self.places else work.avoid <= self.avoid):
            return False
        return own == work.shape or (
            borrowing
            and bool(self.places)
            and needed.workers in (1, own.workers)
            and own.cpus == needed.cpus  # Libraries read their number of threads only once.
            and own.gpus >= needed.gpus
            and (own.gpus <= 1 or needed.gpus in (0, own.gpus))  # A stage uses all that it sees.
            and (needed.workers == 1 or bool(own.gpus) == bool(needed.gpus))
            and own.memory >= needed.memory
        )

    def close(self) -> None:
        """Let each rank end as soon as it is idle."""
        self.closing = True
        while self.idle:
            self.idle.popitem()[1].set_result(None)


class Scheduler:
    """The waiting stages and the worker groups of a sweep. Stages are served oldest first."""

    def __init__(self, default: WorkerGroupSpec, scale: Scale, room: Room) -> None:
        self.default, self.scale, self.room = default, scale, room
        self.work: dict[str, Work] = {}
        self.groups: dict[str, Group] = {}
        self._blocked: dict[WorkerGroupSpec, Lack] = {}
        """The shapes that Ray has no room for."""
        self._starving: Work | None = None
        """The oldest stage that has no group, and can have none until another one ends."""
        self._evicted = 0.0

    @property
    def waiting(self) -> list[Work]:
        """The stages that a trial needs and no worker has taken, oldest first."""
        return [work for work in self.work.values() if work.waiters and not work.group]

    def assign(self) -> list[Work]:
        """Give waiting stages to idle workers, and return those stages.

        The ranks of a group run stages of one worker side by side.
        """
        now, assigned = time.monotonic(), []
        free = [group for group in self.groups.values() if group.started and group.idle]
        for work in self.waiting if free else ():
            able = [
                group
                for group in free
                if group.idle
                and group.is_for(work, work.shape in self._blocked)
                and not self._must_make_room(group, work, now)
                and not self._ending_too_soon(group, work)
            ]
            if not able:
                continue
            # A stage of one worker joins the fullest group, so that others stay whole.
            order = 1 if work.ranks == 1 else -1
            group = min(able, key=lambda g: (g.shape != work.shape, order * len(g.idle)))
            if len(group.idle) >= work.ranks:
                if not group.running:
                    group.changed = now
                for rank in sorted(group.idle)[: work.ranks]:
                    group.running[rank] = work
                    group.idle.pop(rank).set_result(work.request)
                work.group = group
                assigned.append(work)
            elif not group.running or now - group.changed > GRACE_SECONDS:
                free.remove(group)  # Later stages must not keep its ranks busy for ever.
        return assigned

    def rebalance(self) -> None:
        """Find the shapes that have no room, and end the groups that are idle or in their way."""
        now, waiting, groups = time.monotonic(), self.waiting, self.groups.values()
        if self.scale == "elastic":
            self._replace_nodes(waiting)
            self._withdraw_spare_groups(waiting, now)
        pending = {group.shape for group in groups if not group.places}
        contested = {
            work.shape
            for work in waiting
            if work.shape in pending and any(g.places and not g.is_for(work) for g in groups)
        }
        self._blocked = {shape: lack for shape in contested if (lack := self.room.lacks(shape))}
        stuck = [
            work
            for work in waiting
            if work.shape in self._blocked and self.room.fits(work.shape, work.avoid)
        ]
        self._starving = next(
            (w for w in stuck if not any(g.places and g.is_for(w, True) for g in groups)), None
        )
        idle = [g for g in groups if g.started and not (g.running or g.closing)]
        for group in sorted(idle, key=lambda group: group.changed):
            if now - group.changed > IDLE_SECONDS:
                group.close()
            # One group ends at a time, because that may be enough.
            elif now - max(group.changed, self._evicted) > GRACE_SECONDS and any(
                self._is_in_the_way(group, work) for work in stuck
            ):
                group.close()
                self._evicted = now

    def groups_to_start(self, trials: int) -> Iterator[Group]:
        """Yield the groups that the waiting stages need. Add each to `groups` before the next.

        `trials` is the number of open trials.
        """
        waiting = [work for work in self.waiting if not self._must_wait(work)]
        stages = Counter(work.shape for work in self.work.values() if work.waiters)
        for shape in dict.fromkeys(work.shape for work in waiting):
            own = [work for work in waiting if work.shape == shape]
            # Groups are slow to start, so the sweep's own shape gets as many as the open trials
            # may need. Cloud nodes cost money, so there one starts only for a waiting stage.
            eager = shape == self.default and self.scale != "elastic"
            wanted = min(shape.capacity, trials if eager else stages[shape])
            if shape not in self._blocked:
                avoid = frozenset(set.intersection(*(work.avoid for work in own)))
                for _ in range(wanted - sum(g.shape == shape for g in self.groups.values())):
                    yield Group(shape, avoid)
            for work in own:
                groups = [group for group in self.groups.values() if group.shape == shape]
                if work.avoid and not any(g.is_for(work) or _is_ending(g) for g in groups):
                    yield Group(shape, frozenset(work.avoid))

    def _replace_nodes(self, waiting: list[Work]) -> None:
        """Close the groups of nodes that are leaving, and retire the nodes that are too old."""
        leaving = self.room.leaving()
        for group in self.groups.values():
            if verdicts := [leaving[p] for p in group.places.values() if p in leaving]:
                group.is_doomed |= any(verdicts)
                group.close()
            elif group.started and group.idle and not group.running:
                old = [self._ending_too_soon(group, w) for w in waiting if group.is_for(w)]
                if old and all(old):
                    for place in old[0]:
                        self.room.retire(place)
                    group.close()

    def _ending_too_soon(self, group: Group, work: Work) -> set[str]:
        """Return the group's nodes that would cut `work` off. One that saves loses nothing."""
        places = set() if work.has_saved else set(group.places.values())
        return {place for place in places if self.room.ends_too_soon(place, work.request)}

    def _withdraw_spare_groups(self, waiting: list[Work], now: float) -> None:
        """Stop asking for the nodes of groups whose stages other groups have taken."""
        needed = Counter(work.shape for work in waiting)
        for group in self.groups.values():
            if group.places or group.closing:
                continue
            needed[group.shape] -= 1
            if needed[group.shape] >= 0 or any(w.avoid and group.is_for(w) for w in waiting):
                group.changed = now
            elif now - group.changed > IDLE_SECONDS and group.withdraw:
                group.close()
                group.withdraw()

    def _is_in_the_way(self, group: Group, work: Work) -> bool:
        """Return whether `work` can't use the group, but may need what it holds."""
        return (
            self._competes(group.shape, work)
            and not group.is_for(work, borrowing=True)
            and not work.avoid.issuperset(group.places.values())
        )

    def _competes(self, shape: WorkerGroupSpec, work: Work) -> bool:
        return bool(shape.gpus) or self._blocked.get(work.shape) != "GPUs"

    def _must_make_room(self, group: Group, work: Work, now: float) -> bool:
        """Return whether the group must leave `work` alone, and go idle for an older stage."""
        starving = self._starving
        return (
            starving is not None
            and starving.since < min(work.since, now - PATIENCE_SECONDS)
            and self._is_in_the_way(group, starving)
        )

    def _must_wait(self, work: Work) -> bool:
        """Return whether a new group for `work` would take the room of an older stage."""
        starving = self._starving
        return (
            starving is not None
            and starving.since < work.since
            and self._competes(work.shape, starving)
        )


def _is_ending(group: Group) -> bool:
    """Return whether the group is about to end, and so to leave room for another."""
    return group.closing and not group.running
