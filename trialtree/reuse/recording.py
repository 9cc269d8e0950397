"""Collects the events of a running step or block of code, from the supervisor and from Python."""

import json
import linecache
import os
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from trialtree.reuse import supervision
from trialtree.reuse.locations import Locations
from trialtree.reuse.startup import trialtree_tracer as tracer

Event = list[Any]
"""One line of a log: a kind, a name or path, and details."""

_open: list["Recording"] = []
_started_by_code: weakref.WeakSet[threading.Thread] = weakref.WeakSet()


class Recording:
    """The events of one block of code, and of the threads and programs that it starts."""

    def __init__(self, options: supervision.Options, of_program: bool) -> None:
        self.options, self.trace = options, tracer.Trace(options.log, lookups=not of_program)
        self.is_supervised = of_program
        """Whether the supervisor sees its files. If not, they are counted coarsely."""
        self.given: set[str] = set()
        """The paths in the project that a step got from earlier ones, which are in its key."""
        self.texts: set[str] = set()
        """The arguments and settings, which may name paths."""
        self._events: list[Event] = []
        self._offset: int | None = 0

    def events(self) -> list[Event]:
        """Return the events so far."""
        if self._offset is not None:
            with open(self.options.log, "rb") as log:
                log.seek(self._offset)
                # A program that is still running may be in the middle of the last line.
                lines = log.read().rpartition(b"\n")[0]
            self._offset += len(lines) + bool(lines)
            self._events += json.loads(b"[" + lines.replace(b"\n", b",") + b"]")
        return self._events

    def replay(self, events: Iterable[Event]) -> None:
        """Add events of another recording, whose work this block is using."""
        self.events().extend(events)

    def close(self) -> None:
        """Keep the events in memory, and delete the log."""
        self.events()
        self._offset = None
        for path in (self.options.log, f"{self.options.log}.json"):
            with suppress(FileNotFoundError):
                os.unlink(path)


def current() -> Recording | None:
    """Return the innermost open recording."""
    return _open[-1] if _open else None


@contextmanager
def recording(
    locations: Locations, key: str = "", of_program: bool = False
) -> Iterator[Recording]:
    """Record the block. An enclosing recording does not see its events.

    `key` is that of the running stage. If `of_program` is true, the block only runs a step, whose
    program gets a supervisor of its own.
    """
    with supervision.paused():
        descriptor, log = tempfile.mkstemp(prefix="tt-trace-", dir="/tmp")
        os.close(descriptor)
        ledger = locations.ledger() if key else ""
        zones = locations.ignored, locations.caches
        options = supervision.Options(log, *zones, ledger, key, wide=locations.wide)
    # Data sets use linecache too, and each stage must be seen to read its lines.
    for name in [name for name in list(linecache.cache) if not name.endswith((".py", ">"))]:
        linecache.cache.pop(name, None)
    block, before = Recording(options, of_program), set(threading.enumerate())
    if not of_program and supervision.order("ping"):
        others = before - {threading.current_thread(), *_started_by_code}
        bystanders = [thread.native_id for thread in others if thread.native_id]
        block.is_supervised = supervision.order(
            "begin", replace(options, bystanders=bystanders).saved()
        )
    block.trace.start()
    _open.append(block)
    try:
        yield block
    finally:
        _open.remove(block)
        block.trace.stop()
        if block.is_supervised and not of_program:
            supervision.order("end")
        _started_by_code.update(set(threading.enumerate()) - before)
        block.close()


@contextmanager
def suspended() -> Iterator[None]:
    """Keep what this thread does in the block out of the open recording."""
    trace = tracer.Trace(os.devnull, lookups=False)
    trace.start()
    try:
        with supervision.paused():
            yield
    finally:
        trace.stop()
