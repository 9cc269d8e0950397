"""The content-addressed store: blobs, stage results and trial records, as plain files."""

import hashlib
import json
import logging
import os
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from trialtree.core import codec
from trialtree.core.blob import Blob
from trialtree.core.errors import DamageError, InputError, NewerRecordError, StorageError
from trialtree.store.backends.base import Files
from trialtree.store.backends.local import Folder
from trialtree.store.backends.s3 import Bucket
from trialtree.store.records import StageRecord, SweepRecord, Timing, TrialRecord

FORMAT = 1
DAMAGED = "damaged"

R = TypeVar("R")
logger = logging.getLogger(__name__)


class Store:
    """A file appears whole or not at all, and carries a checksum.

    A damaged file is moved to `damaged/` and counts as absent, so it is computed again.
    """

    def __init__(self, place: Path | str, *, create: bool = True) -> None:
        """`place` is a folder or an `s3://` URI."""
        self.files = _files(str(place))
        self.uri = self.files.uri
        try:
            if (marker := self.files.read("format")) is None and create:
                self.files.write("format", marker := f"{FORMAT}\n".encode(), replace=False)
        except StorageError as error:
            raise InputError(str(error)) from error
        if marker is None:
            raise InputError(
                f"there is no store in {self.uri}. Run a sweep first, or give its --home or "
                "--store."
            )
        if (found := marker.decode(errors="replace").strip()) != str(FORMAT):
            raise InputError(
                f"the store in {self.uri} has format {found!r}, and this trialtree reads format "
                f"{FORMAT}. Upgrade trialtree, or choose another --home."
            )

    def blob(self, name: str) -> Blob[Any]:
        return Blob.stored(name, lambda: self.read_blob(blob_path(name)))

    def put_blobs(self, blobs: Iterable[Blob[Any]]) -> dict[str, int]:
        """Write the blobs that are new, and return the size of each."""
        sizes = {}
        for blob in blobs:
            if (size := self.files.size(path := blob_path(blob.name))) is None:
                self.files.write(path, data := blob.read(), replace=True)
                size = len(data)
            sizes[blob.name] = size
        return sizes

    def stage(self, key: str) -> StageRecord | None:
        """The committed result, if it and its blobs are there."""
        record = self.read(stage_path(key), StageRecord)
        if record is None:
            return None
        whole = [self._has_blob(name, size) for name, size in record.blobs.items()]
        if not all(whole):
            self._set_aside(stage_path(key))
            return None
        return record

    def commit_stage(self, key: str, record: StageRecord) -> None:
        """The first commit of a key wins. Read the result back with `stage`."""
        self.write(stage_path(key), record, replace=False)

    def trial(self, trial_id: str, version: str) -> TrialRecord | None:
        return self.read(trial_path(trial_id, version), TrialRecord)

    def finished_trial(self, trial_id: str, version: str) -> TrialRecord | None:
        """The trial's record, if it finished, its artifacts are whole and its model is there."""
        record = self.trial(trial_id, version)
        if record is None or record.status != "finished":
            return None
        try:
            for name in record.artifacts.values():
                self.blob(name).read()
        except DamageError:
            return None
        weights = record.model["blobs"] if record.model else ()
        return None if any(self.files.size(blob_path(n)) is None for n in weights) else record

    def commit_trial(self, trial_id: str, version: str, record: TrialRecord) -> None:
        """A failure never replaces the result that another sweep has reached meanwhile."""
        if record.status == "finished" or not self.finished_trial(trial_id, version):
            self.write(trial_path(trial_id, version), record)

    def sweep(self, sweep_id: str) -> SweepRecord | None:
        return self.read(sweep_path(sweep_id), SweepRecord)

    def sweeps(self) -> list[SweepRecord]:
        """The one that ran last comes first."""
        return sorted(self.read_all("sweeps", SweepRecord), key=lambda sweep: -sweep.time)

    def put_sweep(self, record: SweepRecord) -> None:
        self.write(version_path(record.name, record.version), record)
        self.write(sweep_path(record.id), record)

    def version(self, name: str, number: int) -> SweepRecord | None:
        return self.read(version_path(name, number), SweepRecord)

    def versions(self, name: str) -> list[SweepRecord]:
        """Return the versions of the sweep with this name, oldest first."""
        found = self.read_all(f"versions/{name}", SweepRecord)
        return sorted(found, key=lambda sweep: sweep.version)

    def next_version(self, name: str) -> int:
        """Return a number above all the sweep's versions, including any that can't be read."""
        stems = (Path(entry.name).stem for entry in self.files.list(f"versions/{name}"))
        return max((int(stem) for stem in stems if stem.isdecimal()), default=0) + 1

    def timings(self, stage: str) -> list[Timing]:
        return self.read(_timings_path(stage), list[Timing]) or []

    def put_timings(self, stage: str, timings: list[Timing]) -> None:
        self.write(_timings_path(stage), timings)

    def damaged(self) -> set[str]:
        """The files that were set aside so far."""
        return {entry.name for entry in self.files.list(DAMAGED)}

    def read(self, path: str, kind: type[R]) -> R | None:
        """Return the record that `write` left at `path`, or None if it is absent or damaged.

        Raises `NewerRecordError` if the checksum is right but the record is no `kind`. An unknown
        field counts too: it may name blobs, and writing the record back would lose it.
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

    def read_all(self, folder: str, kind: type[R]) -> list[R]:
        """Return the records in a folder, skipping with a warning those of a newer version."""
        records = []
        for entry in self.files.list(folder):
            with skipping_newer():
                if record := self.read(entry.name, kind):
                    records.append(record)
        return records

    def write(self, path: str, record: Any, *, replace: bool = True) -> None:
        """`record` is JSON data, or a dataclass whose fields are."""
        data = record if isinstance(record, list | dict) else vars(record)
        sealed = json.dumps({"sha256": codec.digest(data), "record": data})
        self.files.write(path, sealed.encode(), replace=replace)

    def read_blob(self, path: str) -> bytes:
        """A file that is named by its SHA-256."""
        if (data := self.files.read(path)) is not None:
            if hashlib.sha256(data).hexdigest() == Path(path).stem:
                return data
            self._set_aside(path)
        raise DamageError(
            f"{self.uri}/{path} is missing or was altered. Run the sweep again to recompute it."
        )

    def _has_blob(self, name: str, size: int) -> bool:
        found = self.files.size(blob_path(name))
        if found not in (None, size):
            self._set_aside(blob_path(name))
        return found == size

    def _set_aside(self, path: str) -> None:
        logger.warning("%s/%s is damaged or incomplete, and is set aside", self.uri, path)
        self.files.move(path, f"{DAMAGED}/{time.time_ns()}/{path}")


@contextmanager
def skipping_newer() -> Iterator[None]:
    """Warn instead of raising if the block meets a record of a newer version of trialtree."""
    try:
        yield
    except NewerRecordError as error:
        warnings.warn(str(error), stacklevel=1)


def _unsealed(data: bytes) -> Any:
    """Return the record in a file's bytes, or None if it does not match its checksum."""
    try:
        sealed = json.loads(data)
        return sealed["record"] if codec.digest(sealed["record"]) == sealed["sha256"] else None
    except (ValueError, KeyError, TypeError):
        return None


def blob_path(name: str) -> str:
    return f"blobs/{name[:2]}/{name}"


def stage_path(key: str) -> str:
    return f"stages/{key[:2]}/{key}.json"


def trial_path(trial_id: str, version: str) -> str:
    return f"trials/{trial_id}/{version}.json"


def sweep_path(sweep_id: str) -> str:
    return f"sweeps/{sweep_id}.json"


def version_path(name: str, number: int) -> str:
    return f"versions/{name}/{number}.json"


def _timings_path(stage: str) -> str:
    return f"timings/{stage.replace(':', '.')}.json"


def _files(place: str) -> Files:
    if place.startswith("s3://"):
        return Bucket(place)
    if "://" in place:
        raise InputError(f"a store is a folder or an s3:// URI, not {place.partition(':')[0]}://.")
    return Folder(Path(os.path.abspath(os.path.expanduser(place))))
