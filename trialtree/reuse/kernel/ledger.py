"""Notes who last wrote each file outside a private folder, so that others can't pass it off.

An entry is a link whose target names the writer's command and its stage key. It is as new as the
file, unless the writer is still at work or someone else has changed the file since.
"""

import os
import zlib


def _entry(folder: str, path: str) -> str:
    data = os.fsencode(path)
    return f"{folder}/{zlib.crc32(data):08x}{zlib.crc32(data[::-1]):08x}"


def note(folder: str, path: str, command: str, key: str) -> None:
    """Record that the stage with this key writes a file."""
    draft = f"{folder}/draft-{key}-{os.getpid()}"
    os.symlink(f"{command} {key}", draft)
    os.rename(draft, _entry(folder, path))


def writer(folder: str, path: str) -> tuple[str, str, bool]:
    """Return the last writer's command and key, and whether the file is as that left it."""
    try:
        command, key = os.readlink(entry := _entry(folder, path)).split(" ")
        return command, key, os.stat(path).st_mtime_ns <= os.lstat(entry).st_mtime_ns
    except OSError:
        return "", "", False


def close(folder: str, path: str, key: str) -> None:
    """Record that the stage has ended, and forget a file that it has deleted again."""
    try:
        if os.readlink(entry := _entry(folder, path)).endswith(f" {key}"):
            if os.path.exists(path):
                os.utime(entry, follow_symlinks=False)
            else:
                os.unlink(entry)
    except OSError:
        pass  # It has no entry.
