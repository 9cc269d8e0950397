"""Starts the supervisor for a step or for this process, and gives it orders."""

import ctypes
import json
import os
import posix
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial, update_wrapper
from pathlib import Path
from typing import Any

from trialtree.reuse.kernel import syscalls
from trialtree.reuse.kernel.supervisor import ORDERS
from trialtree.reuse.startup import trialtree_tracer as tracer

SWITCH = "TRIALTREE_SUPERVISOR"
"""The variable that turns the supervisor off if it is `0`."""
ALL_THREADS = True
"""Whether the other threads of this process are supervised too. A library's pool may be one."""
HOOKS = os.path.dirname(tracer.__file__)
_START = "import sys; sys.path.append(sys.argv[1]); from kernel.supervisor import main; main()"
_PR_SET_PTRACER = 0x59616D61
_paused = threading.local()


@dataclass(frozen=True)
class Options:
    """What the supervisor needs in order to record a step or a block of code."""

    log: str
    ignored: Sequence[str] = ()
    """The starts of the paths that are neither inputs nor outputs."""
    caches: Sequence[str] = ()
    """The starts of the paths that stages may fill for each other."""
    ledger: str = ""
    key: str = ""
    """The running stage's key. Without one, the ledger is not used."""
    command: str = ""
    """A hash of a step's command, before its placeholders are filled."""
    wide: Sequence[str] = ()
    """A folder that holds one of these is never counted as a whole."""
    root: str = ""
    """The root of a step's private folder."""
    has_links: bool = False
    """Whether earlier steps have left links in it."""
    protected: Sequence[str] = ()
    """The folders whose files a step must not change."""
    lent: Sequence[tuple[int, int]] = ()
    """The device and inode of each file that a step must get a copy of before it changes it."""
    collected: Sequence[tuple[int, int]] = ()
    """Those of the placeholders that a step must not read."""
    bystanders: Sequence[int] = ()
    """The threads whose calls don't count."""
    hook: str = HOOKS

    def saved(self) -> str:
        """Write the options beside the log, and return the path of their file."""
        with open(path := f"{self.log}.json", "w") as file:
            json.dump(vars(self), file)
        return path


def is_available() -> bool:
    """Return whether the supervisor can run here."""
    return os.environ.get(SWITCH) != "0" and syscalls.IS_SUPPORTED and _works()


def command(options: Options, program: Sequence[str]) -> list[str]:
    """Return the command that runs a program under a supervisor of its own."""
    return _supervisor("run", options.saved(), *program)


def attach() -> None:
    """Have this process and all that it starts supervised from now on, if that is possible.

    It can't be undone, so only a process that stores results calls this, and none that starts Ray.
    """
    if order("ping") or not is_available():
        return
    thread = "" if ALL_THREADS else str(threading.get_native_id())
    arguments, pipe = _supervisor("attach", str(os.getpid()), thread), subprocess.PIPE
    with subprocess.Popen(
        arguments, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, start_new_session=True
    ) as process:
        assert process.stdin and process.stdout
        pid = ctypes.c_ulong(int(process.stdout.readline() or 0))
        syscalls.libc.prctl(_PR_SET_PTRACER, pid, 0, 0, 0)  # Yama's first mode asks for this.
        process.stdin.close()
        if process.stdout.readline():
            with suppress(OSError):  # Without the filter, no order is answered.
                syscalls.install_filter(ALL_THREADS)


def order(name: str, argument: str = "") -> bool:
    """Give this process's supervisor an order. Return False if there is none."""
    path = ctypes.create_string_buffer(os.fsencode(f"{ORDERS}{name}/{argument}"))
    return not syscalls.libc.access(path, os.F_OK)


@contextmanager
def paused() -> Iterator[None]:
    """Keep what this thread does for trialtree itself out of the running code's inputs."""
    if getattr(_paused, "now", False):
        yield
        return
    _paused.now = True
    order("pause")
    try:
        yield
    finally:
        order("resume")
        _paused.now = False


@contextmanager
def probes_unseen() -> Iterator[None]:
    """Let this thread's `os.stat` pass the supervisor, in a block whose reads are no inputs.

    Such calls are five in six of the stops while torch and transformers are imported.
    """
    stat, lstat, threads = os.stat, os.lstat, {threading.get_ident()}

    def probe(original: Callable[..., Any], path: Any, **options: Any) -> Any:
        if type(path) is str and path[:1] == "/" and threading.get_ident() in threads:
            options["dir_fd"] = syscalls.UNSEEN
        return original(path, **options)

    def put(stat: Any, lstat: Any) -> None:
        os.stat = posix.stat = stat  # The import system uses the latter.
        os.lstat = lstat

    put(*(update_wrapper(partial(probe, original), original) for original in (stat, lstat)))
    for functions in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        functions.add(os.stat)
    try:
        yield
    finally:
        threads.clear()  # A library may have kept the function.
        put(stat, lstat)


def _supervisor(*arguments: str) -> list[str]:
    return [sys.executable, "-I", "-S", "-c", _START, os.path.dirname(__file__), *arguments]


@cache
def _works() -> bool:
    """Try the supervisor, since a sandbox, a site's policy or a debugger may prevent it."""
    with tempfile.TemporaryDirectory(prefix="tt-", dir="/tmp") as folder:
        (log := Path(folder, "log")).touch()
        program = ["/bin/sh", "-c", f"test ! -e {folder}/sought"]
        done = subprocess.run(command(Options(str(log)), program), capture_output=True)
        return done.returncode == 0 and f"{folder}/sought" in log.read_text()
