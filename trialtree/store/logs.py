"""The output of stages and trainables, which the store keeps so that every machine can read it.

A log is a folder. Each attempt and rank that printed anything has its own files there, called
`START.RANK.PART.log`.
"""

import os
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path, PurePosixPath

from trialtree.core import redaction
from trialtree.errors import StorageError
from trialtree.store.backends.base import Entry
from trialtree.store.backends.local import Folder
from trialtree.store.records import TrialRecord
from trialtree.store.store import Store

UPLOAD_SECONDS = 5.0
PART_BYTES = 8_000_000
TAIL_BYTES = 64_000
TRAINABLE = "trainable"
"""The label of what a trial prints outside its stages."""


def of_stage(key: str) -> str:
    """Return the path of a stage's log within the store."""
    return f"logs/stages/{key}"


def of_trial(trial_id: str, version: str) -> str:
    """Return the path of the log of a trial's trainable within the store."""
    return f"logs/trials/{trial_id}/{version}"


def put_calls(store: Store, trial_id: str, version: str, keys: dict[str, str]) -> None:
    """Record the key of each stage that an unfinished trial has called, by label."""
    store.write(f"{of_trial(trial_id, version)}.json", keys)


def called(store: Store, trial_id: str, version: str) -> dict[str, str]:
    """Return what `put_calls` has recorded for a trial."""
    return _calls(store, f"{of_trial(trial_id, version)}.json")


def of_calls(store: Store, trial_id: str, version: str, record: TrialRecord) -> dict[str, str]:
    """Return the paths of all a trial's logs by label, in the order of its calls."""
    own, keys = of_trial(trial_id, version), {use.label: use.key for use in record.stages}
    if record.status != "finished":  # The record lacks the stages that gave no result.
        keys |= called(store, trial_id, version)
    paths = {label: of_stage(key) for label, key in keys.items()}
    return paths | {f"{TRAINABLE}()" if TRAINABLE in paths else TRAINABLE: own}


def only_of(store: Store, trial_ids: set[str], keys: set[str], kept: set[str]) -> list[Entry]:
    """Return the files of these trials' logs, and of the logs of stages that no other trial calls.

    `keys` are the stages that the trials' records list, and `kept` those of the other records.
    """
    if not trial_ids:
        return []
    found, keys, kept = [], set(keys), set(kept)
    for entry in store.files.list("logs/trials"):
        is_theirs = PurePosixPath(entry.name).parts[2] in trial_ids
        if is_theirs:
            found.append(entry)
        if entry.name.endswith(".json"):
            (keys if is_theirs else kept).update(_calls(store, entry.name).values())
    return found + [entry for key in keys - kept for entry in store.files.list(of_stage(key))]


def _calls(store: Store, path: str) -> dict[str, str]:
    return store.read(path, dict[str, str]) or {}


def parts(store: Store, log: str) -> list[Entry]:
    """Return the files of a log that hold any output, oldest attempt first."""
    return sorted(entry for entry in store.files.list(log) if entry.size)


def attempt_of(part: Entry) -> str:
    """Describe the attempt and rank that a file of a log belongs to."""
    start, rank, *_ = PurePosixPath(part.name).name.split(".")
    when = datetime.fromtimestamp(int(start) / 1e9).isoformat(" ", "microseconds")
    return f"started {when}" + (f", rank {rank}" if int(rank) else "")


def read(store: Store, part: Entry, start: int = 0) -> Iterator[bytes]:
    """Yield a file of a log in pieces, from the offset `start` to the size that was listed."""
    if not isinstance(store.files, Folder):
        yield (store.files.read(part.name) or b"")[start:]
        return
    with suppress(FileNotFoundError), open(store.files.root / part.name, "rb") as file:
        file.seek(start)
        while data := file.read(min(PART_BYTES, part.size - file.tell())):
            yield data


def tail(store: Store, log: str) -> str:
    """Return the end of the latest attempt in a log."""
    last = parts(store, log)[-1:]
    pieces = (
        piece for part in last for piece in read(store, part, max(part.size - TAIL_BYTES, 0))
    )
    return b"".join(pieces).decode(errors="replace")


class Writer:
    """One attempt's part of a log. Whatever is appended to `path` reaches the store.

    In a folder, `path` is the store's own file, so it loses nothing if the process dies. For a
    bucket it is a temporary file, whose new bytes are uploaded every few seconds.
    """

    def __init__(self, store: Store, log: str, rank: int) -> None:
        self._files, self._name = store.files, f"{log}/{time.time_ns()}.{rank}"
        self._uploaded, self._parts = 0, 0
        self._lock, self._closed = threading.Lock(), threading.Event()
        if isinstance(self._files, Folder):
            self.path = self._files.root / f"{self._name}.{0:06}.log"
            self._files.create(self.path).close()
        else:
            descriptor, name = tempfile.mkstemp(prefix="tt-log-")
            os.close(descriptor)
            self.path = Path(name)
            threading.Thread(target=self._keep_uploading, daemon=True).start()

    def tail(self) -> str:
        """Return the end of what has been written."""
        with self.path.open("rb") as file:
            file.seek(max(self.path.stat().st_size - TAIL_BYTES, 0))
            return file.read().decode(errors="replace")

    def append(self, text: str) -> None:
        """Add a message on a line of its own."""
        with suppress(OSError), self.path.open("ab") as file:  # The disk may be full.
            separator = "" if self.tail()[-1:] in ("", "\n") else "\n"
            file.write(f"{separator}{text.rstrip()}\n".encode(errors="backslashreplace"))

    def close(self) -> None:
        """Store the rest of the output. If there was none, leave no file behind."""
        self._closed.set()
        if isinstance(self._files, Folder):
            with suppress(OSError):
                self._mask()
                if not self.path.stat().st_size:
                    self.path.unlink()
                    self.path.parent.rmdir()
        else:
            self._upload()
            self.path.unlink(missing_ok=True)

    def _mask(self) -> None:
        """Overwrite credentials in place. Code writes to the file directly, past any filter."""
        with self.path.open("r+b") as file:
            while data := file.read(PART_BYTES) + file.readline(TAIL_BYTES):
                if (hidden := redaction.masked_bytes(data)) != data:
                    file.seek(-len(data), os.SEEK_CUR)
                    file.write(hidden)

    def _keep_uploading(self) -> None:
        while not self._closed.wait(UPLOAD_SECONDS):
            self._upload()

    def _upload(self) -> None:
        # A failed upload is repeated with the next one, and never fails the stage.
        with self._lock, suppress(StorageError, OSError), self.path.open("rb") as file:
            file.seek(self._uploaded)
            size = self.path.stat().st_size
            while data := file.read(min(PART_BYTES, size - self._uploaded)):
                name = f"{self._name}.{self._parts:06}.log"
                self._files.write(name, redaction.masked_bytes(data), replace=True)
                self._uploaded, self._parts = self._uploaded + len(data), self._parts + 1
