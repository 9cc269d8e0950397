"""Where a data file is: in the user's folder, which is only read, or downloaded into the home."""

import gzip
import hashlib
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from io import BufferedIOBase
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from trainables.data import download
from trialtree import InputError, Setup


@dataclass(frozen=True)
class DataFile:
    path: str
    """Its place in the data folder, without `.gz`."""
    url: str
    sha256: str | None = None
    """Of the bytes at `url`, so of the archive if there is a `member`."""
    member: str | None = None
    """Its name in the zip or tar archive at `url`."""

    @property
    def origin(self) -> str:
        return f"{self.member} in {self.url}" if self.member else self.url


def github(repository: str, commit: str, path: str) -> str:
    """The address of a file at a commit, which never changes."""
    return f"https://raw.githubusercontent.com/{repository}/{commit}/{path}"


def folder(setup: Setup) -> Path:
    if setup.data_dir is None:
        return setup.home / "data"
    if not setup.data_dir.is_dir():
        problem = "is not a folder" if setup.data_dir.exists() else "does not exist"
        raise InputError(
            f"The data folder {setup.data_dir} {problem}. Correct --data-dir or "
            "TRIALTREE_DATA_DIR, or give neither to have the data downloaded."
        )
    return setup.data_dir


def find(file: DataFile, setup: Setup) -> Path | None:
    """The file, plain or gzipped, if it is there already."""
    root = folder(setup)
    return next((p for p in (root / file.path, root / f"{file.path}.gz") if p.is_file()), None)


def missing(files: Iterable[DataFile], setup: Setup) -> list[DataFile]:
    return [file for file in dict.fromkeys(files) if find(file, setup) is None]


def explain_missing(files: Sequence[DataFile], setup: Setup) -> str:
    return "\n".join(
        [
            f"The data folder {folder(setup)} lacks:",
            *(f"  {file.path}, from {file.origin}" for file in files),
            "Put the files there, gzipped or not, or leave out --data-dir and "
            "TRIALTREE_DATA_DIR to have them downloaded.",
        ]
    )


def locate(files: Sequence[DataFile], setup: Setup) -> list[Path]:
    """The files' paths, in order. Some may end in `.gz`: read them with `open_bytes`.

    With a data folder, one error names all that is missing, and its files are taken as they are.
    Without one, what is missing is downloaded, and every file is held to its checksum.
    """
    absent = missing(files, setup)
    if absent and setup.data_dir is not None:
        raise InputError(explain_missing(absent, setup))
    for url in dict.fromkeys(file.url for file in absent):
        _download([file for file in absent if file.url == url], setup)
    paths = [find(file, setup) or folder(setup) / file.path for file in files]
    if setup.data_dir is None:
        for file, path in zip(files, paths, strict=True):
            expected = _expected(file, setup)
            if expected and sha256(path) != expected:
                raise InputError(
                    f"{path} fails its checksum: sha256 is {sha256(path)}, not {expected}. "
                    "Delete the file to have it downloaded again."
                )
    return paths


def open_bytes(path: Path) -> BufferedIOBase:
    return gzip.open(path) if path.suffix == ".gz" else path.open("rb")


def sha256(path: Path) -> str:
    """Of the uncompressed bytes, so that gzipping a file doesn't make it other data."""
    try:
        status = path.stat()
        return _sha256(path, (status.st_ino, status.st_size, status.st_ctime_ns))
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {error}.") from None


@cache
def _sha256(path: Path, version: tuple[int, ...]) -> str:
    digest = hashlib.sha256()
    with open_bytes(path) as stream:
        while chunk := stream.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def _record(file: DataFile, setup: Setup) -> Path:
    return folder(setup) / f"{file.path}.sha256"


def _expected(file: DataFile, setup: Setup) -> str | None:
    """The checksum of the file itself: the pinned one, or else that of its first download."""
    if file.sha256 and not file.member:
        return file.sha256
    record = _record(file, setup)
    return record.read_text().strip() if record.is_file() else None


def _download(files: Sequence[DataFile], setup: Setup) -> None:
    """Fetch the one address that `files` share. A file appears only whole and checked."""
    root, first = folder(setup), files[0]
    url = download.mirrored(first.url)
    try:
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(root / ".lock"), TemporaryDirectory(dir=root, prefix=".partial-") as scratch:
            # Another process may have fetched them while this one waited for the lock.
            if not (files := missing(files, setup)):
                return
            body = Path(scratch, "body")
            download.fetch(url, body, url.rsplit("/", 1)[-1] if first.member else first.path)
            if first.sha256 and sha256(body) != first.sha256:
                raise OSError(f"wrong checksum, sha256 is {sha256(body)}, not {first.sha256}")
            for number, file in enumerate(files):
                staged = Path(scratch, str(number)) if file.member else body
                if file.member:
                    download.unpack(body, file.member, staged)
                _install(file, staged, setup)
    except OSError as error:
        raise InputError(
            f"Could not download {url}: {getattr(error, 'reason', None) or error}"
            f"{f' (HTTP {error.code})' if hasattr(error, 'code') else ''}.\n"
            f"Try again, set {download.MIRROR}, or put "
            f"{', '.join(file.path for file in files)} in a folder and pass it as --data-dir."
        ) from None


def _install(file: DataFile, staged: Path, setup: Setup) -> None:
    actual, expected, record = sha256(staged), _expected(file, setup), _record(file, setup)
    if expected and actual != expected:
        raise OSError(
            f"wrong checksum, sha256 is {actual}, but was {expected} at the first download "
            f"(delete {record} to accept the change)"
        )
    record.parent.mkdir(parents=True, exist_ok=True)
    if not expected:
        note = staged.with_name("record")
        note.write_text(f"{actual}\n")
        note.replace(record)
    staged.replace(folder(setup) / file.path)
