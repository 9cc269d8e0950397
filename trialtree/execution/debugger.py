"""Hands the terminal to Python's debugger during `sweep --debug`."""

import bdb
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from trialtree.core import tracebacks
from trialtree.errors import INTERRUPTIONS, TrialtreeError
from trialtree.execution import output, time_limits
from trialtree.execution.context import SweepContext
from trialtree.processes.workspace import CannotReset


@contextmanager
def available(sweep_context: SweepContext) -> Iterator[None]:
    """Let the block use breakpoints, and open the debugger if it fails on a terminal.

    Quitting the debugger stops the sweep, as Ctrl-C does. Without `--debug`, do nothing.
    """
    if sweep_context.options.terminal is None:
        yield
        return
    _notice_debuggers()
    try:
        yield
    except bdb.BdbQuit:
        raise KeyboardInterrupt from None
    except (TrialtreeError, CannotReset):  # The code that failed is no longer on the stack.
        raise
    except INTERRUPTIONS:
        raise
    except BaseException as error:
        if sweep_context.options.interactive:
            _post_mortem(error)
        raise


def _post_mortem(error: BaseException) -> None:
    import pdb

    debugger = pdb.Pdb(nosigint=True)
    print(tracebacks.describe(error).text.rstrip(), file=sys.stderr)
    print("Type c to go on with the next trial, or q to stop the sweep.", file=sys.stderr)
    debugger.reset()
    debugger.interaction(None, error.__traceback__)
    sys.settrace(None)
    if debugger.quitting:
        raise KeyboardInterrupt from None


@cache
def _notice_debuggers() -> None:
    """Make any debugger start on the real terminal, with no time-out running."""

    def hook(event: str, _: tuple[Any, ...]) -> None:
        if event in ("builtins.breakpoint", "pdb.Pdb"):
            time_limits.lift()
            output.catch_up()

    sys.addaudithook(hook)
