"""Downloading a URL to a file, and extracting a file from an archive."""

import os
import shutil
import tarfile
import zipfile
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlsplit

from trialtree import InputError

MIRROR = "TRIALTREE_DATA_MIRROR"
TIMEOUT_SECONDS = 30


def mirrored(url: str) -> str:
    """Return `url`, with the scheme and host of `TRIALTREE_DATA_MIRROR` if that is set."""
    mirror = os.environ.get(MIRROR)
    if not mirror:
        return url
    if urlsplit(mirror).scheme not in ("http", "https"):
        raise InputError(f"{MIRROR} must start with http:// or https://, but is {mirror!r}.")
    return mirror.rstrip("/") + urlsplit(url)._replace(scheme="", netloc="").geturl()


def fetch(url: str, target: Path, label: str) -> None:
    """Download `url` to `target`, with a progress bar on standard error.

    Every kind of failed transfer, including a truncated body, raises `OSError`.
    """
    from urllib.request import urlopen

    from rich.console import Console
    from rich.markup import escape
    from rich.progress import DownloadColumn, Progress

    bar = Progress(
        *Progress.get_default_columns(),
        DownloadColumn(),
        console=Console(stderr=True),
        redirect_stdout=False,
    )
    try:
        with urlopen(url, timeout=TIMEOUT_SECONDS) as response, target.open("wb") as out, bar:
            size = response.length
            progress_task = bar.add_task(escape(label), total=size)
            while chunk := response.read(1 << 16):
                out.write(chunk)
                bar.advance(progress_task, len(chunk))
            # Reading in chunks raises no error when the connection drops, so check the size.
            if size is not None and out.tell() != size:
                raise OSError(f"the transfer ended after {out.tell():,} of {size:,} bytes")
    except (HTTPException, ValueError) as error:
        raise OSError(f"{type(error).__name__}: {error}") from error


def unpack(archive: Path, member: str, target: Path) -> None:
    """Copy one member of a zip or tar archive to `target`.

    Names in the archive are never used as paths on disk. A damaged archive or a missing member
    raises `OSError`.
    """
    try:
        with target.open("wb") as out:
            if zipfile.is_zipfile(archive):
                with zipfile.ZipFile(archive) as zipped, zipped.open(member) as source:
                    shutil.copyfileobj(source, out)
                return
            with tarfile.open(archive) as tar:
                # Iterating stops at the member; a look-up by name would decompress everything.
                entry = next((e for e in tar if e.name == member), None)
                stream = tar.extractfile(entry) if entry else None
                if stream is None:
                    raise KeyError(member)
                shutil.copyfileobj(stream, out)
    except KeyError:
        raise OSError(f"the archive does not contain {member}") from None
    except (tarfile.TarError, zipfile.BadZipFile, EOFError):
        raise OSError("it is not an intact zip or tar archive") from None
