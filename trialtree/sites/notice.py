"""A scheduler's notice that a command must end, and the checkpoints that are saved before it."""

import math
import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from trialtree.execution import events

TIME_LIMIT, PREEMPTION, LOST_NODE = "the job's time limit", "a preemption", "the loss of a node"


@dataclass
class Notice:
    """Whether the command has been told to end. Any thread may give the notice."""

    cause: str | None = None
    error: Exception | None = None
    """Why the site can't go on. It ends the command at once."""
    _deadline: float = math.inf
    _unsaved: set[str] | None = None
    """The stages that were running at the notice, and have neither saved nor ended since."""

    def give(self, cause: str, seconds: float = 0.0) -> None:
        """Make the command end once the running stages have saved, or after these seconds."""
        self._deadline = min(self._deadline, time.monotonic() + seconds)
        self.cause = self.cause or cause

    def is_due(
        self, new_events: Iterable[events.Event], running: Collection[str], ask: Callable[[], None]
    ) -> bool:
        """Return whether to end now. `ask` is called once, to make the `running` stages save."""
        if self.error:
            raise self.error
        if self.cause is None:
            return False
        if time.monotonic() >= self._deadline:
            return True
        if self._unsaved is None:
            self._unsaved = set(running)
            ask()
        else:
            saved = {event.key for event in new_events if isinstance(event, events.StageSaved)}
            self._unsaved = self._unsaved.intersection(running) - saved
        return not self._unsaved
