"""The errors that trialtree explains to its user instead of showing a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class TrialtreeError(Exception):
    """A fault whose message says all that the user needs."""


class InputError(TrialtreeError):
    """Bad input, found before any work starts. The command exits with status 2."""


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
    """A stored blob is missing or was altered. Its trial starts over, and so recomputes it."""


class StageError(TrialtreeError):
    """A stage raised. The message holds the worker's traceback."""


class Pruned(BaseException):
    """A trial or stage is no longer wanted. Not an `Exception`, which users' code may catch."""


def cause_of(error: str) -> str:
    """A trial's error in one line: the stage, if one failed, and the end of its traceback."""
    lines = error.strip().splitlines()
    stage = lines[:1] if lines[0].startswith("stage ") and len(lines) > 1 else []
    retried = len(lines) > 2 and lines[-1].startswith("It ") and lines[-1].endswith(" times.")
    return " ".join(stage + lines[-2 if retried else -1 :])


def suggest(word: object, choices: Iterable[object]) -> str:
    """The likely mend for an unknown name: its closest match, and what there is to choose."""
    names = [str(choice) for choice in choices]
    close = get_close_matches(str(word).lower(), [name.lower() for name in names], n=1)
    guess = next((f"Did you mean '{n}'? " for n in names if n.lower() in close), "")
    return f"{guess}Choose from: {', '.join(names) or '(none)'}."
