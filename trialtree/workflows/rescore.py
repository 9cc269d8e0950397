"""Scoring a sweep's stored predictions with a new metric, in this process."""

import inspect
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Real
from statistics import fmean
from typing import Any

from trialtree.core.errors import InputError, suggest
from trialtree.core.function import Function, find
from trialtree.store.records import TrialRecord
from trialtree.store.sweep_reader import StoredSweep

_PREDICTIONS = re.compile(r"predictions/([^/]+)/(.+)\.txt")
_SIGNATURE = "(predictions: list[str], references: list[list[str]]) -> float"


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
        self._takes_examples = "examples" in inspect.signature(find(metric.path)).parameters
        self._score_cache: dict[tuple[str, str], float] = {}
        finished = {id_: r for id_, r in sweep.records.items() if r.status == "finished"}
        known = dict.fromkeys(task for r in finished.values() for _, task, _ in _outputs(r))
        if not known:
            raise InputError(
                f"no finished trial of {sweep.record.name} has both predictions/SPLIT/TASK.txt "
                "and examples/SPLIT/TASK.json, so there is nothing to score."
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
        for split, task, blobs in _outputs(record):
            if task in tasks or not tasks:
                if blobs not in self._score_cache:
                    self._score_cache[blobs] = self._score_task(*blobs, f"{split}/{task}")
                by_split[split][task] = self._score_cache[blobs]
        scores = {}
        for split, values in sorted(by_split.items()):
            scores[f"{split}/{self._name}"] = fmean(values.values())
            if len(values) > 1:
                scores |= {f"{split}/{self._name}/{task}": v for task, v in values.items()}
        return scores

    def _score_task(self, predictions: str, examples: str, where: str) -> float:
        """Call the metric on one task's blobs. `where` is `SPLIT/TASK`, for error messages."""
        store = self._sweep.store
        lines = store.blob(predictions).read().decode().removesuffix("\n").split("\n")
        rows = store.blob(examples).load()
        if not (isinstance(rows, list) and all(map(_has_answers, rows))):
            raise InputError(
                f"examples/{where}.json must be a list of objects, each with a list of `answers`."
            )
        if len(lines) != len(rows):
            raise InputError(f"{where} has {len(lines)} predictions for {len(rows)} examples.")
        extra = {"examples": rows} if self._takes_examples else {}
        try:
            score = self._metric(lines, [row["answers"] for row in rows], **extra)
        except Exception as error:
            raise InputError(
                f"the metric {self._metric} failed on {where}: {type(error).__name__}: {error}\n"
                f"It is called as {_SIGNATURE}."
            ) from error
        if isinstance(score, bool) or not isinstance(score, Real) or not math.isfinite(score):
            raise InputError(
                f"the metric {self._metric} must return one finite number, but returned "
                f"{score!r:.80} on {where}."
            )
        return float(score)


def _has_answers(row: Any) -> bool:
    return isinstance(row, Mapping) and isinstance(row.get("answers"), list)


def _outputs(record: TrialRecord) -> Iterator[tuple[str, str, tuple[str, str]]]:
    """Yield each split and task, with the names of its predictions and examples blobs."""
    for name, predictions in record.artifacts.items():
        match = _PREDICTIONS.fullmatch(name)
        if match and (examples := record.artifacts.get(f"examples/{match[1]}/{match[2]}.json")):
            yield match[1], match[2], (predictions, examples)
