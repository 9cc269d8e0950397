"""`status`, `doctor` and `gc`."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., None], ...] = ()
