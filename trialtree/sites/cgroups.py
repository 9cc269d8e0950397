"""The limits that a container, a batch job or systemd has put on this process."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

MEMBERSHIP, MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def cpu_quota() -> float | None:
    """Return how many cores' worth of time this process may use, or None if there's no limit."""
    quotas = []
    for folder in _groups("cpu"):
        words = _words(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if words and words[0].isdecimal():  # No limit is `max` in version 2, and -1 in version 1.
            quotas.append(int(words[0]) / int(words[1]))
    return min(quotas, default=None)


def memory_bytes() -> int:
    """Return the machine's memory, or this process's limit if that is lower."""
    limits = [int(psutil.virtual_memory().total)]
    for folder in _groups("memory"):
        words = _words(folder, "memory.max", "memory.limit_in_bytes")
        limits += [int(word) for word in words if word.isdecimal()]
    return min(limits)


def _groups(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's control group and of all those above it.

    Each one's limit applies. In a container, only the topmost folder may exist.
    """
    with suppress(OSError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = PurePosixPath(name.lstrip("/"))
                yield from (MOUNT / controllers / path for path in (group, *group.parents))


def _words(folder: Path, *names: str) -> list[str]:
    """Return the words in those of the files that exist."""
    words = []
    for name in names:
        with suppress(OSError):
            words += (folder / name).read_text().split()
    return words
