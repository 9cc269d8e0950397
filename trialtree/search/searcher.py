"""The trial source that turns Optuna's proposals into trials and reports their scores back."""

import itertools
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from statistics import fmean
from typing import Any

from optuna.storages import BaseStorage
from optuna.trial import TrialState

from trialtree.core import splits
from trialtree.core.trial import Trial, distinct, label, trial_name
from trialtree.errors import InputError, suggest
from trialtree.execution.trial_source import TrialSource
from trialtree.planning.plan import Plan
from trialtree.search import pareto, sampling
from trialtree.search.branch import SETTLED, Branch, Candidate, Status
from trialtree.search.dimension import param
from trialtree.search.pruning import Pruner
from trialtree.search.space import Params, identity
from trialtree.store.records import MetricPoint, TrialRecord
from trialtree.store.store import Store
from trialtree.sweep_file.composites import parts_at, with_composites
from trialtree.sweep_file.direction import directed_search
from trialtree.sweep_file.report_spec import axis_name
from trialtree.sweep_file.schema import SweepFile

_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


def separate_axes(spec: SweepFile) -> list[str]:
    """Return the axes of the grid whose values are tuned separately.

    They are those in `search.per` and those that are compared, because one choice of settings
    for all values would favour some of them.
    """
    assert spec.search
    names = [name for claim in spec.claims.values() if claim for name in claim.names]
    labels = {axis: list(map(label, values)) for axis, values in spec.grid.items()}
    varied = [axis for axis, values in labels.items() if len(values) > 1]
    names += filter(None, [spec.table.reference])
    compared = set()
    for name in (name for name in names if name not in spec.variants):
        key, _, value = (part.strip() for part in name.partition("="))
        compared |= {
            axis
            for axis in varied
            if name in labels[axis] or (key == axis_name(axis) and value in labels[axis])
        }
    return [axis for axis in spec.grid if axis in compared or axis in spec.search.per]


class Searcher(TrialSource):
    """The trial source of a search.

    Its branches, by name, take turns to propose a point.
    """

    reports_interruption = True

    def __init__(self, plan: Plan, store: Store, storage: BaseStorage) -> None:
        self.plan, self.spec, self.store = plan, directed_search(plan.sweep.spec), store
        self._table = plan.sweep.spec.table
        self._check()
        separate = ["variant", *separate_axes(plan.sweep.spec)]
        places = distinct({axis: axes[axis] for axis in separate} for axes in plan.axes)
        branches = [Branch(plan, self.spec, place, storage, store) for place in places]
        self.branches = {branch.name: branch for branch in branches}
        if len(self.branches) < len(branches):
            raise InputError(
                f"{plan.sweep.path}: two searches would have one name. Rename a variant."
            )
        self.adaptive = self.spec.sampler in sampling.ADAPTIVE
        self.prunes = self.spec.pruning is not None
        curve = self.spec.pruning.curve if self.spec.pruning else None
        self.curve = curve or self.spec.metric
        self._count_trials()
        self._points: dict[str, Candidate] = {}
        self._pruners: dict[str, Pruner] = {}
        self._upcoming = self._in_order()

    def expected_trials(self) -> list[Trial]:
        """Return the past and future trials of the search, except those of pruned points.

        Random points serve as placeholders for those that the sampler has yet to choose.
        """
        trials = []
        for branch in self.branches.values():
            for point in branch.points.values():
                if point.optuna_state != TrialState.PRUNED:
                    trials += branch.trials_at(point.params)
            trials += [trial for point in branch.new_points(blind=True) for trial in point.trials]
        self._count_trials()
        return trials

    def covering(self, rows: Sequence[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        """Yield the rows of axes with points that between them have every choice and bound.

        Valid points with every parameter replace invalid combinations, and follow points that
        lack a parameter because of its condition.
        """
        for variant in dict.fromkeys(row["variant"] for row in rows):
            own = [row for row in rows if row["variant"] == variant]
            values: dict[str, list[Any]] = {}
            for probe in self._branch_at(own[0]).space.probes():
                for name, value in probe.items():
                    values.setdefault(name, []).append(param(value))
            for index in range(max(map(len, [own, *values.values()]))):
                branch = self._branch_at(row := own[index % len(own)])
                chosen = {name: each[index % len(each)] for name, each in values.items()}
                params = branch.space.point(chosen.__getitem__)
                points = [params] if branch.trials_at(params) else []
                if not points or len(params) < len(chosen):
                    points += branch.examples
                yield from (row | branch.space.settings(point) for point in points)

    def stored_winners(self) -> dict[str, Params]:
        """Return each branch's best point, or an empty dict unless every study has a winner."""
        winners = {}
        for name, branch in self.branches.items():
            settled = sum(point.optuna_state in SETTLED for point in branch.points.values())
            if settled < branch.budget or not (best := pareto.ranked(self.spec, branch.stored())):
                return {}
            winners[name] = best[0].params
        return winners

    def best(self, branch: Branch) -> list[Candidate]:
        """Return a branch's complete points, best first. Ties go to the earlier proposal."""
        return pareto.ranked(self.spec, branch.complete)

    def trade_offs(self, branch: Branch) -> list[Params]:
        """Return the points of the Pareto front that are confirmed beside the winner.

        While the study is unfinished, other points serve as placeholders for the plan.
        """
        count, default = self.spec.confirm_points - 1, identity(branch.default)
        if not self.spec.other_metrics:
            return []
        if not branch.has_ended:
            points = itertools.chain(branch.points.values(), branch.new_points(blind=True))
            others = (point.params for point in points if identity(point.params) != default)
            return list(itertools.islice(others, count))
        front = pareto.front(self.spec, branch.stored())
        taken = front[:1] + [point for point in front if identity(point.params) == default]
        return [point.params for point in pareto.spread(front, taken, count)] if front else []

    def take(self) -> list[Trial]:
        """Return the trials of the next point, or an empty list if there are no more points.

        A point that failed earlier is retried as a new Optuna trial.
        """
        for point in self._upcoming:
            self._start(point)
            return point.trials
        self._count_trials()
        return []

    def adopt(self, point: Candidate) -> None:
        """Add a point that an earlier study tried, with its outcome if the store has that."""
        if point.optuna_state in SETTLED:
            return
        self._start(point)
        stored = [self.store.trial(trial.id, trial.version) for trial in point.trials]
        statuses = {record and record.status for record in stored}
        if statuses == {"finished"} or "pruned" in statuses:
            for trial, record in zip(point.trials, stored, strict=True):
                record = record or TrialRecord(trial.axes, {}, {}, "pruned")
                self.logged(trial, record.points)
                self.ended(trial, record)

    def settled(self, trial: Trial) -> TrialRecord | None:
        """Return a pruned record if the trial's point is already pruned, and None otherwise."""
        if self._points[trial.id].optuna_state != TrialState.PRUNED:
            return None
        record = self.store.trial(trial.id, trial.version)
        if record and record.status == "pruned":
            return record
        return TrialRecord(trial.axes, trial.config, trial.provenance, "pruned")

    def logged(self, trial: Trial, points: Sequence[MetricPoint]) -> list[str]:
        """Record a trial's new metric values, and return the ids of the trials to prune.

        A point is judged by the mean over its trials, at each step that all of them have reached.
        """
        point, rule, reached = self._points[trial.id], self.spec.pruning, {}
        if not rule:
            return []
        for name, step, value, _ in points:
            if name != self.curve:
                continue
            values = point.curve.setdefault(step, {})
            if trial.id not in values:
                values[trial.id] = value
                if len(values) == len(point.trials):
                    reached[step] = fmean(values.values())
        if not reached or point.optuna_state != TrialState.RUNNING:
            return []
        study = self.branches[point.branch].study
        pruner = self._pruners.setdefault(point.branch, Pruner(rule, self.spec.direction))
        stop = pruner.should_prune(point.number, reached, study.latest())
        for step, value in reached.items():
            study.report(point.number, step, value)
        return [t.id for t in point.trials if t.id not in point.records] if stop else []

    def ended(self, trial: Trial, record: TrialRecord) -> None:
        """Record a trial's result, and report its point to Optuna once all its trials end."""
        point, metrics = self._points[trial.id], self.spec.objectives
        if record.status == "finished":
            self._check_metrics(metrics, record.metrics, trial.axes)
        point.records[trial.id] = record
        if len(point.records) < len(point.trials):
            return
        records = [point.records[trial.id] for trial in point.trials]
        scores = [with_composites(self._table, r.axes, r.metrics) for r in records]
        values = {m: [v for own in scores if (v := own.get(m)) is not None] for m in metrics}
        missing = [metric for metric in metrics if len(values[metric]) < len(records)]
        statuses = {record.status for record in records}
        if not missing:
            point.values = [fmean(values[metric]) for metric in metrics]
            self._conclude(point, "complete")
        elif "pruned" in statuses and "failed" not in statuses:
            self._conclude(point, "pruned")
        else:
            if statuses == {"finished"}:
                point.error = f"{missing[0]} couldn't be computed."
            self._conclude(point, "failed")

    def save(self) -> None:
        """Back up every study to the store."""
        for branch in self.branches.values():
            branch.study.save()

    def _start(self, point: Candidate) -> None:
        """Give a point its trials and, unless it is running or settled, a new Optuna trial."""
        branch = self.branches[point.branch]
        point.trials = point.trials or branch.trials_at(point.params)
        if point.optuna_state == TrialState.FAIL or point.number < 0:
            versions = [trial.version for trial in point.trials]
            attributes = {"variant": branch.variant, "versions": versions}
            point.number = branch.study.add(point.params, attributes)
            point.optuna_state = TrialState.RUNNING
        branch.points[identity(point.params)] = point
        self._points |= {trial.id: point for trial in point.trials}

    def _conclude(self, point: Candidate, status: Status) -> None:
        point.status = status
        if point.optuna_state == TrialState.RUNNING:
            point.optuna_state = _STATES[status]
            self.branches[point.branch].study.tell(point.number, point.optuna_state, point.values)

    def _count_trials(self) -> None:
        self.total = sum(b.budget * b.trials_per_point for b in self.branches.values())

    def _in_order(self) -> Iterator[Candidate]:
        """Yield the settled points, and then one from each branch in turn, stored ones first.

        The settled ones need no work, so a search that is stopped at once still reports them all.
        """
        turns: deque[Iterator[Candidate]] = deque()
        for branch in self.branches.values():
            stored = list(branch.points.values())
            unsettled = [point for point in stored if point.optuna_state not in SETTLED]
            turns.append(itertools.chain(unsettled, branch.new_points()))
            yield from (point for point in stored if point not in unsettled)
        while turns:
            points = turns.popleft()
            if point := next(points, None):
                turns.append(points)
                yield point

    def _branch_at(self, axes: dict[str, Any]) -> Branch:
        separate = ["variant", *next(iter(self.branches.values())).at]
        return self.branches[trial_name({axis: axes[axis] for axis in separate})]

    def _check(self) -> None:
        """Raise `InputError` if some trials can't have an objective."""
        plain = [metric for metric in self.spec.objectives if metric not in self._table.composites]
        for known in self.plan.metrics:
            self._check_metrics(filter(splits.is_validation, plain), known, {})
        for metric, axes in itertools.product(self.spec.objectives, self.plan.axes):
            if not parts_at(self._table, metric, axes):
                raise InputError(
                    f"{self.plan.sweep.path}: table.composites.{metric} names no metric for the "
                    f"trial {trial_name(axes)}, but the search needs one."
                )

    def _check_metrics(
        self, metrics: Iterable[str], known: Collection[str], axes: dict[str, Any]
    ) -> None:
        for metric in metrics:
            for part in parts_at(self._table, metric, axes):
                if part not in known:
                    key = "metric" if metric == self.spec.metric else "other_metrics"
                    raise InputError(
                        f"{self.plan.sweep.path}: search.{key}: the trials return no '{part}'. "
                        + suggest(part, known)
                    )
