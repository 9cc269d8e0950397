"""Turns the metrics that a script or a library logs to MLflow into curves of the running stage.

The code gets a private MLflow file store, which needs no server or database and which every
version of MLflow can write. Each metric is a file there, with a line for each point.
"""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trialtree.values import scratch

Point = tuple[str, int, float]
"""A metric's name, a step and a value."""

URI = "MLFLOW_TRACKING_URI"
OTHER_SERVERS_VARIABLES = ("MLFLOW_RUN_ID", "MLFLOW_EXPERIMENT_ID")
"""The variables whose values mean nothing in a private store."""


class Capture:
    """A private MLflow store in `folder`, which is read while it is written."""

    def __init__(self, folder: Path) -> None:
        self._root = folder / "mlruns"
        self._offsets: dict[Path, int] = {}
        self.variables = {
            URI: self._root.as_uri(),
            "MLFLOW_ALLOW_FILE_STORE": "true",
            "MLFLOW_DISABLE_TELEMETRY": "true",
        }
        """The environment variables that make MLflow use this store."""

    def new_points(self) -> list[tuple[str, Point]]:
        """Return the points since the last call, oldest first, each after the id of its run."""
        found = []
        for folder in self._root.glob("*/*/metrics"):
            for file in filter(Path.is_file, sorted(folder.rglob("*"))):
                for line in self._new_lines(file):
                    logged, value, step = line.split()[:3]
                    point = file.relative_to(folder).as_posix(), int(step), _number(value)
                    found.append((int(logged), folder.parent.name, point))
        return [(run, point) for _, run, point in sorted(found, key=lambda item: item[0])]

    def artifact_folders(self) -> list[Path]:
        """Return the folders of the runs and models that hold artifacts."""
        folders = [*self._root.glob("*/*/artifacts"), *self._root.glob("*/models/*/artifacts")]
        return [folder for folder in sorted(folders) if any(folder.iterdir())]

    def remove_runs(self) -> None:
        """Delete the runs, but not the experiments, whose ids a library may remember."""
        for run in self._root.glob("*/*/metrics"):
            shutil.rmtree(run.parent, ignore_errors=True)

    def _new_lines(self, file: Path) -> list[str]:
        with file.open("rb") as opened:
            opened.seek(self._offsets.get(file, 0))
            data = opened.read()
        data = data[: data.rfind(b"\n") + 1]
        self._offsets[file] = self._offsets.get(file, 0) + len(data)
        return data.decode().splitlines()


@contextmanager
def in_this_process(
    log_metrics: Callable[[dict[str, float], int], None], is_wanted: bool
) -> Iterator[None]:
    """Pass on what a library such as Trainer logs during the block, when the block ends.

    Otherwise MLflow would create `mlflow.db` in the working folder. Nothing changes if the user
    has named a server. The block's `Workspace` undoes the change of the environment.
    """
    if not is_wanted or URI in os.environ:
        yield
        return
    capture = Capture(scratch.root())
    os.environ.update(capture.variables)
    try:
        yield
    finally:
        if fluent := sys.modules.get("mlflow.tracking.fluent"):
            with suppress(Exception):  # The code may have chosen a server, which may be down.
                if fluent.active_run():
                    fluent.flush_async_logging()
                    fluent.end_run()
        points = capture.new_points()
        capture.remove_runs()
        os.environ.pop(URI, None)
    for _, (name, step, value) in points:
        log_metrics({name: value}, step)


def _number(text: str) -> float:
    return float({"True": 1, "False": 0}.get(text, text))
