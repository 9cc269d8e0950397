"""Fetching one address into one file, and taking files out of an archive."""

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
    """`url`, with its scheme and host replaced by the mirror's if one is set."""
    mirror = os.environ.get(MIRROR)
    if not mirror:
        return url
    if urlsplit(mirror).scheme not in ("http", "https"):
        raise InputError(f"{MIRROR} must start with http:// or https://, but is {mirror!r}.")
    return mirror.rstrip("/") + urlsplit(url)._replace(scheme="", netloc="").geturl()


def fetch(url: str, target: Path, label: str) -> None:
    """Write the body at `url` to `target`, with a progress bar on standard error.

    Raises `OSError` for every way in which a transfer fails, a body cut short among them.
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
            job = bar.add_task(escape(label), total=size)
            while chunk := response.read(1 << 16):
                out.write(chunk)
                bar.advance(job, len(chunk))
            # Reading in chunks ends quietly when the connection drops.
            if size is not None and out.tell() != size:
                raise OSError(f"the transfer ended after {out.tell():,} of {size:,} bytes")
    except (HTTPException, ValueError) as error:
        raise OSError(f"{type(error).__name__}: {error}") from error


def unpack(archive: Path, member: str, target: Path) -> None:
    """Copy one member of a zip or tar archive. Names in the archive never choose a path here."""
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
        raise OSError(f"the archive holds no {member}") from None
    except (tarfile.TarError, zipfile.BadZipFile, EOFError):
        raise OSError("it is not an intact zip or tar archive") from None
