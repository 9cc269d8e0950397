"""The errors that trialtree reports as a message instead of a traceback."""

import os
import re
from collections.abc import Iterable
from difflib import get_close_matches
from itertools import dropwhile

ENGINE = os.path.join(os.path.dirname(__file__), "")
"""The folder of trialtree's own code."""
MAX_CAUSE_LENGTH = 400
_FRAME = re.compile(r'  File "(.+)", line (\d+)')
_MEMBER_END = re.compile(r"^ +\+-{2,}.*", re.M)
_GROUP_MARGIN = re.compile(r"^ +(\| ?|\+.*)", re.M)
_LIBRARY = re.compile(r"-packages/|/lib(64)?/python\d")


class TrialtreeError(Exception):
    """The base class of errors whose message is all that the user needs to see."""


class InputError(TrialtreeError):
    """An error in the user's input, found before any work starts.

    Raise it from `Config.prepare`, with a message that names the cause and the fix. The command
    prints the message without a traceback and exits with status 2. `trialtree.sweep` raises it for
    a bad sweep file, setting or option.
    """


class StorageError(TrialtreeError):
    """The store can't be read or written, as on a full disk. The sweep stops."""


class NewerRecordError(StorageError):
    """A record is intact, but has a schema that this version of trialtree does not know."""

    @classmethod
    def at(cls, place: str) -> "NewerRecordError":
        """Return the error for the record at `place`."""
        return cls(
            f"{place} was written by a newer version of trialtree, and was left unchanged. "
            "Upgrade trialtree to use it."
        )


class DamageError(TrialtreeError):
    """A stored blob is missing or was altered. The trial restarts, which recomputes the blob."""


class StageError(TrialtreeError):
    """A stage raised an exception. The message holds the worker's traceback."""


class ProcessError(TrialtreeError):
    """Code failed in a process of its own. The message holds the traceback or the exit status."""


class Signal(BaseException):
    """The base class of what the engine raises to leave a user's code.

    It is not an `Exception`, so that `except Exception` in that code does not swallow it.
    """


class Pruned(Signal):
    """The signal that a trial or stage is no longer needed."""


INTERRUPTIONS = (KeyboardInterrupt, Signal)
"""What leaves a user's code without being its failure. Anything else is one, even if it is not
an `Exception`: `sys.exit`, a cancelled asyncio task, or a panic in a Rust library."""


def cause_of(error: str) -> str:
    """Summarise a trial's error in one line.

    The line holds the failed stage if there is one, the exception, the innermost line of the
    user's code, and the closing note "It ... N times." if the stage was retried. An exception
    group is represented by its first member.
    """
    if _MEMBER_END.match(error.rstrip().rpartition("\n")[2]) and "Exception Group" in error:
        error = _GROUP_MARGIN.sub("", _MEMBER_END.split(error)[0])
    lines = error.strip().splitlines()
    stage = lines[:1] if lines[0].startswith("stage ") and len(lines) > 1 else []
    retried = len(lines) > 2 and lines[-1].startswith("It ") and lines[-1].endswith(" times.")
    note = [lines.pop()] if retried else []
    frames = [(i, found) for i, line in enumerate(lines) if (found := _FRAME.match(line))]
    if not frames:
        return " ".join([*stage, lines[-1], *note])
    message = dropwhile(lambda line: line.startswith(" "), lines[frames[-1][0] :])
    text = " ".join(" ".join(message).split()) or lines[-1].strip()
    if len(text) > MAX_CAUSE_LENGTH:
        text = f"{text[:MAX_CAUSE_LENGTH]}..."
    called = [found for _, found in frames if not found[1].startswith((ENGINE, "<"))]
    own = [found for found in called if not _LIBRARY.search(found[1])] or called[:1]
    place = [f"({_shown(own[-1][1])}:{own[-1][2]})"] if own else []
    return " ".join([*stage, text, *place, *note])


def _shown(path: str) -> str:
    """Return a path relative to the working folder, if it lies in that."""
    return path.removeprefix(os.path.join(os.getcwd(), ""))


def suggest(word: object, choices: Iterable[object]) -> str:
    """Return a hint for an unknown name: the closest match, if any, and all the valid choices."""
    names = [str(choice) for choice in choices]
    if not names:
        return "There are none to choose from."
    close = get_close_matches(str(word).lower(), [name.lower() for name in names], n=1)
    guess = next((f"Did you mean '{n}'? " for n in names if n.lower() in close), "")
    return f"{guess}Choose from: {', '.join(names)}."
