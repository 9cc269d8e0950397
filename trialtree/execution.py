"""Running one trial and running one stage. How they reach each other is `cluster`'s business."""

import gc
import os
import random
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from inspect import BoundArguments
from pathlib import PurePosixPath
from typing import Any

from trialtree import codec, events
from trialtree.blob import Blob
from trialtree.errors import StageError, StoreError
from trialtree.function import find, modules_in
from trialtree.machine import Slot
from trialtree.plan import Trial
from trialtree.records import Point, StageRecord, TrialRecord, Use
from trialtree.sources import Sources
from trialtree.stages import Context, Placement, Stage, scoped
from trialtree.store import Store
from trialtree.trainable import Trainable

Emit = Callable[[events.Event], None]


@dataclass(frozen=True)
class Job:
    """What all of a sweep's drivers and workers have in common."""

    trainable: str
    store: Store
    sources: Sources
    slot: Slot
    share: bool
    path: list[str]
    home: str

    def enter(self) -> None:
        """Make this process import what the sweep's own does, and see the user's caches."""
        sys.path += [folder for folder in self.path if folder not in sys.path]
        os.environ["HOME"] = self.home
        self.sources.install()


@dataclass(frozen=True)
class Request:
    """A stage to compute."""

    key: str
    stage: str
    on: Placement
    arguments: dict[str, Any]


def run_trial(
    job: Job, trial: Trial, compute: Callable[[Request], str | None], emit: Emit
) -> None:
    """Run the trainable and commit the trial's record, also if it fails.

    `compute` returns once the stage is committed, or returns its error.
    """
    emit(events.TrialStarted(trial.id))
    context = _TrialContext(job, trial, compute, emit)
    record = context.record
    try:
        trainable = Trainable.load(job.trainable)
        config = trainable.config_type.model_validate(trial.config)
        inputs = codec.decode(trial.inputs, trainable.inputs_type or Any, job.store.blob)
        with context.installed():
            record.metrics = trainable(config, trial.axes["seed"], inputs)
        record.status = "finished"
    except StageError as error:
        record.error = str(error)
    except Exception:
        record.error = traceback.format_exc()
    job.store.commit_trial(trial.id, trial.version, record)
    emit(events.TrialEnded(trial.id))


class _TrialContext(Context):
    def __init__(
        self, job: Job, trial: Trial, compute: Callable[[Request], str | None], emit: Emit
    ) -> None:
        self.job, self.trial, self.compute, self.emit = job, trial, compute, emit
        self.record = TrialRecord(trial.axes, trial.config, trial.provenance)
        self.labels: Counter[str] = Counter()

    def call(self, stage: Stage[..., Any], arguments: BoundArguments) -> Any:
        job, blobs = self.job, dict[str, Blob[Any]]()
        encoded = codec.encode(arguments.arguments, blobs)
        name = f"{stage.module}:{stage.name}"
        code = [
            job.sources.fingerprint(m) for m in (stage.module, *modules_in(arguments.arguments))
        ]
        numerics = job.slot.numerics(stage.on)
        key = codec.digest([name, code, numerics, encoded, None if job.share else self.trial.id])
        label = self._label(scoped(stage.name))
        if (stored := job.store.stage(key)) is None:
            job.store.put_blobs(blobs.values())
            self.emit(events.TrialWaits(self.trial.id, label, key))
            if error := self.compute(Request(key, name, stage.on, encoded)):
                raise StageError(f"stage {label} failed:\n{error}")
            if (stored := job.store.stage(key)) is None:
                raise StoreError(f"stage {label} was computed, but is not in {job.store.root}")
        if all(use.key != key for use in self.record.stages):
            self.record.stages.append(Use(label, key, stored.seconds))
            self.emit(events.TrialUsed(self.trial.id, self.record.stages[-1]))
        self._log([point.under(label) for point in stored.points])
        return codec.decode(stored.result, stage.hints.get("return", Any), job.store.blob)

    def log_metrics(self, metrics: dict[str, float], step: int) -> None:
        self._log(_points(metrics, step))

    def log_artifact(self, name: str, blob: Blob[Any]) -> None:
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts or not path.name:
            raise ValueError(f"an artifact's name must be a relative path, not {name!r}")
        self.job.store.put_blobs([blob])
        self.record.artifacts[name] = blob.name

    def log_progress(self, fraction: float) -> None:
        self.emit(events.TrialAdvanced(self.trial.id, fraction))

    def _label(self, name: str) -> str:
        self.labels[name] += 1
        return name if self.labels[name] == 1 else f"{name}-{self.labels[name]}"

    def _log(self, points: list[Point]) -> None:
        if points:
            self.record.points += points
            self.emit(events.TrialLogged(self.trial.id, points))


def run_stage(job: Job, request: Request, emit: Emit, *, device: str, leads: bool) -> float:
    """Compute a stage, commit it if this process `leads` its group, and return the seconds."""
    stage: Stage[..., Any] = find(request.stage)
    context = _StageContext(request.key, emit if leads else lambda _: None)
    context.device = "cpu" if request.on == "cpu" else device
    job.sources.preload(stage.module)
    _reset_process(job.slot.cpus)
    start = time.perf_counter()
    arguments = {
        name: codec.decode(value, stage.hints.get(name, Any), job.store.blob)
        for name, value in request.arguments.items()
    }
    with context.installed():
        result = stage.function(**arguments)
    seconds = time.perf_counter() - start
    if leads:
        blobs: dict[str, Blob[Any]] = {}
        encoded = codec.encode(result, blobs)
        # A result that its own annotation refuses would fail every later trial from the store.
        codec.decode(encoded, stage.hints.get("return", Any), blobs.__getitem__)
        sizes = job.store.put_blobs(blobs.values())
        record = StageRecord(request.stage, encoded, sizes, context.points, seconds)
        job.store.commit_stage(request.key, record)
    # Models sit in reference cycles. A collection takes longer than a short stage does.
    if seconds > 5 or context.device != "cpu":
        gc.collect()
    return seconds


class _StageContext(Context):
    def __init__(self, key: str, emit: Emit) -> None:
        self.key, self.emit = key, emit
        self.points: list[Point] = []

    def call(self, stage: Stage[..., Any], arguments: BoundArguments) -> Any:
        raise TypeError(f"stages can't call stages: call {stage.name} from the trainable")

    def log_metrics(self, metrics: dict[str, float], step: int) -> None:
        points = _points(metrics, step)
        self.points += points
        self.emit(events.StageLogged(self.key, points))

    def log_artifact(self, name: str, blob: Blob[Any]) -> None:
        raise TypeError(f"a stage can't log the artifact {name}: return it to the trainable")


def _points(metrics: dict[str, float], step: int) -> list[Point]:
    return [Point(name, int(step), value, time.time()) for name, value in metrics.items()]


def _reset_process(threads: int) -> None:
    """Undo what an earlier stage may have left, so that B after A equals B alone."""
    import numpy
    import torch

    random.seed(0)
    numpy.random.seed(0)
    torch.manual_seed(0)
    torch.set_num_threads(threads)
    torch.set_grad_enabled(True)
    torch.set_default_dtype(torch.float32)
