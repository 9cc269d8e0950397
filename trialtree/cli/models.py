"""The commands that use a stored sweep's models and code."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., None], ...] = ()
