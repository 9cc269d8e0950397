"""Stops a sweep whose new nodes never join, which the autoscaler would replace without end.

Only the autoscaler's log tells of such nodes. Its status leaves them out once they have ended.
"""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trialtree.errors import TrialtreeError
from trialtree.sites.notice import Notice

POLL_SECONDS = 2.0
LINES_SHOWN = 15
_UPDATE = re.compile(r"Update instance \w+->(\w+) \(id=([^,]+), type=([^,]+), .*?\): (.*)")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_RAYS_OWN = re.compile(r"^[\d :,-]+\t[A-Z]+ (\S+ -- Full traceback:(?s:.*?)\n$|.*)", re.MULTILINE)


class FailedNodes:
    """Reads the autoscaler's log. One bad node is replaced, but not its bad replacement."""

    def __init__(self) -> None:
        self._replacements: dict[str, set[str]] = {}
        """For each node type that has failed and not joined since, the nodes launched since."""

    def verdict(self, line: str) -> str | None:
        """Take in a line, and return the reason to give up if there is one now."""
        if not (found := _UPDATE.search(line)):
            return None
        status, node, kind, reason = found.groups()
        if status == "RAY_RUNNING":
            self._replacements.pop(kind, None)
        elif status == "ALLOCATED" and kind in self._replacements:
            self._replacements[kind].add(node)
        elif status in ("RAY_INSTALL_FAILED", "ALLOCATION_TIMEOUT") and (
            node in self._replacements.setdefault(kind, set())
        ):
            return f"new nodes of type {kind} keep failing to join. The autoscaler says: {reason}."
        return None


@contextmanager
def watching(logs: Path, notice: Notice) -> Iterator[None]:
    """End the sweep through `notice` if nodes keep failing to join. `logs` is Ray's folder."""
    log, done = logs / "monitor.log", threading.Event()

    def watch(offset: int) -> None:
        nodes = FailedNodes()
        while not done.wait(POLL_SECONDS):
            offset = offset if offset <= _size(log) else 0  # Ray rotates it.
            news = _read(log, offset).rpartition(b"\n")[0]
            offset += len(news)
            for line in news.decode(errors="replace").splitlines():
                if verdict := nodes.verdict(line):
                    notice.error = TrialtreeError(_explained(verdict, logs / "monitor.out"))
                    return

    threading.Thread(target=watch, args=[_size(log)], daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _explained(verdict: str, output: Path) -> str:
    """Return the message, with the last of what the nodes' set-up has printed."""
    text = _read(output, max(_size(output) - 1_000_000, 0)).decode(errors="replace")
    # What follows the last failure comes from nodes that are still being set up.
    text = _COLOUR.sub("", text).rsplit("New status: update-failed", 1)[0]
    lines = [f"  {line}" for line in _RAYS_OWN.sub("", text).splitlines() if line.strip()]
    return "\n".join(
        [
            f"{verdict} The set-up's output ends with:",
            *lines[-LINES_SHOWN:],
            "The sweep has stopped, so that no more nodes are launched. Finished stages are kept. "
            f"The whole output is in {output} on the head.",
        ]
    )


def _size(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0


def _read(file: Path, offset: int) -> bytes:
    try:
        with file.open("rb") as stream:
            stream.seek(offset)
            return stream.read()
    except FileNotFoundError:
        return b""
