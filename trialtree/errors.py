"""The errors that trialtree explains to its user instead of showing a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class TrialtreeError(Exception):
    """A fault whose message says all that the user needs."""


class InputError(TrialtreeError):
    """Bad input, found before any work starts. The command exits with status 2."""


class StoreError(TrialtreeError):
    """A stored result is missing, altered or of a newer format."""


class StageError(TrialtreeError):
    """A stage raised. The message holds the worker's traceback."""


class Pruned(BaseException):
    """A trial or stage is no longer wanted. Not an `Exception`, which users' code may catch."""


def suggest(word: object, choices: Iterable[object]) -> str:
    """The likely mend for an unknown name: its closest match, and what there is to choose."""
    names = [str(choice) for choice in choices]
    close = get_close_matches(str(word).lower(), [name.lower() for name in names], n=1)
    guess = next((f"Did you mean '{n}'? " for n in names if n.lower() in close), "")
    return f"{guess}Choose from: {', '.join(names) or '(none)'}."
