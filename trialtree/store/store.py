"""The content-addressed store: blobs, stage results and trial records, as plain files."""

import hashlib
import json
import logging
import os
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, is_dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from trialtree.core.console import abridged
from trialtree.errors import DamageError, InputError, NewerRecordError, StorageError
from trialtree.store import layout
from trialtree.store.backends.base import Entry, Files
from trialtree.store.backends.local import DRAFTS, Folder
from trialtree.store.backends.s3 import Bucket
from trialtree.store.records import StageRecord, SweepRecord, Timing, TrialRecord, Try
from trialtree.values import codec, streams
from trialtree.values.blob import Blob

FORMAT = 1
"""The version of the store's layout. A store with any other format is refused."""
DAMAGED = "damaged"
"""The folder to which damaged files are moved."""
RETIRED = "retired"
"""The folder that has an empty file for the key of each stage that `--rerun` has replaced."""
COLLECTED = "collected"
"""The folder that has the size of each blob which `gc` has deleted from a result that stays."""

R = TypeVar("R")
logger = logging.getLogger(__name__)


class Store:
    """The blobs and records in a folder or an S3 bucket.

    Every file is written atomically and has a checksum. A damaged file is moved to `damaged/` and
    treated as missing, so it is computed again.
    """

    def __init__(self, place: Path | str, *, create: bool = True) -> None:
        """Open the store at `place`, a folder or an `s3://` URI.

        If there is none, create it, or raise `InputError` if `create` is False.
        """
        self.files = _backend(str(place))
        self.uri = self.files.uri
        try:
            marker = self.files.read("format")
            if marker is None and create:
                self._refuse_other_contents()
                marker = f"{FORMAT}\n".encode()
                self.files.write("format", marker, replace=False)
        except StorageError as error:
            raise InputError(str(error)) from error
        if marker is None:
            raise InputError(
                f"there is no store in {self.uri}. Run a sweep first, or point to an existing "
                "store with --home or --store."
            )
        if (found := marker.decode(errors="replace").strip()) != str(FORMAT):
            raise InputError(
                f"the store in {self.uri} has format {found!r}, but this version of trialtree "
                f"reads format {FORMAT}. Upgrade trialtree, or choose another --home."
            )

    def _refuse_other_contents(self) -> None:
        """Raise `InputError` if the place of a new store holds anything of a user's."""
        # Another command may be creating the same store.
        names = set(self.files.top()) - {DRAFTS, "lost+found"}
        others = sorted(name for name in names if not name.startswith("."))
        others += [DRAFTS] * any(layout.is_foreign(e.name) for e in self.files.list(DRAFTS))
        if others and self.files.read("format") is None:
            raise InputError(
                f"{self.uri} is not a store, and holds {abridged(others, 3)}. A store needs a "
                f"new or empty folder, such as --store {self.uri}/trialtree."
            )

    @classmethod
    def existing(cls, place: Path | str) -> "Store | None":
        """Open the store at `place`, or return None if there is none yet."""
        try:
            exists = _backend(str(place)).size("format") is not None
        except StorageError as error:
            raise InputError(str(error)) from error
        return cls(place) if exists else None

    @cached_property
    def user(self) -> str:
        """What `SweepRecord.user` is for this user's sweeps."""
        return self.files.user()

    def retired(self) -> frozenset[str]:
        """Return the keys of the stages whose results are kept, but no longer used."""
        return frozenset(Path(entry.name).name for entry in self.files.list(RETIRED))

    def retire(self, keys: Iterable[str]) -> None:
        """Make the stages with these keys run again when they are next needed."""
        for key in keys:
            self.files.write(f"{RETIRED}/{key}", b"", replace=False)

    def blob(self, name: str) -> Blob[Any]:
        """Return the stored blob with this name. It is read and verified only when it is used."""
        path = blob_path(name)
        return Blob.stored(name, partial(self.read_blob, path), partial(self.blob_chunks, path))

    def put_blobs(self, blobs: Iterable[Blob[Any]]) -> dict[str, int]:
        """Write the blobs that are not stored yet, and return the size of every blob by name."""
        sizes: dict[str, int] = {}

        def counted(blob: Blob[Any]) -> Iterator[bytes]:
            for chunk in blob.chunks():
                sizes[blob.name] += len(chunk)
                yield chunk

        for blob in blobs:
            size = self.files.size(path := blob_path(blob.name))
            sizes[blob.name] = size or 0
            try:
                if size is None:
                    self.files.write(path, counted(blob), replace=True)
            except DamageError:
                if (size := self._collected_size(blob.name)) is None:
                    raise
                sizes[blob.name] = size
        return sizes

    def collect(self, blob: Entry) -> None:
        """Delete a blob's file, but let the results that name it go on counting as whole."""
        name = f"{COLLECTED}/{Path(blob.name).name}"
        self.files.write(name, str(blob.size).encode(), replace=True)
        self.files.delete(blob.name)

    def was_collected(self, name: str) -> bool:
        """Return whether `collect` has deleted a blob, and nothing has stored it again."""
        return self._collected_size(name) is not None and self.files.size(blob_path(name)) is None

    def _collected_size(self, name: str) -> int | None:
        note = self.files.read(f"{COLLECTED}/{name}") or b""
        return int(note) if note.isdigit() else None

    def stage(self, key: str) -> StageRecord | None:
        """Return a stage's committed record, or None if it or any of its blobs is missing."""
        record = self.read(stage_path(key), StageRecord)
        if record is None:
            return None
        # Check every blob, so that all the damaged ones are set aside.
        intact = [self._has_blob(name, size) for name, size in record.blobs.items()]
        if not all(intact):
            self._set_aside(stage_path(key))
            return None
        return record

    def commit_stage(self, key: str, record: StageRecord) -> None:
        """Commit a stage's record, unless the key already has one.

        The first commit wins, so read the result back with `stage`.
        """
        self.write(stage_path(key), record, replace=False)

    def trial(self, trial_id: str, version: str) -> TrialRecord | None:
        """Return the record of this version of a trial, or None if there is none."""
        return self.read(trial_path(trial_id, version), TrialRecord)

    def finished_trial(self, trial_id: str, version: str) -> TrialRecord | None:
        """Return a finished trial's record, if its artifacts are intact and its model exists."""
        record = self.trial(trial_id, version)
        if record is None or record.status != "finished":
            return None
        try:
            for name in record.artifacts.values():
                streams.drain(self.blob(name).chunks())
        except DamageError:
            return None
        weights = record.model["blobs"] if record.model else ()
        missing = (name for name in weights if self.files.size(blob_path(name)) is None)
        return record if all(map(self.was_collected, missing)) else None

    def commit_trial(self, trial_id: str, version: str, record: TrialRecord) -> None:
        """Write a trial's record. A failure never replaces another sweep's finished result."""
        finished = self.finished_trial(trial_id, version)  # Raises for a newer version's record.
        if record.status == "finished" or not finished:
            self.write(trial_path(trial_id, version), record)

    def sweep(self, sweep_id: str) -> SweepRecord | None:
        """Return the latest record of the sweep with this id, or None if there is none."""
        return self.read(sweep_path(sweep_id), SweepRecord)

    def sweeps(self) -> list[SweepRecord]:
        """Return the latest record of every sweep, most recently run first."""
        return sorted(self.read_all("sweeps", SweepRecord), key=lambda sweep: -sweep.time)

    def put_sweep(self, record: SweepRecord) -> None:
        """Write a sweep's record, both under its version number and as the latest for its id."""
        self.write(version_path(record.name, record.version), record)
        self.write(sweep_path(record.id), record)

    def version(self, name: str, number: int) -> SweepRecord | None:
        """Return the given version of the sweep with this name, or None if there is none."""
        return self.read(version_path(name, number), SweepRecord)

    def versions(self, name: str) -> list[SweepRecord]:
        """Return the versions of the sweep with this name, oldest first."""
        found = self.read_all(f"versions/{name}", SweepRecord)
        return sorted(found, key=lambda sweep: sweep.version)

    def next_version(self, name: str) -> int:
        """Return a number above all the sweep's versions, including any that can't be read."""
        stems = (Path(entry.name).stem for entry in self.files.list(f"versions/{name}"))
        return max((int(stem) for stem in stems if stem.isdecimal()), default=0) + 1

    def series(self, sweep: str) -> str:
        """Return the id of this user's series of edits to the sweep with this name."""
        return codec.digest(f"{sweep}/{self.user}" if self.user else sweep)[:16]

    def tries(self, series: str = "") -> list[Try]:
        """Return the tries of a series of edits in order, or those of every series."""
        found = self.read_all(f"tries/{series}".rstrip("/"), Try)
        return sorted(found, key=lambda each: each.number)

    def put_try(self, record: Try) -> None:
        """Write the record of a try."""
        self.write(f"tries/{record.series}/{record.number}.json", asdict(record))

    def timings(self, stage: str) -> list[Timing]:
        """Return the recent timings of the stage with this import path, latest first."""
        return self.read(_timings_path(stage), list[Timing]) or []

    def put_timings(self, stage: str, timings: list[Timing]) -> None:
        """Replace the timings of the stage with this import path."""
        self.write(_timings_path(stage), timings)

    def damaged(self) -> set[str]:
        """Return the paths of the damaged files that have been set aside."""
        return {entry.name for entry in self.files.list(DAMAGED)}

    def read(self, path: str, kind: type[R]) -> R | None:
        """Return the record that `write` left at `path`, or None if it is missing or damaged.

        Raises `NewerRecordError` if the checksum is right but the record is not a valid `kind`. An
        unknown field makes it invalid too, because the field may name blobs, and writing the
        record back would lose it.
        """
        if (data := self.files.read(path)) is None:
            return None
        if (record := _unsealed(data)) is None:
            self._set_aside(path)
            return None
        with suppress(ValidationError):
            value = codec.validate(record, kind)
            if not is_dataclass(value) or record.keys() <= vars(value).keys():
                return value
        raise NewerRecordError.at(f"{self.uri}/{path}")

    def records_in(self, folder: str) -> Iterator[Entry]:
        """Yield a folder's records. Reading a user's file as one would set it aside as damaged."""
        for entry in self.files.list(folder):
            chunks = self.files.chunks(entry.name)
            if not layout.is_foreign(entry.name) or next(chunks, b"").startswith(b'{"sha256": '):
                yield entry

    def read_all(self, folder: str, kind: type[R]) -> list[R]:
        """Return the records in a folder, skipping with a warning those of a newer version."""
        records = []
        for entry in self.records_in(folder):
            with skipping_newer():
                if record := self.read(entry.name, kind):
                    records.append(record)
        return records

    def write(self, path: str, record: Any, *, replace: bool = True) -> None:
        """Write `record` with its checksum. It must be JSON data, or a dataclass of JSON data."""
        data = record if isinstance(record, list | dict) else vars(record)
        self.files.write(path, _sealed(json.dumps(data).encode()), replace=replace)

    def read_blob(self, path: str) -> bytes:
        """Return the bytes of a file that is named by its SHA-256.

        Raises `DamageError` if the file is missing or does not match its name.
        """
        data = self.files.read(path)
        if data is None or hashlib.sha256(data).hexdigest() != Path(path).stem:
            raise self._damage(path)
        return data

    def blob_chunks(self, path: str) -> Iterator[bytes]:
        """Yield what `read_blob` returns a part at a time. Any error follows the last part."""
        digest, size = hashlib.sha256(), 0
        for chunk in self.files.chunks(path):
            digest.update(chunk)
            size += len(chunk)
            yield chunk
        if digest.hexdigest() != Path(path).stem or (not size and self.files.size(path) is None):
            raise self._damage(path)

    def _damage(self, path: str) -> DamageError:
        """Set a blob's file aside if it exists, and return the error to raise."""
        if self.files.size(path) is not None:
            self._set_aside(path)
        return DamageError(
            f"{self.uri}/{path} is missing or was altered. Run the sweep again to recompute it."
        )

    def _has_blob(self, name: str, size: int) -> bool:
        """Return whether the blob exists with this size. Set it aside if its size is wrong."""
        found = self.files.size(blob_path(name))
        if found not in (None, size):
            self._set_aside(blob_path(name))
        return size == (self._collected_size(name) if found is None else found)

    def _set_aside(self, path: str) -> None:
        logger.warning("%s/%s is damaged or incomplete, and was set aside", self.uri, path)
        self.files.move(path, f"{DAMAGED}/{time.time_ns()}/{path}")


@contextmanager
def skipping_newer() -> Iterator[None]:
    """Warn instead of raising if the block meets a record of a newer version of trialtree."""
    try:
        yield
    except NewerRecordError as error:
        warnings.warn(str(error), stacklevel=1)


def _sealed(record: bytes) -> bytes:
    """Return the file that holds a record's JSON and its checksum."""
    checksum = hashlib.sha256(record).hexdigest().encode()
    return b'{"sha256": "%s", "record": %s}' % (checksum, record)


def _unsealed(data: bytes) -> Any:
    """Return the record in a file's bytes, or None if it does not match its checksum."""
    try:
        sealed = json.loads(data)
        # Encoding a long curve again is slow, and only a reformatted file needs it.
        as_written = data == _sealed(data.partition(b', "record": ')[2][:-1])
        is_intact = as_written or codec.digest(sealed["record"]) == sealed["sha256"]
        return sealed["record"] if is_intact else None
    except (ValueError, KeyError, TypeError):
        return None


def blob_path(name: str) -> str:
    """Return the path of a blob within the store."""
    return f"blobs/{name[:2]}/{name}"


def stage_path(key: str) -> str:
    """Return the path of a stage's record within the store."""
    return f"stages/{key[:2]}/{key}.json"


def trial_path(trial_id: str, version: str) -> str:
    """Return the path of a trial's record within the store."""
    return f"trials/{trial_id}/{version}.json"


def sweep_path(sweep_id: str) -> str:
    """Return the path of a sweep's latest record within the store."""
    return f"sweeps/{sweep_id}.json"


def version_path(name: str, number: int) -> str:
    """Return the path of the record of one version of a sweep within the store."""
    return f"versions/{name}/{number}.json"


def _timings_path(stage: str) -> str:
    return f"timings/{stage.replace(':', '.')}.json"


def _backend(place: str) -> Files:
    if place.startswith("s3://"):
        return Bucket(place)
    if "://" in place:
        scheme = place.partition(":")[0]
        raise InputError(f"a store must be a folder or an s3:// URI, not {scheme}://.")
    return Folder(Path(os.path.abspath(os.path.expanduser(place))))
