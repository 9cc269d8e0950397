"""Calls a function in a new Python process, which can call back into this one."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

import psutil

from trialtree.core import tracebacks
from trialtree.errors import Failure, ProcessError, Pruned, Signal, TrialtreeError
from trialtree.reuse import supervision

_PR_SET_PDEATHSIG = 1


def call(
    function: Callable[..., Any],
    arguments: tuple[Any, ...],
    callbacks: Mapping[str, Callable[..., Any]],
    environment: Mapping[str, str] | None = None,
) -> Any:
    """Return `function(*arguments, **callbacks)`, computed in a process that then ends.

    The callbacks run in this process. An exception other than trialtree's own, and the death of
    the process, raise `ProcessError`.
    """
    ours, theirs = Pipe()
    engine = str(Path(__file__).parents[2])
    start = f"import sys; sys.path[0] = {engine!r}; from {__name__} import _serve; _serve()"
    variables = os.environ | dict(environment or {})
    command = [sys.executable, "-u", "-c", start, str(theirs.fileno())]
    with supervision.paused():  # The new process makes recordings of its own.
        process = subprocess.Popen(command, pass_fds=[theirs.fileno()], env=variables)
    with ours, process:
        theirs.close()
        try:
            ours.send(sys.path)
            ours.send((function, arguments, list(callbacks)))
            while True:
                kind, *details = ours.recv()
                if kind in ("returned", "raised"):
                    return _unwrap(kind, *details)
                ours.send(_outcome(partial(callbacks[kind], *details)))
        except (EOFError, ConnectionError):
            failure = ending("Its process", process.wait(), " before it returned.")
            raise ProcessError(failure._replace(kind="exited")) from None
        finally:
            if process.poll() is None:
                kill_descendants(process.pid)
            process.kill()


def ending(subject: str, status: int, rest: str = ".") -> Failure:
    """Return the failure of a process with this return code: `SUBJECT exited with status 1.`"""
    how = f"exited with status {status}"
    if status < 0:
        how = f"was killed by signal {-status} ({signal.strsignal(-status)})"
    return Failure(f"{subject} {how}{rest}", is_lost=status == -signal.SIGKILL)


def kill_descendants(pid: int) -> None:
    """Kill the programs that a process has started, and those that they have started."""
    with suppress(psutil.Error):
        for descendant in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                descendant.kill()


def _outcome(function: Callable[[], Any]) -> tuple[str, Any]:
    try:
        return "returned", function()
    except (TrialtreeError, Pruned, KeyboardInterrupt) as error:
        return "raised", error
    except Signal:
        raise
    except BaseException as error:
        return "raised", ProcessError(tracebacks.describe(error))


def _unwrap(kind: str, value: Any) -> Any:
    if kind == "raised":
        raise value
    return value


def _serve() -> None:
    """Run one call for the parent process. This is the new process's entry point."""
    parent, lock = Connection(int(sys.argv.pop())), threading.Lock()
    os.set_inheritable(parent.fileno(), False)
    if prctl := getattr(ctypes.CDLL(None), "prctl", None):
        prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # A stage must not outlive a killed worker.
    sys.path[:] = parent.recv()
    function, arguments, names = parent.recv()

    def call_back(*message: Any) -> Any:
        with lock:
            parent.send(message)
            return _unwrap(*parent.recv())

    callbacks = {name: partial(call_back, name) for name in names}
    parent.send(_outcome(partial(function, *arguments, **callbacks)))
