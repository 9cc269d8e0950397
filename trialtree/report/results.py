"""A sweep's trials indexed by their axes, and look-up by the names used in a sweep file."""

import copy
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, stdev
from typing import Any, NamedTuple

from trialtree.core import metric_names, splits
from trialtree.core.trial import label, labelled, restrict
from trialtree.errors import DamageError, suggest
from trialtree.planning.looks import key_of, looks_at
from trialtree.report import repeats
from trialtree.report.combined import CombinedSweep
from trialtree.report.numbers import listed
from trialtree.store.records import Look, TrialRecord
from trialtree.store.sweep_reader import StoredSweep
from trialtree.sweep_file import composites, direction
from trialtree.sweep_file.report_spec import PLACEHOLDER, Layout, axis_name
from trialtree.sweep_file.schema import SweepFile
from trialtree.sweep_file.tuning_spec import TUNED, UNTUNED, Tuning, in_role

ABSENT = TrialRecord({}, {}, {}, "stopped")
"""The placeholder record for a combination of axis values that has no trial."""
IMPORTED = " (imported)"


@dataclass(frozen=True)
class Run:
    """One trial as the report sees it: its axis values, its record and its MLflow run id."""

    place: dict[str, str]
    """The label of the trial's value on each axis."""
    record: TrialRecord
    run_id: str | None
    copy_of: str | None = None
    """The earlier seed whose outputs this trial repeats, if its own seed changed nothing."""
    seedless: Mapping[str, str] = field(default_factory=dict)
    """The stages that drew random numbers without being given the seed, as in `Repeats`."""
    tied: bool = False
    """Whether all seeds gave the same results but count as repeats, as in `Repeats`."""
    planned: bool = True
    """Whether the trial's variant has this seed at all. If not, the trial is no gap."""
    look: Look | None = None
    """The look at which the trial was first seen, if the sweep lists it."""

    def repeat(self, metric: str) -> str:
        """Return the seed that this trial counts as. A timing is measured anew in every trial."""
        if self.copy_of and not metric_names.is_timing(metric):
            return self.copy_of
        return self.place["seed"]

    def value(self, metric: str) -> float | None:
        """Return the trial's value of a metric, or None if it has none."""
        return self.record.metrics.get(metric)

    @property
    def missing_reason(self) -> str:
        """The text to print if the trial lacks a value, such as `failed` or `not run`."""
        status = self.record.status
        return {"finished": "missing", "stopped": "not run"}.get(status, status)


class Metric(NamedTuple):
    """A metric that the trials return, and its position in a table."""

    key: str
    """The metric's name as the trials return it."""
    place: dict[str, str]
    """The value of each placeholder and, under `metric`, the key without its placeholders."""


class Summary(NamedTuple):
    """The mean and sample standard deviation over `n` seeds. With one seed, `sd` is None."""

    mean: float
    sd: float | None
    n: int
    copies: int
    """The number of further seeds that are left out because they changed nothing."""


def summarise(runs: Iterable[Run], metric: str) -> Summary | None:
    """Return a metric's mean and standard deviation over seeds, or None if no seed is complete.

    The trials of each seed are averaged first. A seed is left out if any of its trials lacks the
    metric, or if all of them only repeat those of another seed.
    """
    seeds = [own for _, own in grouped(runs, ["seed"])]
    size = max(map(len, seeds), default=0)  # Later rounds may leave out points of the grid.
    complete = [own for own in seeds if sum(run.value(metric) is not None for run in own) == size]
    distinct = {tuple(run.repeat(metric) for run in own): own for own in complete}
    means = [fmean(run.value(metric) or 0.0 for run in own) for own in distinct.values()]
    if not means:
        return None
    sd = stdev(means) if len(means) > 1 else None
    return Summary(fmean(means), sd, len(means), len(complete) - len(means))


class Results:
    """The trials of a stored sweep, arranged by axis.

    There is a `Run` for every combination of the axis values that ran, even if that trial did not
    run, so that missing trials show as gaps. Where sweeps are combined, or rounds have added
    seeds, each variant has only its own seeds. After a search, each variant stands for its winner.
    """

    def __init__(self, sweep: StoredSweep, spec: SweepFile, only: Sequence[str] = ()) -> None:
        self.sweep, self.spec = sweep, spec
        finished = [(r.axes, r.metrics) for r in sweep.records.values() if r.status == "finished"]
        self.table = composites.with_implied(spec.table, spec.grid, finished)
        self.grid = [axis_name(key) for key in spec.grid]
        declared = {"variant": list(spec.variants), **spec.grid, "seed": list(spec.all_seeds)}
        self.declared = {
            axis_name(key): {label(v): v for v in values} for key, values in declared.items()
        }
        listed_axes = [trial.axes for trial in sweep.record.trials]
        if spec.tuning:
            only = [spec.tuning.widened(option) for option in only]
        kept = restrict(listed_axes, only)
        self.axes: dict[str, list[str]] = {}
        for name, (axis, labels) in zip(declared, self.declared.items(), strict=True):
            used = {label(axes[name]) for axes in kept}
            self.axes[axis] = [value for value in labels if value in used]
        refs = {tuple(label(t.axes[a]) for a in declared): t for t in sweep.record.trials}
        self.total = math.prod(map(len, self.declared.values()))
        """The number of trials that the sweep declares."""
        self.imported: frozenset[str] = frozenset()
        self.rounds = spec.rounds
        """The number of seeds after each round, if results have decided the number of seeds."""
        self.rounds_of = dict.fromkeys(self.declared["variant"], spec.rounds)
        """The same for each variant. They differ where sweeps are combined."""
        seeds = {variant: list(self.declared["seed"]) for variant in self.declared["variant"]}
        if isinstance(sweep, CombinedSweep):
            self.total, self.imported = sweep.record.total, sweep.imported
            self.rounds_of, used_seeds = sweep.rounds, {(key[0], key[-1]) for key in refs}
            self.rounds = self.rounds_of[self.axes["variant"][0]]
            seeds = {v: [s for s in own if (v, s) in used_seeds] for v, own in seeds.items()}
        elif spec.rounds:
            self.total = self.total // spec.rounds[-1] * spec.rounds[0]
            later = set(map(label, spec.all_seeds[spec.rounds[0] :]))
            self.total += sum(key[-1] in later for key in refs)
        certain = {v: own[: min(self.rounds_of[v], default=None)] for v, own in seeds.items()}
        seen = {key: look for look in reversed(looks_at(sweep)) for key in look.trials}
        self._runs: dict[tuple[str, ...], Run] = {}
        for key in itertools.product(*self.axes.values()):
            place = dict(zip(self.axes, key, strict=True))
            if trial := refs.get(key):
                record, look = sweep.records[trial.id], seen[key_of(trial, sweep.records)]
                self._runs[key] = Run(place, record, trial.run_id, look=look)
            else:
                self._runs[key] = Run(place, ABSENT, None, planned=key[-1] in certain[key[0]])
        self._mark_copies()
        for key, run in self._runs.items() if self.table.composites else ():
            scores = composites.with_composites(self.table, run.record.axes, run.record.metrics)
            self._runs[key] = replace(run, record=replace(run.record, metrics=scores))
        self.runs = [run for run in self._runs.values() if run.planned]
        self.returned = list(dict.fromkeys(m for run in self.runs for m in run.record.metrics))
        self._aliases: dict[str, str] = {}
        self._labels = self.table.labels
        self.compared, self.reference = self._reference()
        """The axis whose values are compared, and the value that serves as the baseline."""
        self.whole = self
        """The same results with every variant. After a search, that includes the untuned ones."""
        if spec.tuning:
            self._keep_winners(spec.tuning)

    def _keep_winners(self, tuning: Tuning) -> None:
        """Leave out all variants but the winners, which take the names of the searched ones."""
        for metric in tuning.objectives:
            if test := splits.counterpart(metric, self.returned):
                goal = {test: self.table.best[metric]} if metric in self.table.best else {}
                self.table = self.table.model_copy(update={"best": self.table.best | goal})
        labels, winners = self._labels, tuning.winners
        texts = {v: labels.get(v, labels.get(in_role(v, TUNED), v)) for v in winners}
        self._labels = labels | {v: in_role(texts[v], UNTUNED) for v in winners if winners[v] != v}
        self.whole = copy.copy(self)
        self.whole.whole = self.whole
        rows = tuning.rows(self.declared["variant"])
        if not (ran := [variant for variant in rows if variant in self.axes["variant"]]):
            return
        self._labels = labels | texts | {winners[v]: texts[v] for v in winners}
        self._aliases = winners | {in_role(v, TUNED): winner for v, winner in winners.items()}
        self.declared = self.declared | {"variant": {variant: variant for variant in rows}}
        self.axes = self.axes | {"variant": ran}
        self.runs = [run for run in self.runs if run.place["variant"] in ran]
        self.compared, self.reference = self._reference()

    def _mark_copies(self) -> None:
        finished = [run for run in self._runs.values() if run.record.status == "finished"]
        for _, runs in grouped(finished, ["variant", *self.grid]):
            found = repeats.examine(self.sweep.store, [run.record for run in runs])
            for run, index in zip(runs, found.originals, strict=True):
                copy_of = None if runs[index] is run else runs[index].place["seed"]
                marked = replace(run, copy_of=copy_of, seedless=found.seedless, tied=found.tied)
                self._runs[tuple(run.place.values())] = marked

    def _reference(self) -> tuple[str, str]:
        named = self.find(self.table.reference or "")
        if named and named[0] != "seed" and named[1] in self.axes[named[0]]:
            return named
        varied = (axis for axis in ("variant", *self.grid) if len(self.declared[axis]) > 1)
        axis = next(varied, "variant")
        return axis, self.axes[axis][0]

    def find(self, name: str) -> tuple[str, str] | None:
        """Return the axis and label that a name such as `dmea` or `n=16` refers to, or None."""
        axis, _, value = (part.strip() for part in name.partition("="))
        if winner := self._aliases.get(value if axis == "variant" and value else name):
            return "variant", winner
        if value in self.declared.get(axis, ()):
            return axis, value
        axes = (axis for axis in ("variant", *self.grid) if name in self.declared[axis])
        return next(((axis, name) for axis in axes), None)

    def unknown(self, name: str) -> str:
        """Return a sentence saying that `name` has not run, with a suggestion if it is unknown."""
        names = [
            labelled(axis, self.declared[axis][value])
            for axis in ("variant", *self.grid)
            for value in self.axes[axis]
        ]
        return f"{name} has not run." + ("" if self.find(name) else f" {suggest(name, names)}")

    def at(self, name: str) -> list[Run]:
        """Return the runs of a group, or of a point of the grid such as `similar-1, n=16`."""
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
        """Return the run that has `value` on `axis` and matches `run` on every other axis."""
        return self._runs[tuple((run.place | {axis: value}).values())]

    def paired(self, runs: Sequence[Run], axis: str, value: str) -> list[Run]:
        """Return the runs of the seeds that their partners have too.

        If there is no such seed, return all the runs, whose partners then show as gaps.
        """
        seeds = [
            [run for run in own if self.partner(run, axis, value).planned]
            for _, own in grouped(runs, ["seed"])
        ]
        size = max(map(len, seeds), default=0)
        return [run for own in seeds if len(own) == size for run in own] or list(runs)

    def scopes(self) -> Iterator[tuple[str, list[Run]]]:
        """Yield the name and runs of each subset of trials that is tested separately.

        When variants are compared, the subsets are the declared groups. Otherwise, or if there are
        no groups, they are each point of the grid and then all points together.
        """
        groups = {name: runs for name in self.table.groups if (runs := self.at(name))}
        if groups and self.compared == "variant":
            yield from ((self.shown(name), runs) for name, runs in groups.items())
            return
        unaveraged = [a for a in ("variant", *self.grid) if a not in self.table.average]
        varied = [a for a in unaveraged if a != self.compared and len(self.axes[a]) > 1]
        yield from ((self.heading(at), runs) for at, runs in grouped(self.runs, varied))
        if varied:
            yield "all", self.runs

    def artifact(self, run: Run, name: str) -> Any:
        """Load an artifact of a finished trial.

        Return None if the trial did not finish, or if the file is absent, damaged or holds
        weights.
        """
        blob = run.record.artifacts.get(name) if run.record.status == "finished" else None
        if blob is None or blob.endswith(".safetensors"):
            return None
        try:
            return self.sweep.store.blob(blob).load()
        except DamageError:
            return None

    def metrics(self, layout: Layout) -> list[Metric]:
        """Return the metrics that a layout names, or all returned metrics if it names none.

        A pattern expands to the returned metrics that match it. A plain name is kept even if no
        trial has it.
        """
        found: dict[str, Metric] = {}
        for name in layout.metrics or sorted(self._default_metrics(), key=self._priority):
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

    def _priority(self, metric: str) -> int:
        """Return a metric's rank. After a search, its objective on test data comes first."""
        for objective in self.spec.tuning.objectives[:1] if self.spec.tuning else ():
            if metric != splits.counterpart(objective, self.returned):
                return 1 if splits.is_test(metric) else 2 if metric == objective else 3
        return 0

    def _default_metrics(self) -> list[str]:
        """Return all metrics, or for steps their scores without what scripts log beside them."""
        if not self.spec.all_steps:
            return self.returned
        scores = [
            name
            for name in self.returned
            if not (metric_names.is_bookkeeping(name) or _is_wandb_copy(name, self.returned))
            # Trainer's `loss` is that of the last few batches.
            and re.sub(r"(?<![^/])loss$", "train_loss", name) not in {*self.returned} - {name}
        ]
        return sorted(scores, key=splits.is_training) or self.returned

    def sign(self, metric: str) -> int:
        """Return 1 if higher values of the metric are better, -1 if lower, and 0 if neither."""
        return direction.in_table(self.table, metric).sign

    def undirected(self, metrics: Iterable[str]) -> list[str]:
        """Return a note that names the metrics whose direction is unknown, if there are any."""
        sources = {name: direction.in_table(self.table, name).source for name in metrics}
        unclear = [name for name, source in sources.items() if source == "unknown"]
        note = "Set `table.best` to say whether {} should be `highest` or `lowest`."
        return [note.format(listed(unclear))] if unclear else []

    def shown(self, name: str) -> str:
        """Return the label that `table.labels` gives a name, or the name itself.

        A variant that was imported is marked as such, wherever it appears.
        """
        return self._labels.get(name, name) + (IMPORTED if name in self.imported else "")

    def heading(self, place: Mapping[str, str]) -> str:
        """Return a heading for a set of axis values, such as `similar-1, n=16`.

        An axis is named only where its value would be unclear alone, as a number would be.
        """
        parts = []
        for axis, value in place.items():
            bare = isinstance(self.declared.get(axis, {}).get(value, ""), str | list)
            bare &= axis in ("variant", "metric") or not value.isdigit()
            parts.append(self.shown(value) if bare else f"{self.shown(axis)}={value}")
        return ", ".join(filter(None, parts))


def grouped(runs: Iterable[Run], axes: Sequence[str]) -> list[tuple[dict[str, str], list[Run]]]:
    """Group runs by their values on `axes`, and return each set of values with its runs."""
    groups: dict[tuple[str, ...], list[Run]] = {}
    for run in runs:
        groups.setdefault(tuple(run.place[axis] for axis in axes), []).append(run)
    return [(dict(zip(axes, key, strict=True)), members) for key, members in groups.items()]


def run_ids(runs: Iterable[Run]) -> list[str]:
    """Return the distinct MLflow run ids of the runs, in order."""
    return list(dict.fromkeys(run.run_id for run in runs if run.run_id))


def _is_wandb_copy(name: str, metrics: Sequence[str]) -> bool:
    """Return whether this is the name under which Trainer gives W&B another of the metrics."""
    found = re.fullmatch(r"(.*?/|)(train|eval|test)/([^/]+)", name)
    if not found or f"{found[1]}train/global_step" not in metrics:
        return False
    return found[1] + ("" if found[2] == "train" else f"{found[2]}_") + found[3] in metrics
