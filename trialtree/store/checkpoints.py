"""A running stage's saved progress. It is deleted when the stage is committed."""

import re
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from trialtree.core import codec
from trialtree.core.blob import Blob
from trialtree.core.errors import DamageError
from trialtree.core.stage import Checkpoint
from trialtree.store.records import MetricPoint
from trialtree.store.store import Store

FOLDER = "checkpoints"
EVERY_SECONDS = 300.0


@dataclass
class Progress:
    """What a stage has come to, beside its own state."""

    points: list[MetricPoint]
    seconds: float


@dataclass
class _Part:
    """One rank's share of a checkpoint."""

    state: Any
    blobs: list[str]
    points: list[MetricPoint]
    seconds: float


def discard(store: Store, key: str) -> None:
    for entry in list(store.files.list(f"{FOLDER}/{key}")):
        store.files.delete(entry.name)


@dataclass
class StoredCheckpoint(Checkpoint):
    """Each save is a numbered generation, which counts once every rank has written its part."""

    store: Store
    key: str
    number: int
    """Among the stage's checkpoints."""
    rank: int
    ranks: int
    every: float
    progress: Callable[[], Progress]
    resumed: Callable[[Progress], None]
    saved: Callable[[], None]

    def __post_init__(self) -> None:
        self._folder = f"{FOLDER}/{self.key}/{self.number}"
        self._generation, self._since = 0, time.monotonic()

    def load(self) -> Any:
        ranks: dict[int, set[int]] = defaultdict(set)
        for entry in self.store.files.list(self._folder):
            if part := re.search(r"/(\d+)-(\d+)\.json$", entry.name):
                ranks[int(part[1])].add(int(part[2]))
        found = None
        for generation in sorted((g for g in ranks if len(ranks[g]) == self.ranks), reverse=True):
            found = self._read(generation)
            if not self._anywhere(found is None):
                self._generation = generation
                break
            found = None
        self._anywhere(False)  # No rank deletes while another still reads.
        self._delete(lambda generation: generation > self._generation)
        if found:
            self.resumed(found[1])
        return found[0] if found else None

    def due(self) -> bool:
        return self._anywhere(time.monotonic() - self._since >= self.every)

    def save(self, state: Any) -> None:
        self._generation += 1
        blobs: dict[str, Blob[Any]] = {}
        encoded, path = codec.encode(state, blobs), self._path(self._generation)
        for name, blob in blobs.items():
            self.store.files.write(f"{path}/{name}", blob.read(), replace=True)
        now = self.progress()
        self.store.write(f"{path}.json", _Part(encoded, list(blobs), now.points, now.seconds))
        self._anywhere(False)  # The older one goes only when every rank has its part of this.
        self._delete(lambda generation: generation < self._generation)
        self._since = time.monotonic()
        self.saved()

    def _path(self, generation: int) -> str:
        return f"{self._folder}/{generation}-{self.rank}"

    def _read(self, generation: int) -> tuple[Any, Progress] | None:
        path = self._path(generation)
        if (part := self.store.read(f"{path}.json", _Part)) is None:
            return None
        try:
            data = {name: self.store.read_blob(f"{path}/{name}") for name in part.blobs}
        except DamageError:
            return None
        blobs = {name: Blob.stored(name, partial(bytes, data[name])) for name in data}
        state = codec.decode(part.state, Any, blobs.__getitem__)
        return state, Progress(part.points, part.seconds)

    def _delete(self, chosen: Callable[[int], bool]) -> None:
        for entry in list(self.store.files.list(self._folder)):
            part = re.match(r"(\d+)-(\d+)", entry.name.removeprefix(f"{self._folder}/"))
            if part and int(part[2]) == self.rank and chosen(int(part[1])):
                self.store.files.delete(entry.name)

    def _anywhere(self, flag: bool) -> bool:
        """Whether it holds on any rank. Waits for them all."""
        if self.ranks == 1:
            return flag
        import torch
        import torch.distributed as dist

        value = torch.tensor(int(flag), device="cuda" if dist.get_backend() == "nccl" else "cpu")
        dist.all_reduce(value)
        return bool(value.item())
