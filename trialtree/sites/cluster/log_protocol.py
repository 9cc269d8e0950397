"""Sends a job's standard output, files, answer and status as marked lines in its only log."""

import base64
import json
import sys
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

from trialtree.core import output_files
from trialtree.errors import TrialtreeError

RETURNED_FOLDERS = ("searches",)
"""The folders of the head's home whose new files are copied back to the sender's home."""
OUTPUT = "output"


def send(job: str, **message: Any) -> None:
    """Write a message to the job's log, as one line of JSON marked with the job's id."""
    sys.stdout.write(f"@{job} {json.dumps(message)}\n")
    sys.stdout.flush()


def send_file(job: str, place: str, folder: Path, file: Path) -> None:
    """Send `file`, which is inside `folder`, to the sender's folder that `place` names."""
    data = base64.b64encode(file.read_bytes()).decode()
    send(job, file=[place, str(file.relative_to(folder)), data])


class JobLogReader:
    """Replays a job's log as if the command had run on this machine.

    `on_store` is called with the message that names the cluster's store. With `force`, the
    job's output may replace any file.
    """

    def __init__(
        self,
        job: str,
        home: Path,
        output: Path | None,
        on_store: Callable[[dict[str, Any]], None],
        force: bool = False,
    ) -> None:
        self._marker, self._on_store, self._force = f"@{job} ", on_store, force
        self._places = {name: home / name for name in RETURNED_FOLDERS}
        if output:
            self._places[OUTPUT] = output.parent
        self._local_paths: dict[str, str] | None = None
        self._partial_line = ""
        self.read = 0
        """The number of characters of the log that have been read."""
        self.preamble = ""
        """The text that Ray wrote to the log before the command started."""
        self.answer = ""
        """The command's answer as JSON, once it has given one."""
        self.status: int | None = None

    def feed(self, text: str) -> None:
        """Process the next chunk of the log, which may end in the middle of a line."""
        self.read += len(text)
        *lines, self._partial_line = (self._partial_line + text).split("\n")
        for line in lines:
            before, marked, message = line.partition(self._marker)
            plain = before if marked else f"{line}\n"
            if self._local_paths is None:
                self.preamble += plain
            else:
                print(self._localise(plain), end="", file=sys.stderr, flush=True)
            if marked:
                self._handle(json.loads(message))

    def _handle(self, message: dict[str, Any]) -> None:
        if "places" in message:
            remote = message["places"]
            self._local_paths = {remote[name]: str(local) for name, local in self._places.items()}
            self._local_paths[message["copies"]] = ""
            self.preamble = ""
        elif "store" in message:
            self._on_store(message)
        elif "out" in message:
            print(self._localise(message["out"]), end="", flush=True)
        elif "answer" in message:
            self.answer = self._localise(message["answer"], lambda path: json.dumps(path)[1:-1])
        elif "file" in message:
            self._write(*message["file"])
        else:
            self.status = message["status"]

    def _write(self, place: str, name: str, encoded: str) -> None:
        if name.startswith("/") or ".." in PurePosixPath(name).parts:
            raise TrialtreeError(f"the job sent the file {name}, which is outside its folder.")
        path, data = self._places[place] / name, base64.b64decode(encoded)
        if place == OUTPUT:
            return output_files.write({path: data}, self._force, "Give another --output.")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(
                self._localise(data.decode()).encode() if path.suffix == ".yaml" else data
            )
        except OSError as error:
            raise TrialtreeError(f"can't write {path}: {error.strerror}.") from error

    def _localise(self, text: str, spelt: Callable[[str], str] = str) -> str:
        """Replace the head's paths in `text` with the corresponding paths on this machine."""
        for remote, local in (self._local_paths or {}).items():
            text = text.replace(spelt(remote), spelt(local))
        return text
