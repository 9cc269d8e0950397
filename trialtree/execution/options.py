"""The options of a command that affect how its trials run, but never their results."""

from collections.abc import Callable
from dataclasses import dataclass

from trialtree.store import checkpoints


@dataclass(frozen=True)
class RunOptions:
    """How a command's user watches its trials, and when they are saved or cut short.

    The session fills in the fields from `in_process` on.
    """

    debug: bool = False
    """Whether trials run in this process, with the screen for their output and the debugger."""
    stage_timeout: float | None = None
    """The seconds that a stage may take if it has no time-out of its own."""
    stop_early: bool = False
    """Whether the sweep stops if its first trials all fail alike."""
    checkpoint_seconds: float = checkpoints.EVERY_SECONDS
    in_process: bool = False
    """Whether trials and their stages run one at a time in the command's process, without Ray."""
    terminal: int | None = None
    """With `--debug`, the command's descriptor that shows what the user's code prints."""
    interactive: bool = False
    """Whether a failure opens the debugger."""
    gets_notice: bool = False
    """Whether running stages may be asked to save, because the command is about to be ended."""
    fetch_files: Callable[[], None] | None = None
    """What gives a driver or worker the project's files, if the nodes share no disk."""
