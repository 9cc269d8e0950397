"""Leases and claims, which coordinate sweeps that run at the same time on one store.

A sweep holds a lease, which it renews for as long as it runs. A claim names its owner's lease, and
is void once that lease has expired. A claim on a stage only avoids duplicate work: the first
commit wins either way.
"""

import json
import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from trialtree.errors import StorageError
from trialtree.store.store import Store
from trialtree.values import codec

RENEW_SECONDS = 10.0
LAPSE_SECONDS = 120.0
"""How long a lease lasts without renewal. On its owner's machine, a death is detected at once."""
WAIT_SECONDS = 0.5

logger = logging.getLogger(__name__)


@dataclass
class Lease:
    """The record by which a running process shows that it is alive."""

    owner: str
    """The random id of the lease, which its claims refer to."""
    host: str
    system: str
    """The boot, PID namespace and user within which `pid` is meaningful."""
    pid: int
    started: int
    """The process's start time in clock ticks since boot, which guards against reuse of `pid`."""
    renewed: float = 0.0
    """The time of the last renewal, in seconds since the epoch."""
    sweep: str = ""
    """The id of the sweep that the process is running."""
    doing: list[str] = field(default_factory=list)
    """The sweep's progress, as the terminal shows it."""

    @property
    def alive(self) -> bool:
        """Whether the owner is still running. From another system, this is judged by `renewed`."""
        if self.system == _pid_namespace():
            return _start_time(self.pid) == self.started
        return time.time() - self.renewed < LAPSE_SECONDS


def live_leases(store: Store) -> list[Lease]:
    """Return the leases whose owners are still running."""
    return [lease for lease in store.read_all("leases", Lease) if lease.alive]


def renew(store: Store, lease: Lease) -> None:
    """Write the lease to the store with the current time."""
    lease.renewed = time.time()
    store.write(_lease_path(lease.owner), dict(vars(lease)))


@contextmanager
def leased(store: Store) -> Iterator[Lease]:
    """Hold a lease for this process, and renew it in a background thread.

    Changes to the lease reach the store at its next renewal.
    """
    pid, done = os.getpid(), threading.Event()
    lease = Lease(
        uuid.uuid4().hex, socket.gethostname(), _pid_namespace(), pid, _start_time(pid) or 0
    )

    def keep_renewing() -> None:
        while not done.wait(RENEW_SECONDS):
            try:
                renew(store, lease)
            except StorageError as error:
                logger.warning("%s", error)

    renew(store, lease)
    thread = threading.Thread(target=keep_renewing, daemon=True)
    thread.start()
    try:
        yield lease
    finally:
        done.set()
        thread.join()
        with suppress(StorageError):
            store.files.delete(_lease_path(lease.owner))


@dataclass(frozen=True)
class Claims:
    """The claims of one lease. Any process of its sweep may take and release them."""

    store: Store
    owner: str

    def take(self, name: str) -> bool:
        """Try to claim `name`. Return False if another running sweep holds the claim."""
        files, path = self.store.files, f"claims/{name}"
        claim = json.dumps(self.owner).encode()
        while not files.write(path, claim, replace=False):
            if (holder := self._holder(path)) == self.owner:
                break
            lease = self.store.read(_lease_path(holder), Lease) if holder else None
            if lease and lease.alive:
                return False
            if holder is not None:
                # A store can't replace a file only if it is unchanged. So a second claim decides
                # who replaces the void one, and nobody replaces its successor by mistake.
                takeover = f"takeover-{codec.digest([name, holder])}"
                if not self.take(takeover):
                    return False
                try:
                    if holder == self._holder(path):
                        files.write(path, claim, replace=True)
                        break
                finally:
                    self.release(takeover)
        return True

    def holds(self, name: str) -> bool:
        """Return whether this lease holds the claim on `name`."""
        return self._holder(f"claims/{name}") == self.owner

    def release(self, name: str) -> None:
        """Release the claim on `name`, if this lease holds it."""
        with suppress(StorageError):  # The claim expires with the lease anyway.
            if self.holds(name):
                self.store.files.delete(f"claims/{name}")

    @contextmanager
    def held(self, name: str) -> Iterator[None]:
        """Wait until `name` can be claimed, and hold the claim for the duration of the block."""
        while not self.take(name):
            time.sleep(WAIT_SECONDS)
        try:
            yield
        finally:
            self.release(name)

    def _holder(self, path: str) -> str | None:
        """Return the claim's owner, None if there is no claim, or "" if it is unreadable."""
        try:
            data = self.store.files.read(path)
            return None if data is None else str(json.loads(data))
        except ValueError:
            return ""


def _lease_path(owner: str) -> str:
    return f"leases/{owner}.json"


def _pid_namespace() -> str:
    """Return an identifier of the system within which this process's id is meaningful.

    The boot id is not enough, because containers share it but have their own process ids.
    """
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {os.readlink('/proc/self/ns/pid')} {os.getuid()}"
    except OSError:
        return f"{socket.gethostname()} {os.getuid()}"


def _start_time(pid: int) -> int | None:
    """Return a process's start time in clock ticks since boot, or None if it is not running."""
    with suppress(psutil.Error):
        if (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
            return round((process.create_time() - psutil.boot_time()) * os.sysconf("SC_CLK_TCK"))
    return None
