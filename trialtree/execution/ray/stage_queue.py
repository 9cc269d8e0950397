"""The Ray actor through which a sweep's drivers, workers and main process communicate."""

import asyncio
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from trialtree.core.trial import Trial
from trialtree.environment.machine import Scale, WorkerGroupSpec
from trialtree.errors import Failure
from trialtree.execution import events
from trialtree.execution.ray.driver_demand import DriverDemand
from trialtree.execution.ray.failed_starts import FailedStarts
from trialtree.execution.ray.scheduler import Group, Room, Scheduler, Work
from trialtree.execution.request import Request
from trialtree.store.backends.s3 import Keys

ATTEMPTS = 3
"""The limit on a stage's attempts. A checkpoint resets the count."""
STRIKES = 2
"""A stage function avoids a place once this many calls in a row failed there and not elsewhere."""
PRUNED = Failure("No trial needs the stage.", "pruned")
"""The outcome of a stage if it or its trial was pruned."""
LOST = "lost a worker (killed, crashed, preempted or out of memory)"
CUT_OFF = "was cut off by a time limit or a preemption"


@dataclass(frozen=True)
class Poll:
    """What has happened since the last poll, and what the main process must do."""

    events: list[events.Event]
    start: dict[str, tuple[WorkerGroupSpec, frozenset[str]]]
    """The shape of each group to start and the places that it must avoid, by its name."""
    gpus: float
    """The number of GPUs that worker groups hold."""
    busy_gpus: float
    """The number of GPUs on which stages run."""
    doomed: set[str]
    """The keys of the running stages that must save now, because their nodes are about to end."""
    problem: str | None
    """Why a node can't work for the sweep, which must then stop."""
    drivers: int
    """The number of trials to run at once."""


class StageQueue:
    """A queue that holds each requested stage once, for as long as any trial waits for it.

    Drivers call `compute`, workers call `take`, and the main process calls `poll` and `answer`.
    """

    def __init__(
        self,
        default: WorkerGroupSpec,
        scale: Scale,
        room: Room,
        early: Sequence[str] = (),
        most_groups: float = math.inf,
    ) -> None:
        """`early` names the groups of the `default` shape that are already being started.

        Beyond `most_groups`, a group starts only if a stage could not run without it.
        """
        self._most_groups = most_groups
        self._scheduler = Scheduler(default, scale, room)
        self._work, self._groups = self._scheduler.work, self._scheduler.groups
        self._groups.update({name: Group(default) for name in early})
        self._demand, self._has_begun = DriverDemand(default), False
        self._trials: dict[str, Trial] = {}
        self._pruned: set[str] = set()
        self._errors: dict[str, Failure] = {}
        self._credentials: Keys = {}
        self._groups_started = 0
        self._failed_starts: dict[WorkerGroupSpec, FailedStarts] = defaultdict(FailedStarts)
        self._strikes: dict[str, Counter[str]] = defaultdict(Counter)
        self._problem: str | None = None
        self._events: list[events.Event] = []
        # `_unread` covers the events that are not yet polled, and `_unanswered` the last poll's.
        self._unread, self._unanswered = asyncio.Event(), asyncio.Event()
        self._urgent = asyncio.Event()
        """Set when others wait for what the main process does after its next poll."""

    async def trial(self, trial_id: str) -> Trial:
        """Return the trial that a driver is to run."""
        self._has_begun = True
        return self._trials[trial_id]

    async def emit(self, *new_events: events.Event) -> None:
        """Keep events until the main process next polls."""
        self._events += new_events
        for event in new_events:
            if isinstance(event, events.TrialEnded):
                self._trials.pop(event.trial, None)
                self._urgent.set()
            elif isinstance(event, events.StageSaved) and event.key in self._work:
                self._work[event.key].attempts, self._work[event.key].has_saved = 0, True

    async def credentials(self) -> Keys:
        """Return the sweep's credentials for an S3 store, for drivers and workers."""
        return self._credentials

    async def set_credentials(self, keys: Keys) -> None:
        """Replace the credentials that drivers and workers use for an S3 store."""
        self._credentials = keys

    async def wait_for_answer(self) -> None:
        """Block a driver until the main process has polled and answered all events so far."""
        self._urgent.set()
        await self._unread.wait()

    async def compute(
        self, trial_id: str, request: Request, *new_events: events.Event
    ) -> Failure | None:
        """Request a stage for a driver, and wait until it is committed.

        Return None on success, or else the `Failure`. `new_events` are emitted first.
        """
        await self.emit(*new_events)
        if trial_id in self._pruned:
            return PRUNED
        if request.key in self._errors:
            return self._errors[request.key]
        if request.key not in self._work:
            shape = request.group_spec.host(self._scheduler.default, self._scheduler.scale)
            avoid = {place for place, n in self._strikes[request.stage].items() if n >= STRIKES}
            self._work[request.key] = Work(request, shape, avoid)
        outcome = self._work[request.key].waiters.setdefault(trial_id, asyncio.Future())
        self._assign()
        return await asyncio.shield(outcome)

    async def requested(self, name: str, withdraw: Callable[[], None]) -> None:
        """Record how to take back a group's request for its nodes."""
        if group := self._groups.get(name):
            group.withdraw = withdraw

    async def arrive(self, name: str, rank: int, place: str) -> None:
        """Record a new worker's node or, on one machine, its GPU if it has one."""
        if group := self._groups.get(name):
            group.places[rank] = place

    async def refuse(self, problem: str) -> None:
        """Stop the sweep, because a new worker has found that its node is unusable."""
        self._problem = problem

    async def take(
        self, name: str, rank: int, done: tuple[str, float | None] | None = None
    ) -> Request | None:
        """Return a worker's next stage, or None if the worker should end.

        `done` holds the key and the seconds of the stage that it has just committed, if any.
        """
        if done:
            await self.finish(name, *done, None)
        if (group := self._groups.get(name)) is None or group.closing:
            return None
        request = group.idle[rank] = asyncio.Future[Request | None]()
        if not group.started and len(group.idle) == group.shape.workers:
            group.started, group.changed = True, time.monotonic()
            self._failed_starts[group.shape].clear()
        self._assign()
        return await asyncio.shield(request)

    async def wanted(self, key: str) -> bool:
        """Return whether any trial still waits for the stage."""
        return key in self._work and bool(self._work[key].waiters)

    async def finish(
        self, name: str, key: str, seconds: float | None, error: Failure | None
    ) -> None:
        """Record that a group's stage ended. If several ranks report it, the first one counts."""
        if not (work := self._release(name, key, seconds, error)):
            return
        if error == PRUNED:  # It stays queued, because another trial may have requested it since.
            work.attempts -= 1
            self._assign()
            return
        if not error:
            strikes, places = self._strikes[work.request.stage], self._groups[name].places.values()
            if seconds is not None:
                self._scheduler.room.timed(work.request, seconds)
            strikes.update(work.failed_in)
            for place in places:
                del strikes[place]
        self._settle(work, error)

    async def retry(
        self, name: str, key: str, error: str, cause: str, *, only_elsewhere: bool = False
    ) -> None:
        """Queue a stage again after a failure, or fail it if it has no attempts left.

        It goes to another place if there is one. If not, and `only_elsewhere` is true, it fails.
        """
        if not (work := self._release(name, key, None, failure := Failure(error))):
            return
        places = set(self._groups[name].places.values()) - {""}
        if self._groups[name].is_doomed:
            cause, only_elsewhere = CUT_OFF, False
        if cause in (LOST, CUT_OFF) and self._scheduler.scale == "elastic":
            places = set()  # The autoscaler replaces a lost node, and another one costs money.
        work.failed_in |= places
        work.avoid |= places
        work.error = failure if only_elsewhere else None
        if work.attempts >= ATTEMPTS:
            note = f"It {cause} {ATTEMPTS} times."
            self._settle(work, work.error or Failure(error.strip(), note=note))
        elif only_elsewhere and not (places and self._scheduler.room.fits(work.shape, work.avoid)):
            self._settle(work, failure)
        else:
            self._events.append(events.StageRetried(key, cause))
            self._assign()

    async def end(self, name: str, error: str | None) -> None:
        """Record that a group has ended, and retry its stages if it died with this error."""
        group, scale = self._groups[name], self._scheduler.scale
        was_closed = group.closing
        group.close()
        for work in dict.fromkeys(group.running.values()):
            # Ray can't say how a worker died, but a worker can say how its child did.
            work.request = replace(work.request, fresh=True)
            await self.retry(name, work.request.key, error or "", LOST)
        del self._groups[name]
        if group.started:
            self._failed_starts[group.shape].clear()
        elif error and not was_closed:
            nodes = set() if scale == "machine" else set(group.places.values())
            self._failed_starts[group.shape].add(nodes, error)

    async def poll(self, trials: int, wait: float = 0.0) -> Poll:
        """Return the news since the last poll, after `wait` seconds or as soon as any is urgent.

        `trials` is the number of open trials.
        """
        if wait:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._urgent.wait(), wait)
        self._urgent.clear()
        self._settle_hopeless()
        self._scheduler.rebalance()
        self._assign()
        start = {}
        for group in self._scheduler.groups_to_start(trials) if trials else ():
            if self._can_start(group.shape) and self._has_memory_for(group):
                self._groups_started += 1
                name = f"group-{self._groups_started}"
                self._groups[name] = group
                start[name] = group.shape, group.avoid | self._failed_starts[group.shape].unusable
        new_events, self._events = self._events, []
        self._unanswered, self._unread = self._unread, asyncio.Event()
        gpus = sum(len(group.places) * group.shape.gpus for group in self._groups.values())
        running = [(g, work) for g in self._groups.values() for work in g.running.values()]
        busy = sum(work.request.group_spec.gpus for _, work in running)
        doomed = {work.request.key for group, work in running if group.is_doomed}
        return Poll(new_events, start, gpus, busy, doomed, self._problem, self._demand.drivers)

    async def answer(self, trials: list[Trial], pruned: list[str]) -> None:
        """Register the trials to start and to prune. The main process calls it after each poll."""
        self._trials |= {trial.id: trial for trial in trials}
        self._pruned.update(pruned)
        if pruned:
            for work in self._work.values():
                for trial_id in self._pruned.intersection(work.waiters):
                    work.waiters.pop(trial_id).set_result(PRUNED)
        self._unanswered.set()

    def _assign(self) -> None:
        for work in self._scheduler.assign():
            work.attempts += 1
            self._events.append(events.StageStarted(work.request.key))
        if self._has_begun:
            default = self._scheduler.default
            self._demand.note(sum(work.shape == default for work in self._work.values()))

    def _release(
        self, name: str, key: str, seconds: float | None, error: Failure | None
    ) -> Work | None:
        """Take a stage from its group and return it, unless another rank has done so."""
        work, group = self._work.get(key), self._groups.get(name)
        if not (work and group and work.group is group):
            return None
        work.group = None
        group.running = {rank: w for rank, w in group.running.items() if w is not work}
        if not group.running:
            group.changed = time.monotonic()
        # The other ranks may be stuck in a collective, or the GPU in a bad state.
        if error and (work.ranks > 1 or (work.request.group_spec.gpus and error != PRUNED)):
            group.close()
        self._events.append(events.StageEnded(key, seconds))
        return work

    def _has_memory_for(self, new: Group) -> bool:
        groups = self._groups.values()
        is_needed = bool(new.avoid) or all(group.shape != new.shape for group in groups)
        return is_needed or len(groups) < self._most_groups

    def _can_start(self, shape: WorkerGroupSpec) -> bool:
        failed = self._failed_starts[shape]
        fits = not failed.unusable or self._scheduler.room.fits(shape, failed.unusable)
        return fits and not failed.are_too_many

    def _settle_hopeless(self) -> None:
        """Drop the queued stages that no trial needs, and fail those that no group can run."""
        for work in [work for work in self._work.values() if not work.group]:
            failed = self._failed_starts[work.shape]
            can_start = self._can_start(work.shape)
            is_served = any(group.is_for(work) for group in self._groups.values())
            if not work.waiters:
                self._settle(work, None)
            elif work.avoid and not (
                self._scheduler.room.fits(work.shape, work.avoid | failed.unusable)
                and (can_start or is_served)
            ):
                work.avoid.clear()
                if work.error:
                    self._settle(work, work.error)
            elif not (can_start or any(g.shape == work.shape for g in self._groups.values())):
                self._settle(work, Failure(f"No worker group could be started:\n{failed.error}"))

    def _settle(self, work: Work, error: Failure | None) -> None:
        """Give the outcome to all waiting trials, and remember errors that would recur."""
        del self._work[work.request.key]
        if error and error.kind != "damaged":
            self._errors[work.request.key] = error
        for waiter in work.waiters.values():
            waiter.set_result(error)
