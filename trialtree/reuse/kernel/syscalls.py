"""The system calls that take a path, and the seccomp filter that stops a process at them."""

import ctypes
import os
import struct
from collections import namedtuple

libc = ctypes.CDLL(None, use_errno=True)

Call = namedtuple("Call", "action folder path flags second", defaults=[None, None])
"""What a call does, and the indexes of its arguments. `second` is a second folder and path."""

_TABLE = [
    # The numbers on x86-64 and on 64-bit Arm, then the call.
    (2, None, Call("open", None, 0, 1)),
    (257, 56, Call("open", 0, 1, 2)),
    (85, None, Call("replace", None, 0)),  # creat
    (4, None, Call("probe", None, 0)),  # stat
    (6, None, Call("lstat", None, 0)),
    (262, 79, Call("probe", 0, 1, 3)),  # newfstatat
    (332, 291, Call("probe", 0, 1, 2)),  # statx
    (21, None, Call("probe", None, 0)),  # access
    (269, 48, Call("probe", 0, 1)),  # faccessat
    (439, 439, Call("probe", 0, 1, 3)),  # faccessat2
    (89, None, Call("readlink", None, 0)),
    (267, 78, Call("readlink", 0, 1)),
    (59, 221, Call("execute", None, 0)),
    (322, 281, Call("execute", 0, 1)),
    (80, 49, Call("chdir", None, 0)),
    (83, None, Call("mkdir", None, 0, 1)),
    (258, 34, Call("mkdir", 0, 1, 2)),
    (84, None, Call("remove", None, 0)),  # rmdir
    (87, None, Call("remove", None, 0)),  # unlink
    (263, 35, Call("remove", 0, 1)),
    (82, None, Call("rename", None, 0, None, (None, 1))),
    (264, 38, Call("rename", 0, 1, None, (2, 3))),
    (316, 276, Call("rename", 0, 1, None, (2, 3))),
    (86, None, Call("link", None, 0, None, (None, 1))),
    (265, 37, Call("link", 0, 1, None, (2, 3))),
    (88, None, Call("symlink", None, 1)),
    (266, 36, Call("symlink", 1, 2)),
    (133, None, Call("create", None, 0)),  # mknod
    (259, 33, Call("create", 0, 1)),
    (76, 45, Call("truncate", None, 0)),
    (90, None, Call("touch", None, 0)),  # chmod
    (268, 53, Call("touch", 0, 1)),
    (452, 452, Call("touch", 0, 1)),
    (132, None, Call("touch", None, 0)),  # utime
    (235, None, Call("touch", None, 0)),
    (280, 88, Call("touch", 0, 1)),
    (217, 61, Call("entries", 0, None)),  # getdents64
    (62, 129, Call("kill", None, None)),
]
_REFUSED = (425, 437)
"""io_uring_setup and openat2. Older kernels lack both, so programs fall back on `openat`."""

_ARCHITECTURES = {"x86_64": (0, 0xC000003E, 317), "aarch64": (1, 0xC00000B7, 277)}
IS_SUPPORTED = os.uname().sysname == "Linux" and os.uname().machine in _ARCHITECTURES
_COLUMN, _AUDIT_ARCH, _SECCOMP = _ARCHITECTURES.get(os.uname().machine, (0, 0, 0))
IS_ARM = _COLUMN == 1
CALLS: dict[int, Call] = {row[_COLUMN]: row[2] for row in _TABLE if row[_COLUMN]}  # type: ignore[misc]
STAT = 4
AT_FDCWD, AT_SYMLINK_NOFOLLOW, AT_EMPTY_PATH = -100, 0x100, 0x1000
UNSEEN = 0x7FFFFF00
"""A folder's descriptor that no process has. With it, a probe of an absolute path is not seen."""

_LOAD, _IF_EQUAL, _IF_SET, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _TRACE, _ENOSYS = 0x7FFF0000, 0x7FF00000, 0x50026
_PR_SET_NO_NEW_PRIVS, _SET_MODE_FILTER, _ALL_THREADS, _ALLOW_SPECULATION = 38, 1, 1, 4


def install_filter(all_threads: bool) -> None:
    """Make this thread and all that it starts stop at these calls, for good.

    A supervisor must be attached first, because the calls fail without one.
    """
    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, _AUDIT_ARCH), (_RETURN, 0, 0, _ALLOW)]
    program += [(_LOAD, 0, 0, 0)]
    for number, call in CALLS.items():
        body = [(_RETURN, 0, 0, _TRACE)]
        if call.action == "probe" and call.flags:  # With an empty path, it is `fstat`.
            flags = (_LOAD, 0, 0, 16 + 8 * call.flags)
            body = [flags, (_IF_SET, 0, 1, AT_EMPTY_PATH), (_RETURN, 0, 0, _ALLOW), *body]
            folder = (_LOAD, 0, 0, 16 + 8 * call.folder)
            body = [folder, (_IF_EQUAL, 0, 1, UNSEEN), (_RETURN, 0, 0, _ALLOW), *body]
        program += [(_IF_EQUAL, 0, len(body), number), *body]
    for number in _REFUSED:
        program += [(_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, _ENOSYS)]
    program += [(_RETURN, 0, 0, _ALLOW)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
    described = struct.pack("HP", len(program), ctypes.addressof(code))
    flags_ = _ALLOW_SPECULATION | (_ALL_THREADS if all_threads else 0)
    libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    if libc.syscall(_SECCOMP, _SET_MODE_FILTER, flags_, described):
        raise OSError(ctypes.get_errno(), "seccomp is not allowed")
