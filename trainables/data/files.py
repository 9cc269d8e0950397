"""Locating data files in the user's read-only data folder, or downloading them into the home."""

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
    """A file of a data set, and where to download it from."""

    path: str
    """The path within the data folder, without `.gz`."""
    url: str
    sha256: str | None = None
    """The checksum of the bytes at `url`. If `member` is set, those are the archive's bytes."""
    member: str | None = None
    """The file's name within the archive, if `url` points to a zip or tar archive."""

    @property
    def origin(self) -> str:
        """The file's URL, and its name within the archive if there is one, for use in messages."""
        return f"{self.member} in {self.url}" if self.member else self.url


def github(repository: str, commit: str, path: str) -> str:
    """Return the permanent URL of a file at a commit of a GitHub repository."""
    return f"https://raw.githubusercontent.com/{repository}/{commit}/{path}"


def folder(setup: Setup) -> Path:
    """Return the user's data folder, or `data/` under the home if none was given."""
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
    """Return the path of the file, plain or gzipped, or `None` if it is not present."""
    root = folder(setup)
    return next((p for p in (root / file.path, root / f"{file.path}.gz") if p.is_file()), None)


def missing(files: Iterable[DataFile], setup: Setup) -> list[DataFile]:
    """Return the files that are not present, without duplicates."""
    return [file for file in dict.fromkeys(files) if find(file, setup) is None]


def explain_missing(files: Sequence[DataFile], setup: Setup) -> str:
    """Return an error message that lists missing files and where to get them."""
    return "\n".join(
        [
            f"The data folder {folder(setup)} lacks:",
            *(f"  {file.path}, from {file.origin}" for file in files),
            "Put the files there, gzipped or not, or leave out --data-dir and "
            "TRIALTREE_DATA_DIR to have them downloaded.",
        ]
    )


def locate(files: Sequence[DataFile], setup: Setup) -> list[Path]:
    """Return the files' paths, in order. Some may end in `.gz`, so read them with `open_bytes`.

    With a data folder, one error lists all missing files, and checksums are not enforced. Without
    one, missing files are downloaded, and every file must match its checksum.
    """
    absent = missing(files, setup)
    if absent and setup.data_dir is not None:
        raise InputError(explain_missing(absent, setup))
    for url in dict.fromkeys(file.url for file in absent):
        _download([file for file in absent if file.url == url], setup)
    paths = [find(file, setup) or folder(setup) / file.path for file in files]
    if setup.data_dir is None:
        for file, path in zip(files, paths, strict=True):
            expected = _expected_checksum(file, setup)
            if expected and sha256(path) != expected:
                raise InputError(
                    f"{path} fails its checksum: sha256 is {sha256(path)}, not {expected}. "
                    "Delete the file to have it downloaded again."
                )
    return paths


def open_bytes(path: Path) -> BufferedIOBase:
    """Open a file for reading bytes, decompressing it if its name ends in `.gz`."""
    return gzip.open(path) if path.suffix == ".gz" else path.open("rb")


def sha256(path: Path) -> str:
    """Return the checksum of a file's uncompressed bytes, which gzipping does not change."""
    try:
        status = path.stat()
        return _sha256(path, (status.st_ino, status.st_size, status.st_ctime_ns))
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {error}.") from None


@cache
def _sha256(path: Path, version: tuple[int, ...]) -> str:
    """Hash a file. `version` is only part of the cache key, so a changed file is hashed again."""
    digest = hashlib.sha256()
    with open_bytes(path) as stream:
        while chunk := stream.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def _checksum_file(file: DataFile, setup: Setup) -> Path:
    return folder(setup) / f"{file.path}.sha256"


def _expected_checksum(file: DataFile, setup: Setup) -> str | None:
    """Return the file's pinned checksum, or the one recorded at its first download, or `None`."""
    if file.sha256 and not file.member:
        return file.sha256
    checksum_file = _checksum_file(file, setup)
    return checksum_file.read_text().strip() if checksum_file.is_file() else None


def _download(files: Sequence[DataFile], setup: Setup) -> None:
    """Download the URL that `files` share. Each file appears only once complete and verified."""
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
        reason = getattr(error, "reason", None) or error
        status = f" (HTTP {error.code})" if hasattr(error, "code") else ""
        raise InputError(
            f"Could not download {url}: {reason}{status}.\n"
            f"Try again, set {download.MIRROR}, or put "
            f"{', '.join(file.path for file in files)} in a folder and pass it as --data-dir."
        ) from None


def _install(file: DataFile, staged: Path, setup: Setup) -> None:
    """Verify a downloaded file, record its checksum if none is known, and move it into place."""
    actual, expected = sha256(staged), _expected_checksum(file, setup)
    checksum_file = _checksum_file(file, setup)
    if expected and actual != expected:
        raise OSError(
            f"wrong checksum, sha256 is {actual}, but was {expected} at the first download "
            f"(delete {checksum_file} to accept the change)"
        )
    checksum_file.parent.mkdir(parents=True, exist_ok=True)
    if not expected:
        staged_checksum = staged.with_name("record")
        staged_checksum.write_text(f"{actual}\n")
        staged_checksum.replace(checksum_file)
    staged.replace(folder(setup) / file.path)
