"""The links with which a private working folder shows files that it has no copy of.

The folder mirrors the whole file system below its `root`. The supervisor makes such a link look
like what it points to, and replaces it with a private copy before anything writes through it.
"""

import ctypes
import os
import stat

from .syscalls import AT_FDCWD, libc

MARK = "/./"
"""The start of such a link's target, which tells it from a link that the user has made."""
_MAX_LINKS, _RENAME_EXCHANGE = 40, 2


def target(path: str) -> str | None:
    """Return the real path that `path` stands for, or None if it is no such link."""
    try:
        found = os.readlink(path)
    except OSError:
        return None
    return found[len(MARK) - 1 :] if found.startswith(MARK) else None


def show(root: str, path: str, real: str, own_target: str | None) -> None:
    """Make `path` stand for `real`. A user's link, with `own_target`, stays within the mirror."""
    if own_target is None:
        os.symlink(MARK + real.lstrip("/"), path)
    else:
        os.symlink(root + own_target if own_target.startswith("/") else own_target, path)


def fill(root: str, folder: str, real: str, skipped: str = "") -> None:
    """Put a link to each entry of the folder `real` in the empty `folder`."""
    for entry in os.scandir(real):
        if entry.name != skipped:
            own = os.readlink(entry.path) if entry.is_symlink() else None
            show(root, f"{folder}/{entry.name}", entry.path, own)


def resolve(root: str, path: str, unfold: bool, follow: bool = True) -> str:
    """Return `path` without `..` and without the user's links, as far as it is in the mirror.

    If `unfold` is true, each link that stands for a folder on the way becomes a folder of links.
    `follow` is false if the last part is meant itself, even if it is a link.
    """
    here, parts, links = root, path[len(root) :].split("/")[::-1], 0
    while parts:
        if (part := parts.pop()) in ("", "."):
            continue
        if part == "..":
            here = os.path.dirname(here) if here != root else root
            continue
        place = f"{here}/{part}"
        try:
            found = os.readlink(place) if parts or follow else ""
        except OSError:
            found = ""
        if found.startswith(MARK):
            if parts and (unfold or ".." in parts):
                make_private(root, place, keep=True)
        elif found and (links := links + 1) < _MAX_LINKS:
            if found.startswith("/") and not found.startswith(root + "/"):
                return os.path.normpath("/".join([found, *parts[::-1]]))
            parts += found.removeprefix(root).split("/")[::-1]
            here = root if found.startswith("/") else here
            continue
        here = place
    return here


def make_private(root: str, path: str, keep: bool) -> None:
    """Replace a link with a folder of links, or with a file that has its contents if `keep`."""
    if (real := target(path)) is None or not os.path.exists(real):
        return
    found, draft = os.stat(real), f"{root}/../draft-{os.getpid()}"
    if stat.S_ISDIR(found.st_mode):
        os.mkdir(draft)
        fill(root, draft, real)
    elif stat.S_ISREG(found.st_mode):
        _copy(real, draft, keep)
    else:
        return
    os.utime(draft, ns=(found.st_atime_ns, found.st_mtime_ns))
    # The step's other threads go on meanwhile, so the path should never be missing.
    exchange, names = getattr(libc, "renameat2", None), (os.fsencode(draft), os.fsencode(path))
    flag = ctypes.c_uint(_RENAME_EXCHANGE)
    if exchange and not exchange(AT_FDCWD, names[0], AT_FDCWD, names[1], flag):
        os.unlink(draft)
    else:
        os.unlink(path)
        os.rename(draft, path)


def identity(path: str) -> tuple[int, int] | None:
    """Return the device and inode of a file, or None if there is none."""
    try:
        return (found := os.stat(path)).st_dev, found.st_ino
    except (OSError, ValueError):
        return None


def detach(path: str, keep: bool) -> None:
    """Replace a hard link with a file of its own, which has its contents if `keep`."""
    found, draft = os.stat(path), f"{os.path.dirname(path)}/.draft-{os.getpid()}"
    _copy(path, draft, keep)
    os.utime(draft, ns=(found.st_atime_ns, found.st_mtime_ns))
    if identity(path) == (found.st_dev, found.st_ino):
        os.rename(draft, path)
    else:  # Another rank's supervisor was quicker.
        os.unlink(draft)


def _copy(path: str, to: str, keep: bool) -> None:
    with open(path, "rb") as source, open(to, "wb") as copy:
        while keep and os.sendfile(copy.fileno(), source.fileno(), None, 1 << 30):
            pass
        os.fchmod(copy.fileno(), stat.S_IMODE(os.fstat(source.fileno()).st_mode))
