"""The errors that trialtree reports as a message instead of a traceback."""

import os
import re
from collections.abc import Iterable
from difflib import get_close_matches
from itertools import dropwhile
from typing import Literal, NamedTuple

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


class FailureError(TrialtreeError):
    """The base class of errors that carry a `Failure` from where the user's code has run."""

    def __init__(self, failure: "Failure | str") -> None:
        super().__init__(failure)
        self.failure = Failure(failure) if isinstance(failure, str) else failure


class StageError(FailureError):
    """A stage has failed, or its result can't be used."""


class ProcessError(FailureError):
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


class Failure(NamedTuple):
    """Why a trial or a stage has no result. Trials' records store it, so add fields at the end."""

    text: str
    """The traceback or the message."""
    kind: Literal["error", "exited", "damaged", "pruned"] = "error"
    """`exited` means that the text gives only an exit status, which the output may explain."""
    stage: str = ""
    """The label of the stage, if a trial has failed because that stage did."""
    note: str = ""
    """A sentence on the attempts, if the stage was retried."""
    is_lost: bool = False
    """Whether its process was killed or has lost a peer, so that another attempt may succeed."""

    def __str__(self) -> str:
        return self._around(self.text, "\n")

    @property
    def cause(self) -> str:
        """The failure in one line."""
        return self._around(_summary(self.text), " ")

    def _around(self, text: str, separator: str) -> str:
        parts = [self.stage and f"stage {self.stage} failed:", text, self.note]
        return separator.join(filter(None, parts))


def _summary(error: str) -> str:
    """Return a traceback's exception and the innermost line of the user's code, or the last line.

    The traceback may be what another program printed. An exception group is represented by its
    first member.
    """
    if _MEMBER_END.match(error.rstrip().rpartition("\n")[2]) and "Exception Group" in error:
        error = _GROUP_MARGIN.sub("", _MEMBER_END.split(error)[0])
    lines = error.strip().splitlines() or [""]
    frames = [(i, found) for i, line in enumerate(lines) if (found := _FRAME.match(line))]
    if not frames:
        return lines[-1]
    message = dropwhile(lambda line: line.startswith(" "), lines[frames[-1][0] :])
    text = " ".join(" ".join(message).split()) or lines[-1].strip()
    if len(text) > MAX_CAUSE_LENGTH:
        text = f"{text[:MAX_CAUSE_LENGTH]}..."
    called = [found for _, found in frames if not found[1].startswith((ENGINE, "<"))]
    own = [found for found in called if not _LIBRARY.search(found[1])] or called[:1]
    here = os.path.join(os.getcwd(), "")
    return f"{text} ({own[-1][1].removeprefix(here)}:{own[-1][2]})" if own else text


def suggest(word: object, choices: Iterable[object]) -> str:
    """Return a hint for an unknown name: the closest match, if any, and all the valid choices."""
    names = [str(choice) for choice in choices]
    if not names:
        return "There are none to choose from."
    close = get_close_matches(str(word).lower(), [name.lower() for name in names], n=1)
    guess = next((f"Did you mean '{n}'? " for n in names if n.lower() in close), "")
    return f"{guess}Choose from: {', '.join(names)}."
