"""Reads the journal of what a step has logged to Trainer, MLflow or W&B.

Each line is a JSON object with a `source` and a `run`, and one of these keys:

- `row`: the values that were logged together, at `step`, which the script gave if `numbered`;
- `summary`: values that were assigned to W&B's summary;
- `define`: a name or glob that `define_metric` was given, with its `step_metric` and `rule`;
- `kept`: the step of the model that Trainer has ended with, or null if that is the last one;
- `best`: the monitored metric of the checkpoint that Lightning has kept, with its value;
- `read`: a key of `wandb.config` that the script has read.
"""

import json
from collections import defaultdict
from fnmatch import fnmatchcase
from typing import Any

from trialtree.steps.scoring.points import Point, finite, in_row

SOURCES = ("trainer", "mlflow", "wandb")


class Journal:
    """What one run of a program has logged."""

    def __init__(self) -> None:
        self.points: dict[str, list[Point]] = {source: [] for source in SOURCES}
        self.summary: dict[tuple[str, str], Point] = {}
        """The values in W&B's summary that no later row has replaced, by run and name."""
        self.kept: dict[str, float | None] = {}
        self.best: list[dict[str, float]] = []
        self.read_keys: set[str] = set()
        self._defined: dict[str, dict[str, Any]] = defaultdict(dict)
        self._latest: dict[tuple[str, str], Any] = {}

    def read(self, line: str) -> tuple[str, list[Point]]:
        """Take in one line. Return its source, and the points that it adds to curves."""
        try:
            entry = json.loads(line)
        except ValueError:  # The program was killed while it wrote the line.
            return "", []
        source, run, points = entry["source"], entry["run"], []
        if "row" in entry:
            points = list(in_row(entry["row"], entry["step"], run, entry["numbered"]))
            if source == "wandb":
                self._latest |= {(run, name): value for name, value in entry["row"].items()}
                points = [self._on_own_axis(point, run) for point in points]
                for point in points:
                    self.summary.pop((run, point.name), None)
            self.points[source] += points
        elif "summary" in entry:
            self.summary |= {(run, p.name): p for p in in_row(entry["summary"], 0, run, False)}
        elif "define" in entry:
            self._defined[entry["define"]] |= {k: v for k, v in entry.items() if v}
        elif "kept" in entry:
            self.kept[run] = entry["kept"]
        elif "best" in entry:
            self.best.append(entry["best"])
        elif "read" in entry:
            self.read_keys.add(entry["read"])
        return source, points

    def defined(self, name: str, option: str) -> str | None:
        """Return an option that `define_metric` has set for a name, or else for a glob."""
        globs = [glob for glob in self._defined if "*" in glob and fnmatchcase(name, glob)]
        options = (self._defined.get(key, {}) for key in (name, *sorted(globs, key=len)[::-1]))
        return next((own[option] for own in options if option in own), None)

    def _on_own_axis(self, point: Point, run: str) -> Point:
        axis = self.defined(point.name, "step_metric")
        step = finite(self._latest.get((run, axis))) if axis else None
        return point if step is None else point._replace(step=step, numbered=True)
