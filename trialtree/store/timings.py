"""Recent timings of each stage, from which plans estimate costs. No result depends on them."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from trialtree.store.records import StageRecord, Timing
from trialtree.store.store import Store, skipping_newer

KEPT = 100
"""The number of timings that are kept for each kind of workload."""
RECORD_BYTES = 4096
"""The assumed size of a stage's record, without its blobs."""


class Timings:
    """The timings in a store. Files from a newer version of trialtree are skipped."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def of(self, stage: str) -> list[Timing]:
        """Return the timings of the stage with this import path, latest first."""
        with skipping_newer():
            return self._store.timings(stage)
        return []

    def add(self, records: Mapping[str, StageRecord], *, smoke: bool = False) -> None:
        """Store the timings of these records, which are given by stage key, oldest first."""
        by_stage = defaultdict(list)
        for key, record in reversed(list(records.items())):
            if record.load:
                size = sum(record.blobs.values()) + RECORD_BYTES
                by_stage[record.stage].append(
                    Timing(key, *record.load, record.seconds, record.setup_seconds, size, smoke)
                )
        for stage, new in by_stage.items():
            with skipping_newer():
                self._store.put_timings(stage, _latest(new + self._store.timings(stage)))


def _latest(timings: list[Timing]) -> list[Timing]:
    """Return the first `KEPT` timings of each kind."""
    kept, counts = [], Counter[tuple[str, bool]]()
    for timing in timings:
        counts[timing.kind, timing.smoke] += 1
        if counts[timing.kind, timing.smoke] <= KEPT:
            kept.append(timing)
    return kept
