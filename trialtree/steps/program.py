"""Starts a step's program, passes on its output, and makes sure that it ends with the step."""

import fcntl
import os
import re
import select
import shlex
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from trialtree.core import redaction
from trialtree.core.tracebacks import MAX_LINE_LENGTH
from trialtree.errors import Failure, ProcessError
from trialtree.planning.step_calls import find_program, search_path
from trialtree.processes.own_process import ending, kill_descendants
from trialtree.reuse import supervision
from trialtree.reuse.locations import is_environment

TAIL_LINES = 300
MAX_LINE_BYTES = 1_000_000
PIPE_BYTES = 2**20
GATHER_SECONDS = 0.002
_WATCHDOG = '(read line <&3; kill -s KILL -- "-$0") >/dev/null 2>&1 &'
"""Kills a process group when a pipe closes, as it does even if the worker is killed."""
_DECORATION = re.compile(rb"(?m)\x1b\[[\d;?]*[A-Za-z]|^\[rank\d+\]: ")
_TRACEBACK = "Traceback (most recent call last):"


class Program:
    """A running program, whose output goes to the stage's log and in whole lines to `read`."""

    def __init__(self, process: subprocess.Popen[bytes], read: Callable[[str], None]) -> None:
        self._process, self._read = process, read
        self._tail: deque[str] = deque(maxlen=TAIL_LINES)
        self._pump = threading.Thread(target=self._pass_on, daemon=True)
        self._pump.start()

    def wait(self, seconds: float) -> bool:
        """Return whether the program has ended, and all its output was read, in this time."""
        self._pump.join(seconds)
        return not self._pump.is_alive()

    @property
    def has_traceback(self) -> bool:
        """Whether its last lines hold a Python traceback."""
        return any(line.endswith(_TRACEBACK) for line in list(self._tail))

    def failure(self, crash: Failure | None) -> Failure | None:
        """Return the error of a program that has ended, or None if it succeeded.

        `crash` describes a failure that its exit status does not show.
        """
        status, lines = self._process.returncode, list(self._tail)
        if not (what := ending("The program", status) if status else crash):
            return None
        starts = [i for i, line in enumerate(lines) if line.endswith(_TRACEBACK)]
        if starts and status >= 0:
            # A launcher's own traceback follows that of the script.
            start = next((i for i in reversed(starts) if _has_own_code(lines[i:])), starts[-1])
            text = "\n".join([what.text, _TRACEBACK, *_traceback(lines[start:])])
            return what._replace(text=text)
        last = next((line.strip() for line in reversed(lines) if line.strip()), "")
        output = last and f" Its last output was: {last[:MAX_LINE_LENGTH]}"
        return what._replace(text=what.text + output)

    def _pass_on(self) -> None:
        """Copy output until the program has ended. What it left running may keep the pipe open."""
        assert self._process.stdout
        pipe, rest = self._process.stdout.fileno(), b""
        with suppress(OSError):  # The system may allow no larger pipe.
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        while True:
            if has_ended := self._process.poll() is not None:
                with suppress(ProcessLookupError):
                    os.killpg(self._process.pid, signal.SIGKILL)
            if select.select([pipe], [], [], 0 if has_ended else 0.1)[0]:
                if not (data := os.read(pipe, PIPE_BYTES)):
                    break
                rest = self._take(rest[-MAX_LINE_BYTES:], data)
                if len(data) < PIPE_BYTES // 8:  # Waking for each line would slow the program.
                    time.sleep(GATHER_SECONDS)
            elif has_ended:
                break
        self._keep(rest + b"\n", is_masked=False)
        self._process.wait()

    def _take(self, rest: bytes, data: bytes) -> bytes:
        """Pass on the output that follows the unfinished line `rest`, and return the next one."""
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        lines = redaction.masked_bytes(rest + data[:end]) if end else rest
        with suppress(OSError), open(1, "wb", closefd=False) as log:  # It may be full.
            log.writelines([memoryview(lines)[len(rest) :], redaction.masked_bytes(data[end:])])
        if end:
            self._keep(lines, is_masked=True)
        return data[end:] if end else rest + data

    def _keep(self, lines: bytes, is_masked: bool) -> None:
        if b"\r" in lines:
            lines = lines.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if b"\x1b" in lines or (b"[" in lines and b"[rank" in lines):  # One byte is found fast.
            lines, is_masked = _DECORATION.sub(b"", lines), False  # It may have split a key.
        text = (lines if is_masked else redaction.masked_bytes(lines)).decode(errors="replace")
        self._tail += text.rsplit("\n", TAIL_LINES + 1)[-TAIL_LINES - 1 : -1]
        self._read(text)


@contextmanager
def started(
    arguments: list[str],
    environment: dict[str, str],
    read: Callable[[str], None],
    rank: int,
    options: supervision.Options | None,
) -> Iterator[Program]:
    """Run a program during the block. Afterwards, it and all that it has started are dead.

    It runs under a supervisor if that is given `options`.
    """
    path = search_path(environment.get("PATH"))
    if not (executable := find_program(arguments[0], os.getcwd(), path)):
        raise ProcessError(f"There is no program {arguments[0]}.")
    folder, name = os.path.split(executable)
    if is_environment(f"{folder}/.."):
        # An environment's libraries must not seem to move with the private folder.
        executable = os.path.join(os.path.realpath(folder), name)
    # Without a supervisor, only the shell can tell of a crash behind a pipe.
    strict = ["-o", "pipefail"] if name == "bash" and not options else []
    command = [executable, *strict, *arguments[1:]]
    if rank == 0:
        print(f"$ {shlex.join(map(redaction.concealed_argument, arguments))}", flush=True)
    try:
        process = subprocess.Popen(
            supervision.command(options, command) if options else command,
            env=environment | {"PATH": path},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        raise ProcessError(f"{arguments[0]} could not be started: {error}") from None
    watch = ["/bin/sh", "-c", f"exec 3<&0; {_WATCHDOG}", str(process.pid)]
    with process, subprocess.Popen(watch, stdin=subprocess.PIPE, start_new_session=True):
        running = Program(process, read)
        try:
            yield running
        finally:
            if process.poll() is None:
                kill_descendants(process.pid)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            running.wait(5)


def _traceback(lines: list[str]) -> list[str]:
    """Return the frames and the message of the traceback whose heading is the first line."""
    end = next((i for i, line in enumerate(lines) if i and not line.startswith(" ")), len(lines))
    message = lines[end : end + 5]
    stops = (i for i, line in enumerate(message) if not line.strip() or line.startswith("[rank"))
    return lines[1 : end + next(stops, len(message))]


def _has_own_code(lines: list[str]) -> bool:
    frames = (line for line in _traceback(lines) if line.startswith('  File "'))
    return any(not re.search(r'"<|-packages/|/lib/python|/bin/', frame) for frame in frames)
