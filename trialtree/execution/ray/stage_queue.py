"""The meeting point of a sweep's drivers, workers and own process. It runs as one Ray actor."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field

from trialtree.core.trial import Trial
from trialtree.execution import events
from trialtree.execution.stage_runner import Request
from trialtree.store.backends.s3 import Keys

ATTEMPTS = 3
"""How often a stage is tried, since its last checkpoint, when its workers die or run out of
memory. One that raises anything else is not tried again."""
PRUNED = "pruned"
"""In place of a stage's error."""
DAMAGED = "damaged: "
"""Leads the error of a stage that was handed a damaged blob."""


@dataclass
class _Work:
    request: Request
    waiters: dict[str, "asyncio.Future[str | None]"] = field(default_factory=dict)
    """By trial."""
    attempts: int = 0


class StageQueue:
    """Queues each stage once, however many trials ask for it, and while any of them does."""

    def __init__(self, workers: int, idle_seconds: float) -> None:
        self._workers, self._idle_seconds = workers, idle_seconds
        self._trials: dict[str, Trial] = {}
        self._pruned: set[str] = set()
        self._work: dict[str, _Work] = {}
        self._errors: dict[str, str] = {}
        self._keys: Keys = {}
        self._queue: asyncio.Queue[_Work] = asyncio.Queue()
        self._running: dict[str, _Work] = {}
        self._waiting: dict[str, asyncio.Task[Request | None] | None] = {}
        self._followers: dict[tuple[str, int], asyncio.Queue[Request | None]]
        self._followers = defaultdict(asyncio.Queue)
        self._events: list[events.Event] = []
        self._unread, self._unanswered = asyncio.Event(), asyncio.Event()

    async def trial(self, trial_id: str) -> Trial:
        """For drivers."""
        return self._trials[trial_id]

    async def emit(self, *new_events: events.Event) -> None:
        self._events += new_events
        for event in new_events:
            if isinstance(event, events.TrialEnded):
                self._trials.pop(event.trial, None)
            elif isinstance(event, events.StageSaved) and event.key in self._work:
                self._work[event.key].attempts = 0

    async def keys(self) -> Keys:
        """For drivers and workers: the sweep's credentials for an S3 store."""
        return self._keys

    async def lend(self, keys: Keys) -> None:
        self._keys = keys

    async def heard(self) -> None:
        """For drivers: wait until the sweep has answered all news so far."""
        await self._unread.wait()

    async def compute(
        self, trial_id: str, request: Request, *new_events: events.Event
    ) -> str | None:
        """For drivers: wait until the stage is committed, or return its error or `PRUNED`."""
        await self.emit(*new_events)
        if trial_id in self._pruned:
            return PRUNED
        if request.key in self._errors:
            return self._errors[request.key]
        if request.key not in self._work:
            self._work[request.key] = _Work(request)
            self._queue.put_nowait(self._work[request.key])
        waiters = self._work[request.key].waiters
        return await asyncio.shield(waiters.setdefault(trial_id, asyncio.Future()))

    async def take(
        self, group: str, rank: int, done: tuple[str, float | None] | None = None
    ) -> Request | None:
        """For workers: the next stage, or None when the group should end.

        `done` is the key and the seconds of the last one, if that has given its result.
        """
        if rank:
            return await self._followers[group, rank].get()
        if done:
            await self.finish(group, *done, None)
        self._waiting[group] = asyncio.current_task()
        work: _Work | None
        try:
            async with asyncio.timeout(self._idle_seconds):
                while not (work := await self._queue.get()).waiters:
                    del self._work[work.request.key]
        except TimeoutError:
            work = None
        if work:
            work.attempts += 1
            self._running[group] = work
            self._events.append(events.StageStarted(work.request.key))
        request = work.request if work else None
        if request is None or request.on == "group":
            for follower in range(1, self._workers):
                self._followers[group, follower].put_nowait(request)
        return request

    async def wanted(self, key: str) -> bool:
        """For workers: whether any trial still waits for the stage."""
        return key in self._work and bool(self._work[key].waiters)

    async def finish(self, group: str, key: str, seconds: float | None, error: str | None) -> None:
        """For workers. Of several ranks' reports, the first counts."""
        work = self._running.get(group)
        if work and work.request.key == key:
            del self._running[group]
            self._events.append(events.StageEnded(key, seconds))
            if error == PRUNED:  # Another trial may have asked since.
                work.attempts -= 1
                self._queue.put_nowait(work)
            else:
                self._settle(work, error)

    async def retry(self, group: str, key: str, error: str, cause: str) -> None:
        """For workers: the stage failed, but may not the next time."""
        work = self._running.get(group)
        if work is None or work.request.key != key:
            return
        if work.attempts >= ATTEMPTS:
            await self.finish(group, key, None, f"{error.strip()}\nIt {cause} {ATTEMPTS} times.")
        else:
            del self._running[group]
            self._events += [events.StageRetried(key, cause), events.StageEnded(key, None)]
            self._queue.put_nowait(work)

    async def lose(self, group: str, error: str) -> bool:
        """The group died: give its stage to another. Returns whether it had ever started."""
        if waiting := self._waiting.pop(group, None):
            waiting.cancel()
        if work := self._running.get(group):
            cause = "lost a worker (killed, preempted or out of memory)"
            await self.retry(group, work.request.key, error, cause)
        return waiting is not None

    async def fail_queued(self, error: str) -> None:
        while not self._queue.empty():
            self._settle(self._queue.get_nowait(), error)

    async def poll(self) -> tuple[list[events.Event], int, int]:
        """For the sweep: the events since it last asked, and how many stages wait and run."""
        new_events, self._events = self._events, []
        self._unanswered, self._unread = self._unread, asyncio.Event()
        wanted = sum(bool(work.waiters) for work in self._work.values())
        running = sum(bool(work.waiters) for work in self._running.values())
        return new_events, wanted - running, running

    async def answer(self, trials: list[Trial], pruned: list[str]) -> None:
        """For the sweep, after each poll: the trials to come, and those to end."""
        self._trials |= {trial.id: trial for trial in trials}
        self._pruned.update(pruned)
        for work in self._work.values():
            for trial_id in self._pruned.intersection(work.waiters) if pruned else ():
                work.waiters.pop(trial_id).set_result(PRUNED)
        self._unanswered.set()

    def _settle(self, work: _Work, error: str | None) -> None:
        del self._work[work.request.key]
        if error and not error.startswith(DAMAGED):
            self._errors[work.request.key] = error
        for waiter in work.waiters.values():
            waiter.set_result(error)
