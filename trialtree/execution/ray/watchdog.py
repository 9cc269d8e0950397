"""Ends the command cleanly if a process of its own Ray instance dies.

Some seconds after the raylet's death, Ray's native code would end the command without a word, and
until then any call to Ray may hang. So a thread that never calls Ray does the cleaning up.
"""

import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from trialtree.execution import signals
from trialtree.processes.own_process import kill_descendants

VITAL = ("raylet", "gcs_server")
CHECK_SECONDS = 0.5


def ray_stopped(cause: str) -> str:
    """Return the message for a sweep that ends because a part of Ray has died."""
    return (
        f"Ray stopped working, because {cause}. It may have been killed for lack of memory. "
        "The finished stages are stored: run the same command again to resume."
    )


@contextmanager
def watched(scratch: Path, wind_up: Callable[[str], None]) -> Iterator[None]:
    """If a vital child dies in the block, call `wind_up` with a message and exit with 1."""
    vital = {}
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if (name := child.name()) in VITAL:
                vital[name] = child
    done = threading.Event()

    def watch() -> None:
        dead = None
        while not (dead or done.wait(CHECK_SECONDS)):
            dead = next((name for name, process in vital.items() if _has_ended(process)), None)
        # A scheduler's SIGTERM goes to Ray's processes too, and may reach them first.
        if dead and not signals.received.wait(CHECK_SECONDS):
            try:
                kill_descendants(os.getpid())
                wind_up(ray_stopped(f"its {dead} process ended"))
                shutil.rmtree(scratch, ignore_errors=True)
            finally:
                os._exit(1)

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _has_ended(process: psutil.Process) -> bool:
    try:
        return bool(process.status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True
