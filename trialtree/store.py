"""The content-addressed store: blobs, stage results and trial records, as plain files."""

import hashlib
import json
import logging
import os
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from trialtree import codec
from trialtree.blob import Blob
from trialtree.errors import InputError, StoreError
from trialtree.records import StageRecord, Timing, TrialRecord

FORMAT = 1

R = TypeVar("R")
logger = logging.getLogger(__name__)


class Store:
    """A file appears whole or not at all, and carries a checksum.

    A damaged file is renamed to `*.damaged` and counts as absent, so it is computed again.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        marker = root / "format"
        try:
            _write(marker, f"{FORMAT}\n".encode(), replace=False)
            found = marker.read_text().strip()
        except OSError as error:
            raise InputError(f"can't keep a store in {root}: {error}") from error
        if found != str(FORMAT):
            raise InputError(
                f"the store in {root} has format {found!r}, and this trialtree reads format "
                f"{FORMAT}. Upgrade trialtree, or choose another --home."
            )

    def blob(self, name: str) -> Blob[Any]:
        return Blob.stored(name, lambda: self._read_blob(name))

    def put_blobs(self, blobs: Iterable[Blob[Any]]) -> dict[str, int]:
        """Write the blobs that are new, and return the size of each."""
        sizes = {}
        for blob in blobs:
            path = self._blob_path(blob.name)
            if not path.exists():
                _write(path, blob.read(), replace=True)
            sizes[blob.name] = path.stat().st_size
        return sizes

    def stage(self, key: str) -> StageRecord | None:
        """The committed result, if it and its blobs are there."""
        path = self._stage_path(key)
        record = self._read_record(path, StageRecord)
        if record is None:
            return None
        whole = [self._has_blob(name, size) for name, size in record.blobs.items()]
        if not all(whole):
            _set_aside(path)
            return None
        return record

    def commit_stage(self, key: str, record: StageRecord) -> None:
        """The first commit of a key wins. Read the result back with `stage`."""
        _write(self._stage_path(key), _sealed(record), replace=False)

    def trial(self, trial_id: str, version: str) -> TrialRecord | None:
        return self._read_record(self._trial_path(trial_id, version), TrialRecord)

    def finished_trial(self, trial_id: str, version: str) -> TrialRecord | None:
        """The trial's record, if it finished and its artifacts are there."""
        record = self.trial(trial_id, version)
        if record is None or record.status != "finished":
            return None
        return record if all(map(self._has_blob, record.artifacts.values())) else None

    def commit_trial(self, trial_id: str, version: str, record: TrialRecord) -> None:
        _write(self._trial_path(trial_id, version), _sealed(record), replace=True)

    def timings(self, stage: str) -> list[Timing]:
        return self._read_record(self._timings_path(stage), list[Timing]) or []

    def put_timings(self, stage: str, timings: list[Timing]) -> None:
        _write(self._timings_path(stage), _sealed(timings), replace=True)

    def _timings_path(self, stage: str) -> Path:
        return self.root / "timings" / f"{stage.replace(':', '.')}.json"

    def _blob_path(self, name: str) -> Path:
        return self.root / "blobs" / name[:2] / name

    def _stage_path(self, key: str) -> Path:
        return self.root / "stages" / key[:2] / f"{key}.json"

    def _trial_path(self, trial_id: str, version: str) -> Path:
        return self.root / "trials" / trial_id / f"{version}.json"

    def _has_blob(self, name: str, size: int | None = None) -> bool:
        path = self._blob_path(name)
        if size is not None and path.exists() and path.stat().st_size != size:
            _set_aside(path)
        return path.exists()

    def _read_blob(self, name: str) -> bytes:
        path = self._blob_path(name)
        with suppress(FileNotFoundError):
            data = path.read_bytes()
            if hashlib.sha256(data).hexdigest() == path.stem:
                return data
            _set_aside(path)
        raise StoreError(f"{path} is missing or was altered. Run the sweep again to recompute it.")

    def _read_record(self, path: Path, kind: type[R]) -> R | None:
        try:
            sealed = json.loads(path.read_bytes())
            if codec.digest(sealed["record"]) == sealed["sha256"]:
                return codec.validate(sealed["record"], kind)
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError):
            pass
        _set_aside(path)
        return None


def _sealed(record: StageRecord | TrialRecord | list[Timing]) -> bytes:
    data = record if isinstance(record, list) else vars(record)
    return json.dumps({"sha256": codec.digest(data), "record": data}).encode()


def _set_aside(path: Path) -> None:
    logger.warning("%s is damaged or incomplete, and will be computed again", path)
    with suppress(FileNotFoundError):
        path.replace(path.with_name(f"{path.name}.damaged"))


def _write(path: Path, data: bytes, *, replace: bool) -> None:
    if not replace and path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if replace:
            draft.replace(path)
        else:
            with suppress(FileExistsError):
                os.link(draft, path)
    finally:
        draft.unlink(missing_ok=True)
