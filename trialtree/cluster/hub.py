"""The meeting point of a sweep's drivers, workers and own process. It runs as one Ray actor."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass

from trialtree import events
from trialtree.execution import Request

ATTEMPTS = 3
"""How often a stage is tried when its workers die. One that raises is not tried again."""


@dataclass
class _Work:
    request: Request
    outcome: "asyncio.Future[str | None]"
    attempts: int = 0


class Hub:
    """Queues each stage once, however many trials ask for it."""

    def __init__(self, workers: int, idle_seconds: float) -> None:
        self._workers, self._idle_seconds = workers, idle_seconds
        self._work: dict[str, _Work] = {}
        self._queue: asyncio.Queue[_Work] = asyncio.Queue()
        self._running: dict[str, _Work] = {}
        self._waiting: dict[str, asyncio.Task[Request | None] | None] = {}
        self._followers: dict[tuple[str, int], asyncio.Queue[Request | None]]
        self._followers = defaultdict(asyncio.Queue)
        self._events: list[events.Event] = []

    async def compute(self, request: Request) -> str | None:
        """For drivers: wait until the stage is committed, or return its error."""
        if request.key not in self._work:
            work = self._work[request.key] = _Work(request, asyncio.Future())
            self._queue.put_nowait(work)
        return await asyncio.shield(self._work[request.key].outcome)

    async def take(self, group: str, rank: int) -> Request | None:
        """For workers: the next stage, or None when the group should end."""
        if rank:
            return await self._followers[group, rank].get()
        self._waiting[group] = asyncio.current_task()
        try:
            async with asyncio.timeout(self._idle_seconds):
                work = await self._queue.get()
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

    async def finish(self, group: str, key: str, seconds: float | None, error: str | None) -> None:
        """For workers. Of several ranks' reports, the first counts."""
        work = self._running.get(group)
        if work and work.request.key == key:
            del self._running[group]
            self._events.append(events.StageEnded(key, seconds))
            work.outcome.set_result(error)

    async def lose(self, group: str, error: str) -> bool:
        """The group died: give its stage to another. Returns whether it had ever started."""
        if waiting := self._waiting.pop(group, None):
            waiting.cancel()
        if work := self._running.get(group):
            if work.attempts >= ATTEMPTS:
                cause = f"Its workers died {ATTEMPTS} times; they may have run out of memory."
                await self.finish(group, work.request.key, None, f"{error}\n{cause}")
            else:
                del self._running[group]
                self._events.append(events.StageEnded(work.request.key, None))
                self._queue.put_nowait(work)
        return waiting is not None

    async def fail_queued(self, error: str) -> None:
        while not self._queue.empty():
            self._queue.get_nowait().outcome.set_result(error)

    async def emit(self, event: events.Event) -> None:
        self._events.append(event)

    async def poll(self) -> tuple[list[events.Event], int]:
        """For the sweep: the events since it last asked, and how many stages wait."""
        news, self._events = self._events, []
        return news, self._queue.qsize()
