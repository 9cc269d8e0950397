"""Turns the ways in which a user's code can end into a `Failure`."""

import re
import traceback
from collections.abc import Iterable
from itertools import dropwhile

from trialtree.core import redaction
from trialtree.errors import ENGINE, Failure, FailureError

TIMED_OUT = "TimeoutError: the stage reached its time-out"
MAX_LINE_LENGTH = 300
_DUMP = re.compile(r"(Fatal Python error: .*|Timeout \(.*\)!|os\._exit\(.*\) was called)\n")
_DUMPED_FRAME = re.compile(r'^  File "(.+)", line (\d+) in (.+)$', re.M)


def describe(error: BaseException) -> Failure:
    """Return an exception's traceback, starting at the first frame that is not the engine's.

    Credentials are masked, because a service's error often quotes the one that it has refused.
    """
    if isinstance(error, FailureError):
        return error.failure._replace(text=redaction.masked(error.failure.text))
    status = error.code if isinstance(error, SystemExit) else None
    has_status = isinstance(status, int) and status != 0
    return Failure(redaction.masked(_described(error)), "exited" if has_status else "error")


def _described(error: BaseException) -> str:
    summary = traceback.TracebackException.from_exception(error)
    if not isinstance(error, SystemExit):
        summary.stack = _users_part(summary.stack)
        return "".join(summary.format())
    if error.code is None or isinstance(error.code, int):
        status = "" if error.code is None else error.code
        return stopped_at(summary.stack, f"SystemExit: the code called sys.exit({status}).")
    return stopped_at(summary.stack, f"SystemExit: {error.code}")


def stopped_at(stack: Iterable[traceback.FrameSummary], message: str) -> str:
    """Return a traceback of code that was stopped in the innermost frame of `stack`."""
    frames = list(stack)
    runner = max((i for i, f in enumerate(frames) if f.name == "compute_stage"), default=0)
    lines = _users_part(frames[runner:]).format()
    return "".join(["Traceback (most recent call last):\n", *lines, message])


def explained(failure: Failure, output: str) -> Failure:
    """Complete a failure that gives only an exit status with what the code printed last.

    That is either its own message, or the stack that `faulthandler` wrote as the process died.
    """
    if failure.kind != "exited" or not output.strip():
        return failure
    error, output = failure.text, redaction.masked(output)
    *before, last = _DUMP.split(output)
    threads = [text for text in last.split("\n\n") if _DUMPED_FRAME.search(text)]
    if not (before and threads):
        line = output.strip().splitlines()[-1][:MAX_LINE_LENGTH]
        return failure._replace(text=f"{error} Its last output was: {line}", kind="error")
    thread = next((text for text in threads if "_runner.py" in text), threads[0])
    frames = reversed(_DUMPED_FRAME.findall(thread))
    stack = [traceback.FrameSummary(file, int(line), name) for file, line, name in frames]
    message = f"{TIMED_OUT}." if before[-1].startswith("Timeout") else f"{before[-1]}. {error}"
    return Failure(stopped_at(stack, message))


def _users_part(stack: Iterable[traceback.FrameSummary]) -> traceback.StackSummary:
    frames = list(stack)
    own = dropwhile(lambda f: f.filename.startswith((ENGINE, "<")), frames)
    return traceback.StackSummary.from_list(list(own) or frames)
