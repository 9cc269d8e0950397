"""Records what a running step prints and logs, and shows it as live curves."""

import json
import os
import shutil
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import yaml

from trialtree.core import redaction, stand_ins
from trialtree.execution import events, mlflow_capture
from trialtree.execution.stage_context import StageContext
from trialtree.steps import hooks
from trialtree.steps.scoring.journal import Journal
from trialtree.steps.scoring.patterns import Patterns
from trialtree.steps.scoring.points import Point
from trialtree.steps.scoring.sources import JOURNAL, PRINTED
from trialtree.store.records import MetricPoint
from trialtree.sweep_file import templates
from trialtree.values import scratch
from trialtree.values.folder import Folder


class Recorder:
    """The logs of one attempt at a step. Only those of rank 0 are kept.

    The step's `metrics` patterns serve only its live curves here. Nothing that is stored depends
    on them.
    """

    def __init__(self, context: StageContext) -> None:
        self._context, self._private = context, scratch.folder()
        self.folder = scratch.folder()
        """The logs, with a numbered folder for each attempt. Restore them before entering."""
        self._mlflow = mlflow_capture.Capture(self._private)
        self._patterns = Patterns(context.options.get("metrics", ()) if context.rank == 0 else ())
        self._journal, self._printed_points = Journal(), deque[Point]()
        self._sources: dict[str, str] = dict.fromkeys(self._patterns.names, "printed")
        self._stack, self._torn = ExitStack(), b""
        self._error: Exception | None = None

    def __enter__(self) -> Self:
        self._own = self.folder / str(len(os.listdir(self.folder)) + 1)
        self._own.mkdir()
        opened = self._stack.enter_context
        self._printed = opened(open(self._own / PRINTED, "ab"))
        self._appended = opened(open(self._own / JOURNAL, "ab", buffering=0))
        self._followed = opened(open(self._own / JOURNAL, "rb"))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def variables(self, settings: Mapping[str, Any]) -> dict[str, str]:
        """Return the variables that send a program's logs here, and give W&B its settings."""
        sweep_file = self._private / "wandb-settings.yaml"
        # A run's config is uploaded, so it gets no setting that stands for a credential.
        own = {key: value for key, value in settings.items() if stand_ins.reveal(value) == value}
        own.pop(templates.OWN_CONFIG, None)
        parameters = {key: {"value": value} for key, value in templates.nested(own).items()}
        sweep_file.write_text(yaml.safe_dump(json.loads(json.dumps(parameters))))
        return self._mlflow.variables | {
            hooks.LOADER_VARIABLE: hooks.__file__,
            hooks.JOURNAL_VARIABLE: str(self._own / JOURNAL),
            hooks.WANDB_VARIABLE: str(self._private),
            **({"WANDB_SWEEP_PARAM_PATH": str(sweep_file)} if parameters else {}),
        }

    def read(self, lines: str) -> None:
        """Record whole printed lines. Another thread may call the other methods meanwhile."""
        try:
            if self._context.rank == 0:
                self._printed.write(lines.encode())
                self._printed.flush()
                self._printed_points += self._patterns.read(lines)
        except Exception as error:  # The disk may be full, and a lost line may be the score.
            self._error = error

    def show_new_points(self) -> None:
        """Pass on the points that were printed or logged since the last call."""
        if self._error:
            raise self._error
        for run, (name, step, value) in self._mlflow.new_points():
            entry = {"source": "mlflow", "run": run, "row": {name: value}, "step": step}
            self._appended.write(json.dumps(entry | {"numbered": True}).encode() + b"\n")
        now = time.time()
        if points := [MetricPoint(p.name, int(p.step), p.value, now) for p in self._new_points()]:
            self._context.emit(events.StageLogged(self._context.key, points))

    def finish(self, out: Path) -> Folder:
        """Add the files that the program gave MLflow or W&B to `out`, and return the logs."""
        for artifacts in self._mlflow.artifact_folders():
            shutil.copytree(artifacts, out / "mlflow-artifacts", dirs_exist_ok=True)
        for run in self._private.glob("wandb/*run-*-*"):
            shutil.copytree(run, out / "wandb" / run.name, ignore=_not_kept, dirs_exist_ok=True)
        known = [value.encode() for value in redaction.known_credentials().values()]
        for record in out.glob("wandb/*run-*/*.wandb") if known else ():
            # It holds the command's arguments, and has checksums, so it can't be masked.
            if any(map(record.read_bytes().__contains__, known)):
                record.unlink()
        return Folder.take(self.folder)

    def _new_points(self) -> Iterator[Point]:
        for _ in range(len(self._printed_points)):
            yield self._printed_points.popleft()
        *lines, self._torn = (self._torn + self._followed.read()).split(b"\n")
        for line in lines:
            source, points = self._journal.read(line.decode(errors="replace"))
            yield from (p for p in points if self._sources.setdefault(p.name, source) == source)


def _not_kept(folder: str, names: list[str]) -> list[str]:
    """Return W&B's own logs and temporary files, and its links to files that lie elsewhere."""
    is_top = os.path.basename(os.path.dirname(folder)) == "wandb"
    links = [name for name in names if os.path.islink(os.path.join(folder, name))]
    return [*links, "logs", "tmp"] if is_top else links
