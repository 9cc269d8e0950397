"""How sweeps that run at once on one store tell each other what they are working on.

A sweep holds a lease, which it renews while it lives. A claim names its owner's lease, and is
void without it. For stages a claim only saves work: the first commit wins either way.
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

from trialtree.core.errors import StorageError
from trialtree.store.store import Store

RENEW_SECONDS = 10.0
LAPSE_SECONDS = 120.0
"""Without renewal. On the owner's own machine, its death shows at once."""
WAIT_SECONDS = 0.5

logger = logging.getLogger(__name__)


@dataclass
class Lease:
    owner: str
    host: str
    system: str
    """Within which a process's id means something."""
    pid: int
    started: int
    """In clock ticks since the system booted. It tells a process from a later one of its id."""
    renewed: float = 0.0
    sweep: str = ""
    """The id of the sweep that it is running."""
    doing: list[str] = field(default_factory=list)
    """Its progress, as the terminal shows it."""

    @property
    def alive(self) -> bool:
        if self.system == _system():
            return _started(self.pid) == self.started
        return time.time() - self.renewed < LAPSE_SECONDS


def live_leases(store: Store) -> list[Lease]:
    return [lease for lease in store.read_all("leases", Lease) if lease.alive]


def renew(store: Store, lease: Lease) -> None:
    lease.renewed = time.time()
    store.write(_lease_path(lease.owner), dict(vars(lease)))


@contextmanager
def leased(store: Store) -> Iterator[Lease]:
    """A lease for this process. Changes to it reach the store when it is next renewed."""
    pid, done = os.getpid(), threading.Event()
    lease = Lease(uuid.uuid4().hex, socket.gethostname(), _system(), pid, _started(pid) or 0)

    def keep() -> None:
        while not done.wait(RENEW_SECONDS):
            try:
                renew(store, lease)
            except StorageError as error:
                logger.warning("%s", error)

    renew(store, lease)
    thread = threading.Thread(target=keep, daemon=True)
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
    """Those of one lease. Any of its sweep's processes may take and release them."""

    store: Store
    owner: str

    def take(self, name: str) -> bool:
        """False while another live sweep has it."""
        files, path = self.store.files, f"claims/{name}"
        while not files.write(path, json.dumps(self.owner).encode(), replace=False):
            if (holder := self._holder(path)) == self.owner:
                break
            lease = self.store.read(_lease_path(holder), Lease) if holder else None
            if lease and lease.alive:
                return False
            if holder is not None and holder == self._holder(path):
                files.delete(path)
        return True

    def release(self, name: str) -> None:
        with suppress(StorageError):  # It lapses with the lease.
            if self._holder(f"claims/{name}") == self.owner:
                self.store.files.delete(f"claims/{name}")

    @contextmanager
    def held(self, name: str) -> Iterator[None]:
        """Waits for its turn."""
        while not self.take(name):
            time.sleep(WAIT_SECONDS)
        try:
            yield
        finally:
            self.release(name)

    def _holder(self, path: str) -> str | None:
        """None without a claim, and empty for one that can't be read."""
        try:
            data = self.store.files.read(path)
            return None if data is None else str(json.loads(data))
        except ValueError:
            return ""


def _lease_path(owner: str) -> str:
    return f"leases/{owner}.json"


def _system() -> str:
    """Containers on one machine have the same boot, but their own ids for processes."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {os.readlink('/proc/self/ns/pid')} {os.getuid()}"
    except OSError:
        return f"{socket.gethostname()} {os.getuid()}"


def _started(pid: int) -> int | None:
    """None unless the process is alive."""
    with suppress(psutil.Error):
        if (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
            return round((process.create_time() - psutil.boot_time()) * os.sysconf("SC_CLK_TCK"))
    return None
