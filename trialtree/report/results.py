"""A sweep's trials by their axes, and the names by which a sweep file points at them."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from statistics import fmean, stdev
from typing import Any, NamedTuple

from trialtree.core.errors import DamageError, suggest
from trialtree.core.trial import label, labelled, restrict
from trialtree.planning.report_spec import PLACEHOLDER, Layout, axis_name
from trialtree.planning.sweep_file import SweepFile
from trialtree.store.records import TrialRecord
from trialtree.store.sweep_reader import StoredSweep

LOWEST_IS_BEST = re.compile(
    r"(?<![a-z])(loss|errors?|forgetting|perplexity|ppl|nll|r?mse|mae|[wc]er|seconds|time|latency)"
    r"(?![a-z])"
)
PREDICTIONS = "predictions/"
ABSENT = TrialRecord({}, {}, {}, "stopped")


@dataclass(frozen=True)
class Run:
    place: dict[str, str]
    """The label of each axis."""
    record: TrialRecord
    run_id: str | None

    def value(self, metric: str) -> float | None:
        return self.record.metrics.get(metric)

    @property
    def fault(self) -> str:
        """Why it would lack a value."""
        status = self.record.status
        return {"finished": "missing", "stopped": "not run"}.get(status, status)


class Metric(NamedTuple):
    key: str
    """As the trials return it."""
    place: dict[str, str]
    """Its `metric`, which is the key without placeholders, and the value of each of those."""


class Summary(NamedTuple):
    mean: float
    sd: float | None
    n: int


def summarise(runs: Iterable[Run], metric: str) -> Summary | None:
    """Over the seeds that have every one of their trials, each seed being their mean."""
    by_seed: dict[str, list[float | None]] = {}
    for run in runs:
        by_seed.setdefault(run.place["seed"], []).append(run.value(metric))
    means = [fmean(v or 0.0 for v in values) for values in by_seed.values() if None not in values]
    if not means:
        return None
    return Summary(fmean(means), stdev(means) if len(means) > 1 else None, len(means))


class Results:
    """Every combination of the values that ran has a `Run`, so that a gap shows as one."""

    def __init__(self, sweep: StoredSweep, spec: SweepFile, only: Sequence[str] = ()) -> None:
        self.sweep, self.spec, self.table = sweep, spec, spec.table
        self.grid = [axis_name(key) for key in spec.grid]
        declared = {"variant": list(spec.variants), **spec.grid, "seed": list(spec.seeds)}
        self.declared = {
            axis_name(key): {label(v): v for v in values} for key, values in declared.items()
        }
        kept = restrict([trial.axes for trial in sweep.record.trials], only)
        self.axes = {
            axis: [value for value in values if value in used]
            for key, (axis, values) in zip(declared, self.declared.items(), strict=True)
            for used in [{label(axes[key]) for axes in kept}]
        }
        listed = {tuple(label(t.axes[a]) for a in declared): t for t in sweep.record.trials}
        self._runs = {
            key: Run(
                dict(zip(self.axes, key, strict=True)),
                sweep.records[trial.id] if trial else ABSENT,
                trial.run_id if trial else None,
            )
            for key in itertools.product(*self.axes.values())
            for trial in [listed.get(key)]
        }
        self.runs = list(self._runs.values())
        self.returned = list(dict.fromkeys(m for run in self.runs for m in run.record.metrics))
        self.compared, self.reference = self._reference()
        """The axis along which cells compete, and the value that the others are compared with."""

    def _reference(self) -> tuple[str, str]:
        named = self.find(self.table.reference or "")
        if named and named[0] != "seed" and named[1] in self.axes[named[0]]:
            return named
        varied = (axis for axis in ("variant", *self.grid) if len(self.declared[axis]) > 1)
        axis = next(varied, "variant")
        return axis, self.axes[axis][0]

    def find(self, name: str) -> tuple[str, str] | None:
        """The axis and label that `dmea`, `similar-1` or `n=16` stands for."""
        axis, _, value = (part.strip() for part in name.partition("="))
        if value in self.declared.get(axis, ()):
            return axis, value
        axes = (axis for axis in ("variant", *self.grid) if name in self.declared[axis])
        return next(((axis, name) for axis in axes), None)

    def unknown(self, name: str) -> str:
        names = [
            labelled(axis, self.declared[axis][value])
            for axis in ("variant", *self.grid)
            for value in self.axes[axis]
        ]
        return f"{name} has not run." + ("" if self.find(name) else f" {suggest(name, names)}")

    def at(self, name: str) -> list[Run]:
        """Of a group, or of a point such as `similar-1, n=16`."""
        places = []
        for point in self.table.groups.get(name, [name]):
            parts = [point] if self.find(point) else point.split(",")
            places.append([self.find(part.strip()) for part in parts])
        return [
            run
            for run in self.runs
            if any(all(part and part in run.place.items() for part in place) for place in places)
        ]

    def partner(self, run: Run, axis: str, value: str) -> Run:
        """The trial that differs from `run` in this alone."""
        return self._runs[tuple((run.place | {axis: value}).values())]

    def artifact(self, run: Run, name: str) -> Any:
        """Of a finished trial. None if it has no such file, or the store has lost it."""
        blob = run.record.artifacts.get(name) if run.record.status == "finished" else None
        if blob is None or blob.endswith(".safetensors"):
            return None
        try:
            return self.sweep.store.blob(blob).load()
        except DamageError:
            return None

    def metrics(self, layout: Layout) -> list[Metric]:
        """Patterns give what the trials returned. A plain name is kept even if none has it."""
        found: dict[str, Metric] = {}
        for name in layout.metrics or self.returned:
            if not layout.metrics or name in self.returned or not re.search(r"[*{]", name):
                found.setdefault(name, Metric(name, {"metric": name}))
                continue
            pieces = PLACEHOLDER.split(name)
            pattern = "([^/]+)".join(re.escape(p).replace(r"\*", ".*") for p in pieces[::2])
            plain = [i for i, part in enumerate(name.split("/")) if not PLACEHOLDER.search(part)]
            for key in self.returned:
                if match := re.fullmatch(pattern, key):
                    parts = dict(zip(pieces[1::2], match.groups(), strict=True))
                    short = "/".join(key.split("/")[i] for i in plain) if parts else key
                    found.setdefault(key, Metric(key, {"metric": short} | parts))
        return list(found.values())

    def sign(self, metric: str) -> int:
        """1 where the highest value is best, -1 where the lowest is, and 0 where neither."""
        for pattern, best in self.table.best.items():
            if fnmatchcase(metric, pattern) or metric == pattern:
                return {"highest": 1, "lowest": -1, "none": 0}[best]
        return -1 if LOWEST_IS_BEST.search(metric.lower()) else 1

    def shown(self, name: str) -> str:
        return self.table.labels.get(name, name)

    def heading(self, place: Mapping[str, str]) -> str:
        """Values that stand without their axes' names: `similar-1, n=16`."""
        parts = []
        for axis, value in place.items():
            bare = isinstance(self.declared.get(axis, {}).get(value, ""), str | list)
            bare &= axis in ("variant", "metric") or not value.isdigit()
            parts.append(self.shown(value) if bare else f"{self.shown(axis)}={value}")
        return ", ".join(filter(None, parts))


def grouped(runs: Iterable[Run], axes: Sequence[str]) -> list[tuple[dict[str, str], list[Run]]]:
    """The runs that agree in these axes, each with that place."""
    groups: dict[tuple[str, ...], list[Run]] = {}
    for run in runs:
        groups.setdefault(tuple(run.place[axis] for axis in axes), []).append(run)
    return [(dict(zip(axes, key, strict=True)), members) for key, members in groups.items()]


def run_ids(runs: Iterable[Run]) -> list[str]:
    return list(dict.fromkeys(run.run_id for run in runs if run.run_id))
