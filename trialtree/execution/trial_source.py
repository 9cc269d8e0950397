"""Where a running sweep's trials come from: a fixed list, or a search that hears their scores."""

from collections.abc import Sequence
from dataclasses import dataclass

from trialtree.core.trial import Trial
from trialtree.store.records import MetricPoint, TrialRecord


@dataclass(frozen=True)
class Decisions:
    """The sweep's answer to a round of news."""

    start: list[Trial]
    prune: list[str]
    open: int
    """Trials that were handed out and have not ended."""
    last: bool
    """No more trials will follow."""


class TrialSource:
    """A fixed list. A search overrides all of it."""

    adaptive = False
    """Whether trials depend on earlier results, so that few should be handed out ahead."""
    prunes = False

    def __init__(self, trials: Sequence[Trial]) -> None:
        self._left = list(reversed(trials))
        self.total = len(trials)

    def take(self) -> list[Trial]:
        """The next trial or few. Empty when there will be no more."""
        return [self._left.pop()] if self._left else []

    def settled(self, trial: Trial) -> TrialRecord | None:
        """The record of a trial that is not to run, although it hasn't finished."""
        return None

    def logged(self, trial: Trial, points: Sequence[MetricPoint]) -> list[str]:
        """Hear a trial's new points, and return the ids of trials to prune."""
        return []

    def ended(self, trial: Trial, record: TrialRecord) -> None:
        pass

    def save(self) -> None:
        """Write to the store what the feed alone knows."""
