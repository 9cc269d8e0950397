"""Checkpoints of running stages. They are deleted when the stage is committed."""

import math
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from trialtree.core.stage import Checkpoint
from trialtree.errors import DamageError
from trialtree.store import layout
from trialtree.store.backends.base import Entry
from trialtree.store.records import MetricPoint
from trialtree.store.store import Store
from trialtree.values import codec
from trialtree.values.blob import Blob
from trialtree.values.streams import IN_MEMORY_BYTES, Spool

FOLDER = "checkpoints"
EVERY_SECONDS = 300.0
"""The default of `--checkpoint-every`."""
REQUEST_POLL_SECONDS = 2.0
_PART_NAME = re.compile(r"/(\d+)-(\d+)\.json$")


@dataclass
class Progress:
    """The curves, elapsed time and inputs of a running stage, which are saved with its state."""

    points: list[MetricPoint]
    seconds: float
    inputs: dict[str, str]


@dataclass
class _Part:
    """One rank's part of a checkpoint."""

    state: Any
    blobs: list[str]
    points: list[MetricPoint]
    seconds: float
    inputs: dict[str, str] = field(default_factory=dict)
    places: dict[str, str] = field(default_factory=dict)
    """The folder of each blob, as `GENERATION-RANK`. By default it is the part's own."""


def request_of(owner: str, key: str = "") -> str:
    """Return the claim by which a lease's sweep asks one running stage, or all, to save now."""
    return f"save-{owner}{key}"


def all_files(store: Store) -> list[Entry]:
    """Return the files of all checkpoints. Raise `NewerRecordError` for a newer version's."""
    entries = [entry for entry in store.files.list(FOLDER) if not layout.is_foreign(entry.name)]
    for entry in entries:
        if _PART_NAME.search(entry.name):
            store.read(entry.name, _Part)
    return entries


def discard(store: Store, key: str) -> None:
    """Delete all the checkpoints of the stage with this key."""
    for entry in list(store.files.list(f"{FOLDER}/{key}")):
        store.files.delete(entry.name)


@dataclass
class StoredCheckpoint(Checkpoint):
    """A checkpoint that is kept in the store.

    Each save is a numbered generation, which is valid once every rank has written its part. A
    blob is written once, however many ranks and consecutive generations hold it.
    """

    store: Store
    key: str
    """The stage's key."""
    number: int
    """Which of the stage's checkpoints this is, counting from 1."""
    rank: int
    ranks: int
    """The number of ranks that run the stage."""
    every: float
    """The number of seconds after which a save is due."""
    progress: Callable[[], Progress]
    """A callback that returns the stage's progress so far."""
    holds: Callable[[Progress], bool]
    """A callback that returns whether the inputs of some saved progress are still the same."""
    resumed: Callable[[Progress], None]
    """A callback that receives the saved progress when `load` finds a checkpoint."""
    saved: Callable[[], None]
    """A callback that runs after each save."""
    is_requested: Callable[[], bool] = lambda: False
    """A callback that returns whether the sweep is about to stop, and so wants a save now."""
    gathered: Callable[[Any], list[Any]] = lambda value: [value]
    """A callback that waits for all ranks, and returns the value that each has passed."""

    def __post_init__(self) -> None:
        self._folder = f"{FOLDER}/{self.key}/{self.number}"
        self._generation, self._since = 0, time.monotonic()
        self._next_poll = self._since + REQUEST_POLL_SECONDS
        self._places: dict[str, str] = {}
        """The folder of each blob of the last generation."""

    def load(self) -> Any:
        """Return this rank's state in the latest generation that all ranks can read, or None.

        Later generations, which are incomplete or damaged, are deleted.
        """
        ranks: dict[int, set[int]] = defaultdict(set)
        for entry in self.store.files.list(self._folder):
            if part := _PART_NAME.search(entry.name):
                ranks[int(part[1])].add(int(part[2]))
        found = None
        complete = [generation for generation in ranks if len(ranks[generation]) == self.ranks]
        for generation in sorted(complete, reverse=True):
            found = self._read(generation)
            if not self._on_any_rank(found is None):
                self._generation = generation
                break
            found = None
        # This also waits, so that no rank deletes files while another is still reading.
        for places in self.gathered(found[2] if found else {}):
            self._places |= places
        self._delete(lambda generation: generation > self._generation)
        if found is None:
            return None
        state, progress, _ = found
        self.resumed(progress)
        return state

    def due(self) -> bool:
        """Return whether a save is due on any rank, so that all ranks save together."""
        return self._on_any_rank(self.is_urgent() or time.monotonic() - self._since >= self.every)

    def is_urgent(self) -> bool:
        """Return true once, when this rank finds that the sweep has asked for a save."""
        if time.monotonic() < self._next_poll:
            return False
        is_requested = self.is_requested()
        self._next_poll = math.inf if is_requested else time.monotonic() + REQUEST_POLL_SECONDS
        return is_requested

    def save(self, state: Any) -> None:
        """Write this rank's part of a new generation, then delete what only older ones need."""
        self._generation += 1
        blobs: dict[str, Blob[Any]] = {}
        encoded, path = codec.encode(state, blobs), self._path(self._generation)
        self._places = self._place(blobs)
        for name, blob in blobs.items():
            if self._file(name) == f"{path}/{name}":
                self.store.files.write(self._file(name), blob.chunks(), replace=True)
        now, places = self.progress(), {name: self._places[name] for name in blobs}
        part = _Part(encoded, list(blobs), now.points, now.seconds, now.inputs, places)
        self.store.write(f"{path}.json", part)
        self._barrier()  # Older generations are needed until every rank has written this one.
        self._delete(lambda generation: generation < self._generation)
        self._since = time.monotonic()
        self.saved()

    def _path(self, generation: int) -> str:
        return f"{self._folder}/{generation}-{self.rank}"

    def _file(self, name: str) -> str:
        return f"{self._folder}/{self._places[name]}/{name}"

    def _place(self, names: Iterable[str]) -> dict[str, str]:
        """Return the folder of every rank's blobs. The first rank to have a new one writes it."""

        def is_stored(name: str) -> bool:
            return name in self._places and self.store.files.size(self._file(name)) is not None

        own = {name: self._places[name] if is_stored(name) else None for name in names}
        ranks = self.gathered(own)
        places = {name: place for known in ranks for name, place in known.items() if place}
        for rank, known in enumerate(ranks):
            places = dict.fromkeys(known, f"{self._generation}-{rank}") | places
        return places

    def _read(self, generation: int) -> tuple[Any, Progress, dict[str, str]] | None:
        """Return this rank's state, progress and blobs' folders, or None if they are unusable."""
        path = self._path(generation)
        if (part := self.store.read(f"{path}.json", _Part)) is None:
            return None
        if not self.holds(progress := Progress(part.points, part.seconds, part.inputs)):
            return None
        # The blobs are copied, because the next save may delete their files.
        blobs, limit = {}, IN_MEMORY_BYTES // max(len(part.blobs), 1)
        places = dict.fromkeys(part.blobs, f"{generation}-{self.rank}") | part.places
        try:
            for name, place in places.items():
                spool = Spool(self.store.blob_chunks(f"{self._folder}/{place}/{name}"), limit)
                blobs[name] = Blob.stored(name, spool.read, spool.chunks)
        except DamageError:
            return None
        state = codec.decode(part.state, Any, blobs.__getitem__)
        return state, progress, places

    def _delete(self, should_delete: Callable[[int], bool]) -> None:
        """Delete this rank's files in each generation for which `should_delete` is true.

        Blobs that any rank's last generation holds stay.
        """
        needed = set(map(self._file, self._places))
        for entry in [e for e in self.store.files.list(self._folder) if e.name not in needed]:
            part = re.match(r"(\d+)-(\d+)", entry.name.removeprefix(f"{self._folder}/"))
            if part and int(part[2]) == self.rank and should_delete(int(part[1])):
                self.store.files.delete(entry.name)

    def _barrier(self) -> None:
        """Wait until every rank has reached this point."""
        self._on_any_rank(False)

    def _on_any_rank(self, flag: bool) -> bool:
        """Wait for all ranks, and return whether `flag` is true on any of them."""
        return any(self.gathered(flag))
