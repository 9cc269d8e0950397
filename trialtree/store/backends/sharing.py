"""Lets a Unix group share a store's folder, whatever the umask of each member is.

If the group may write to the store's folder, it gets the same right to all that is made in there.
"""

import errno
import os
import stat
import uuid
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

_ATTEMPTS = 10


def guest(root: Path) -> str:
    """Return this user's id if another user has made this store and shares it, and else ""."""
    with suppress(FileNotFoundError):
        if _group(root) is not None and (root / "format").stat().st_uid != os.geteuid():
            return str(os.geteuid())
    return ""


def create(root: Path, path: Path) -> BinaryIO:
    """Open a new file within the store at `root`, and make its folders."""
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            make_folder(root, path.parent)
            file = path.open("xb")
            break
        except OSError as error:  # Another process has just removed or replaced an empty folder.
            if error.errno not in (errno.ENOENT, errno.ESTALE) or not attempts_left:
                raise
    if (group := _group(root)) is not None:
        _grant(path, group, stat.S_IRGRP | stat.S_IWGRP)
    return file


def make_folder(root: Path, path: Path) -> None:
    """Make a folder within the store at `root`, or that folder itself, unless it exists."""
    if path.is_dir():
        return
    if path == root:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Only the setgid bit tells a lab's folder from one such as /tmp.
        group = _group(path.parent) if path.parent.stat().st_mode & stat.S_ISGID else None
    else:
        make_folder(root, path.parent)
        group = _group(root)
    if group is None:
        path.mkdir(exist_ok=True)
        return
    # If it appeared before its permissions, a kill at that moment would lock the others out.
    draft = path.with_name(f".{uuid.uuid4().hex}")
    draft.mkdir()
    _grant(draft, group, stat.S_IRWXG | stat.S_ISGID)
    try:
        draft.rename(path)
    except OSError:
        draft.rmdir()
        if not path.is_dir():
            raise


def _group(folder: Path) -> int | None:
    """Return a folder's group if that may write to it."""
    found = folder.stat()
    return found.st_gid if found.st_mode & stat.S_IWGRP else None


def _grant(path: Path, group: int, rights: int) -> None:
    with suppress(PermissionError):  # The mount fixes the permissions, or the group is not ours.
        if (found := path.stat()).st_gid != group:
            os.chown(path, -1, group)
        path.chmod(stat.S_IMODE(found.st_mode) | rights)
