"""A job has one log. Marked lines in it carry its standard output, files and exit status."""

import base64
import json
import sys
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

from trialtree.core.errors import TrialtreeError

RETURNED = ("searches",)
"""The folders of the head's home whose new files go back to the sender's."""
OUTPUT = "output"


def send(job: str, **message: Any) -> None:
    sys.stdout.write(f"@{job} {json.dumps(message)}\n")
    sys.stdout.flush()


def send_file(job: str, place: str, folder: Path, file: Path) -> None:
    data = base64.b64encode(file.read_bytes()).decode()
    send(job, file=[place, str(file.relative_to(folder)), data])


class JobLogReader:
    """Plays a job's log as if the command ran here."""

    def __init__(
        self, job: str, home: Path, output: Path | None, greeted: Callable[[dict[str, Any]], None]
    ) -> None:
        self._marker, self._greeted = f"@{job} ", greeted
        self._places = {name: home / name for name in RETURNED}
        self._places |= {OUTPUT: output.parent} if output else {}
        self._renamed: dict[str, str] | None = None
        self._unended = ""
        self.read = 0
        """Characters of the log."""
        self.preamble = ""
        """What Ray wrote before the command began."""
        self.status: int | None = None

    def feed(self, text: str) -> None:
        self.read += len(text)
        *lines, self._unended = (self._unended + text).split("\n")
        for line in lines:
            before, marked, message = line.partition(self._marker)
            plain = before if marked else f"{line}\n"
            if self._renamed is None:
                self.preamble += plain
            else:
                print(self._here(plain), end="", file=sys.stderr, flush=True)
            if marked:
                self._take(json.loads(message))

    def _take(self, message: dict[str, Any]) -> None:
        if "places" in message:
            theirs = message["places"]
            self._renamed = {theirs[name]: str(ours) for name, ours in self._places.items()}
            self._renamed[message["copies"]], self.preamble = "", ""
        elif "store" in message:
            self._greeted(message)
        elif "out" in message:
            print(self._here(message["out"]), end="", flush=True)
        elif "file" in message:
            self._write(*message["file"])
        else:
            self.status = message["status"]

    def _write(self, place: str, name: str, encoded: str) -> None:
        if name.startswith("/") or ".." in PurePosixPath(name).parts:
            raise TrialtreeError(f"the job sent the file {name}, which lies outside its folder.")
        path, data = self._places[place] / name, base64.b64decode(encoded)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(
                self._here(data.decode()).encode() if path.suffix == ".yaml" else data
            )
        except OSError as error:
            raise TrialtreeError(f"can't write {path}: {error.strerror}.") from error

    def _here(self, text: str) -> str:
        for theirs, ours in (self._renamed or {}).items():
            text = text.replace(theirs, ours)
        return text
