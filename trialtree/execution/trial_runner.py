"""Runs one trial's trainable, reading each stage from the store or requesting it from a worker."""

import logging
import time
import traceback
from collections import Counter
from collections.abc import Callable
from inspect import BoundArguments
from pathlib import PurePosixPath
from typing import Any

from trialtree.core import codec
from trialtree.core.blob import Blob
from trialtree.core.errors import DamageError, Pruned, StageError, StorageError
from trialtree.core.sketch import sketch_of
from trialtree.core.stage import Context, Stage, scoped
from trialtree.core.trainable import Trainable
from trialtree.core.trial import Trial
from trialtree.execution import events
from trialtree.execution.context import Call, SweepContext
from trialtree.execution.stage_runner import Request
from trialtree.store.records import MetricPoint, StageRecord, StageUse, TrialRecord

Compute = Callable[[Request], str | None]
"""A function that blocks until a stage is committed and returns None, or returns its error.

It may raise `Pruned` or `DamageError`.
"""

MAX_RESTARTS = 20
"""The limit on the attempts at one trial. Each restart replaces one damaged blob."""

logger = logging.getLogger(__name__)


def run_trial(
    sweep_context: SweepContext, trial: Trial, compute: Compute, emit: events.Emit
) -> None:
    """Run the trainable and commit the trial's record, even if the trial fails.

    The trial restarts if it reads a damaged blob. If the store fails, emit `Halted` instead.
    """
    emit(events.TrialStarted(trial.id))
    try:
        for restarts_left in reversed(range(MAX_RESTARTS)):
            record, damaged = _attempt(sweep_context, trial, compute, emit)
            if not (damaged and restarts_left):
                break
            emit(events.TrialRestarted(trial.id))
        sweep_context.store.commit_trial(trial.id, trial.version, record)
    except StorageError as error:
        emit(events.Halted(str(error)))
    else:
        emit(events.TrialEnded(trial.id))


def _attempt(
    sweep_context: SweepContext, trial: Trial, compute: Compute, emit: events.Emit
) -> tuple[TrialRecord, bool]:
    """Run the trainable once. Return its record, and whether it failed on a damaged blob."""
    context = _TrialContext(sweep_context, trial, compute, emit)
    record = context.record
    try:
        metrics = call_trainable(sweep_context, trial, context, sweep_context.store.blob)
        record.metrics = {name: value for name, value in metrics.items() if trial.shows(name)}
        record.status = "finished"
    except Pruned:
        record.status = "pruned"
    except (StageError, DamageError) as error:
        record.error = str(error)
        return record, isinstance(error, DamageError)
    except StorageError:
        raise
    except Exception:
        record.error = traceback.format_exc()
    return record, False


def call_trainable(
    sweep_context: SweepContext,
    trial: Trial,
    context: Context,
    open_blob: Callable[[str], Blob[Any]],
) -> dict[str, float | None]:
    """Call the trainable on the trial's config and inputs in `context`, and return its metrics."""
    trainable = Trainable.load(sweep_context.trainable)
    config = trainable.config_type.model_validate(trial.config)
    inputs = codec.decode(trial.inputs, trainable.inputs_type or Any, open_blob)
    with context.installed():
        return trainable(config, trial.axes["seed"], inputs)


class Labels:
    """Assigns a unique label to each stage call of a trial."""

    def __init__(self) -> None:
        self._calls: Counter[str] = Counter()

    def next(self, stage: Stage[..., Any]) -> str:
        """Return the stage's scoped name, with a suffix such as `-2` from its second call on."""
        name = scoped(stage.name)
        self._calls[name] += 1
        return name if self._calls[name] == 1 else f"{name}-{self._calls[name]}"


class _TrialContext(Context):
    """The implementation of the public API inside a trainable. It builds the trial's record."""

    def __init__(
        self, sweep_context: SweepContext, trial: Trial, compute: Compute, emit: events.Emit
    ) -> None:
        self.sweep_context = sweep_context
        self.trial = trial
        self.compute = compute
        self.emit = emit
        self.record = TrialRecord(trial.axes, trial.config, trial.provenance)
        self.labels = Labels()
        self.used: set[str] = set()

    def call(self, stage: Stage[..., Any], arguments: BoundArguments) -> Any:
        sweep_context, record = self.sweep_context, self.record
        call = sweep_context.call(stage, arguments, self.trial.id)
        label = self.labels.next(stage)
        stored = sweep_context.store.stage(call.key)
        stored = stored or self._claim_and_request(call, arguments, label)
        if call.key not in self.used:
            self.used.add(call.key)
            record.stages.append(StageUse(label, call.key, stored.seconds))
            self.emit(events.TrialUsed(self.trial.id, record.stages[-1]))
        if stage.on == "group":
            record.trained = codec.digest([record.trained, stored.result])
        self._log([point.under(label) for point in stored.points])
        return codec.decode(
            stored.result, stage.hints.get("return", Any), sweep_context.store.blob
        )

    def log_metrics(self, metrics: dict[str, float], step: int) -> None:
        self._log(
            [MetricPoint(name, int(step), value, time.time()) for name, value in metrics.items()]
        )

    def log_artifact(self, name: str, blob: Blob[Any]) -> None:
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts or not path.name:
            raise ValueError(f"an artifact's name must be a relative path, not {name!r}")
        self.sweep_context.store.put_blobs([blob])
        self.record.artifacts[name] = blob.name

    def log_progress(self, fraction: float) -> None:
        self.emit(events.TrialAdvanced(self.trial.id, fraction))

    def keep_model(self, handler: str, model: Any) -> None:
        blobs: dict[str, Blob[Any]] = {}
        value = codec.encode(model, blobs)
        self.sweep_context.store.put_blobs(blobs.values())
        self.record.model = {"handler": handler, "value": value, "blobs": list(blobs)}

    def _claim_and_request(self, call: Call, arguments: BoundArguments, label: str) -> StageRecord:
        """Claim the stage and request it, waiting first while another live sweep has the claim."""
        self.emit(events.TrialWaits(self.trial.id, label, call.key))
        if (claims := self.sweep_context.claims) is None:
            return self._request(call, arguments, label)
        with claims.held(call.key):
            stored = self.sweep_context.store.stage(call.key)
            return stored or self._request(call, arguments, label)

    def _request(self, call: Call, arguments: BoundArguments, label: str) -> StageRecord:
        """Have a worker compute the stage, and return its stored record."""
        sweep_context, stage = self.sweep_context, call.stage
        try:
            sketch = sketch_of(stage, arguments)
        except Exception:  # A sketch only serves estimates, so it must not fail the trial.
            logger.exception("The sketch of %s raised an exception", stage.path)
            sketch = None
        load = sweep_context.workload(call, sketch, self.trial.sweep_id)
        recipe = sweep_context.recipe(call)
        sweep_context.store.put_blobs(call.blobs.values())
        request = Request(call.key, stage.path, stage.on, call.arguments, load, recipe)
        if error := self.compute(request):
            raise StageError(f"stage {label} failed:\n{error}")
        if (stored := sweep_context.store.stage(call.key)) is None:
            raise DamageError(
                f"stage {label} was computed, but its result is missing or damaged in "
                f"{sweep_context.store.uri}"
            )
        return stored

    def _log(self, points: list[MetricPoint]) -> None:
        if points := [point for point in points if self.trial.shows(point.name)]:
            self.record.points += points
            self.emit(events.TrialLogged(self.trial.id, points))
