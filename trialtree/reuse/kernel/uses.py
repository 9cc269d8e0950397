"""Works out what a stopped call does to its paths, and adjusts it for a private folder."""

import os
import struct
import sys

from . import links, tracee
from .log import Log
from .syscalls import AT_FDCWD, AT_SYMLINK_NOFOLLOW, STAT, Call
from .tracee import ARGUMENTS, registers

_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_ENCODING = sys.getfilesystemencoding()
_LINK = 10


def apply(thread: int, call: Call, log: Log, path: str, base: str | None, pid: int) -> None:
    """Apply a call's use of a path. `pid` is 0 if what the process reads is no input."""
    action, kind = call.action, ""
    flags = registers[ARGUMENTS[call.flags]] if call.flags else 0
    if action == "open" and flags & _WRITES and flags & os.O_TMPFILE != os.O_TMPFILE:
        log.writes(_change(flags), path, base, pid)
    elif action == "open":
        kind = "probe" if flags & (os.O_PATH | _WRITES) else "read"
    elif action in ("probe", "lstat", "readlink", "chdir"):
        kind = "probe"
    elif action == "execute":
        kind = action
    elif action in ("rename", "link"):
        folder, index = call.second
        second = path_at(thread, folder, registers[ARGUMENTS[index]])
        if action == "rename":
            log.writes("move", path, base, pid)
        else:
            log.writes("touch", path, base, pid)
        log.writes("move onto" if action == "rename" else "create", *second, pid)
    elif action == "symlink":
        log.made_link()
        log.writes("create", path, base, pid)
    elif action == "mkdir":
        log.writes("mkdtemp" if flags & 0o777 == 0o700 else action, path, base, pid)
    else:
        log.writes("update" if action == "truncate" else action, path, base, pid)
    if kind and pid:
        log.reads(kind, path, base, pid)
    if kind and path.startswith(log.inside):
        _look_through(thread, call, flags, log, path)


def hide_links(thread: int, address: int) -> None:
    """Drop the types of links from a listing, so that the program asks for them."""
    tracee.load(thread)
    size = signed(registers[tracee.RESULT])
    entries, start = bytearray(tracee.read(thread, address, size) if size > 0 else b""), 0
    while start < size:
        length, kind = struct.unpack_from("HB", entries, start + 16)
        entries[start + 18] = 0 if kind == _LINK else kind
        start += length
    tracee.write(thread, address, bytes(entries))


def _change(flags: int) -> str:
    """Return what opening a file for writing does to it."""
    if flags & os.O_CREAT and flags & os.O_EXCL:
        return "create"
    if flags & os.O_TRUNC:
        return "replace"
    return "append" if flags & os.O_WRONLY else "update"


def _look_through(thread: int, call: Call, flags: int, log: Log, path: str) -> None:
    """Make a call treat a link of the private folder as the file or folder that it stands for."""
    if call.action == "chdir":
        if not log.is_passed_through(path):
            links.resolve(log.root, path + "/", unfold=True)
        return
    no_follow = os.O_NOFOLLOW if call.action == "open" else AT_SYMLINK_NOFOLLOW
    if not (flags & no_follow or call.action in ("lstat", "readlink")) or not links.target(path):
        return
    log.unfold(path)  # `rmtree` checks that the folder which it opens is the one that it saw.
    if call.action == "lstat":
        tracee.set_register(thread, tracee.NUMBER, STAT)
    elif call.action == "readlink":  # Without room for its result, it fails as for a plain file.
        tracee.set_register(thread, ARGUMENTS[call.path + 2], 0)
    else:
        tracee.set_register(thread, ARGUMENTS[call.flags], flags & ~no_follow)


def path_at(thread: int, folder: int | None, address: int) -> tuple[str, str | None]:
    """Return an argument as an absolute path, and the working folder if it is relative to that."""
    path = tracee.text(thread, address).decode(_ENCODING, "surrogateescape")
    if path.startswith("/"):
        return path, None
    descriptor = AT_FDCWD if folder is None else signed(registers[ARGUMENTS[folder]])
    if descriptor == AT_FDCWD:
        base = os.readlink(f"/proc/{thread}/cwd")
        return f"{base.rstrip('/')}/{path}", base
    return os.readlink(f"/proc/{thread}/fd/{descriptor}").rstrip("/") + "/" + path, None


def signed(value: int) -> int:
    """Return the C `int` that a register holds."""
    return (value & 0xFFFFFFFF) - ((value & 0x80000000) << 1)
