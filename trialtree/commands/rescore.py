"""Scoring a sweep's stored predictions with a new metric, in this process."""

import re
import sys
from collections import defaultdict
from contextlib import redirect_stdout
from dataclasses import replace
from statistics import fmean

from trialtree.commands.requests import Answer, RescoreRequest
from trialtree.errors import InputError, suggest
from trialtree.report import build
from trialtree.report.document import Report
from trialtree.report.predictions import LAYOUT, outputs
from trialtree.report.results import Results
from trialtree.report.scorer import Scorer
from trialtree.store.records import TrialRecord
from trialtree.store.sweep_reader import StoredSweep
from trialtree.sweep_file.schema import SweepFile
from trialtree.values.function import Function, import_from


def rescore(request: RescoreRequest) -> Answer:
    """Score the stored predictions with the request's metric, and save the scores if asked to."""
    sweep = StoredSweep.find(request.open_store(), request.name, request.profile)
    import_from(sweep.record.folder)
    if (name := request.metric_name) is not None and not re.fullmatch(r"[\w.-]+", name):
        raise InputError(f"--name '{name}' may contain only letters, digits, '_', '.' and '-'.")
    with redirect_stdout(sys.stderr):
        try:
            function = Function.checked(request.metric)
        except ValueError as error:
            raise InputError(f"--metric: {error}") from error
        name = name or request.metric.partition(":")[2]
        rescoring = Rescoring(sweep, function, name, list(request.tasks))
    if request.save:
        rescoring.save()
    rescored, original = rescoring.rescored_sweep(), sweep.record
    if request.as_json:
        trials = [
            {"id": id_, "axes": record.axes, "status": record.status, "metrics": record.metrics}
            for id_, record in rescored.records.items()
        ]
        return Answer(data={"sweep": original.name, "profile": original.profile, "trials": trials})
    means = {m for scores in rescoring.scores.values() for m in scores if m.count("/") == 1}
    changes = {"table": {"metrics": sorted(means)}}
    spec = {key: value for key, value in original.spec.items() if key != "claims"} | changes
    results = Results(rescored, SweepFile.model_validate(spec))
    return Answer(document=Report("", build.summary(results)))


class Rescoring:
    """The scores that a new metric gives to each finished trial of a stored sweep.

    `scores` maps a trial's id to `SPLIT/NAME/TASK` for each task, and to their mean, `SPLIT/NAME`.
    A split with only one task has only the mean.
    """

    def __init__(self, sweep: StoredSweep, metric: Function, name: str, tasks: list[str]) -> None:
        if sweep.record.spec.get("search"):
            raise InputError(
                f"{sweep.record.name} is a search. Name the sweep that it wrote for its winner."
            )
        self._sweep, self._metric, self._name = sweep, metric, name
        self._scorer = Scorer(sweep.store, metric)
        finished = {id_: r for id_, r in sweep.records.items() if r.status == "finished"}
        known = dict.fromkeys(o.task for r in finished.values() for o in outputs(sweep.store, r))
        if not known:
            raise InputError(
                f"no finished trial of {sweep.record.name} has both {LAYOUT}, so there is "
                "nothing to score."
            )
        for task in tasks:
            if task not in known:
                raise InputError(f"--task: no predictions for '{task}'. {suggest(task, known)}")
        self.scores = {id_: self._score_trial(record, tasks) for id_, record in finished.items()}

    def rescored_sweep(self) -> StoredSweep:
        """Return a copy of the sweep whose trials have only the new scores as their metrics."""
        sweep = StoredSweep(self._sweep.store, self._sweep.record)
        for id_, record in self._sweep.records.items():
            sweep.records[id_] = replace(record, metrics={**self.scores.get(id_, {})})
        return sweep

    def save(self) -> None:
        """Add the scores to the stored trials, replacing any saved earlier under this name.

        Raise `InputError`, and save nothing, if a trial itself returned a metric of this name.
        """
        sweep, provenance_key = self._sweep, f"metric.{self._name}"
        new_metric = re.compile(rf"[^/]+/{re.escape(self._name)}(/.+)?")
        for id_ in self.scores:
            record = sweep.records[id_]
            if provenance_key not in record.provenance and any(
                map(new_metric.fullmatch, record.metrics)
            ):
                raise InputError(
                    f"the trials have a metric '{self._name}' of their own. Give another --name."
                )
        for id_, scores in self.scores.items():
            record = sweep.records[id_]
            record.metrics = {
                k: v for k, v in record.metrics.items() if not new_metric.fullmatch(k)
            }
            record.metrics |= scores
            record.provenance = record.provenance | {provenance_key: self._metric.path}
            sweep.store.commit_trial(id_, sweep.trials[id_].version, record)

    def _score_trial(self, record: TrialRecord, tasks: list[str]) -> dict[str, float]:
        by_split: dict[str, dict[str, float]] = defaultdict(dict)
        for output in outputs(self._sweep.store, record):
            wanted = output.task in tasks or not tasks
            if wanted and (score := self._scorer.score(output, record.config, self._name)):
                by_split[output.split][output.task] = score.value
        scores = {}
        for split, values in sorted(by_split.items()):
            scores[f"{split}/{self._name}"] = fmean(values.values())
            if len(values) > 1:
                scores |= {f"{split}/{self._name}/{task}": v for task, v in values.items()}
        return scores
