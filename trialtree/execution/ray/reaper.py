"""Ends the processes of a private Ray instance if its command is killed.

Ray's agents outlive a driver that gets SIGKILL. This file runs as a script, without trialtree.
"""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

VARIABLE = "TRIALTREE_RAY_FOLDER"
"""What marks the processes of one instance. Its value is that instance's own folder."""


@contextmanager
def reaped(folder: str) -> Iterator[None]:
    """Kill what is started during the block, and remove `folder`, if this process dies in it."""
    command = [sys.executable, "-I", "-S", __file__, folder]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    ) as reaper:
        os.environ[VARIABLE] = folder
        try:
            yield
        finally:
            del os.environ[VARIABLE]
            reaper.kill()


def _reap(folder: str) -> None:
    for name in ("SIGTERM", "SIGUSR2"):  # A scheduler sends these to every process.
        signal.signal(getattr(signal, name), signal.SIG_IGN)
    sys.stdin.read()  # It ends when the command does.
    mark, found = os.fsencode(f"{VARIABLE}={folder}"), True
    while found:
        found = False
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
                if mark in file.read().split(b"\0"):
                    os.kill(pid, signal.SIGKILL)
                    found = True
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _reap(sys.argv[1])
