"""Runs one trial's trainable, reading each stage from the store or requesting it from a worker."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from inspect import BoundArguments
from pathlib import PurePosixPath
from typing import Any

from trialtree.core import tracebacks
from trialtree.core.sketch import sketch_of
from trialtree.core.stage import Stage
from trialtree.core.trial import Trial
from trialtree.environment import origin
from trialtree.errors import (
    INTERRUPTIONS,
    DamageError,
    Failure,
    InputError,
    ProcessError,
    Pruned,
    StageError,
    StorageError,
)
from trialtree.execution import apart, debugger, events, output
from trialtree.execution.calls import Call, TrialContext
from trialtree.execution.context import SweepContext
from trialtree.execution.request import Request
from trialtree.processes.workspace import CannotReset
from trialtree.reuse import escapes, supervision
from trialtree.reuse.inputs import PATH_KINDS, merge
from trialtree.reuse.locations import is_below
from trialtree.store import logs
from trialtree.store.records import MetricPoint, StageRecord, StageUse, TrialRecord
from trialtree.values import codec
from trialtree.values.blob import Blob

Compute = Callable[[Request], Failure | None]
"""A function that blocks until a stage is committed and returns None, or returns its failure.

It may raise `Pruned` or `DamageError`.
"""

MAX_RESTARTS = 20
"""The limit on the attempts at one trial. Each restart replaces one damaged blob."""
MAX_KNOWN_STAGES = 1000
"""The number of records that a process keeps, so that its later trials needn't read them."""

logger = logging.getLogger(__name__)


def run_trial(
    sweep_context: SweepContext, trial: Trial, compute: Compute, emit: events.Emit
) -> TrialRecord | None:
    """Run the trainable, and commit and return the trial's record, even if the trial fails.

    The trial restarts if it reads a damaged blob. If the store fails, emit `Halted` instead.
    """
    emit(events.TrialStarted(trial.id))
    store, terminal = sweep_context.store, sweep_context.options.terminal
    try:
        with output.captured(store, logs.of_trial(trial.id, trial.version), 0, terminal) as log:
            record = _place(sweep_context, trial, compute, emit)
            if record.failure and not record.failure.stage:
                output.catch_up()
                record.fail(tracebacks.explained(record.failure, log.tail()))
                log.append(str(record.failure))
        store.commit_trial(trial.id, trial.version, record)
    except StorageError as error:
        emit(events.Halted(str(error)))
        return None
    emit(events.TrialEnded(trial.id))
    return record


def new_record(trial: Trial) -> TrialRecord:
    """Return the record of a trial that has used nothing yet. Its status is `failed`."""
    return TrialRecord(trial.axes, trial.config, trial.provenance, inputs={}, observed="kernel")


def _place(
    sweep_context: SweepContext, trial: Trial, compute: Compute, emit: events.Emit
) -> TrialRecord:
    """Run the trial in this process, unless an earlier one has left state that can't be reset."""
    with suppress(CannotReset):
        return _run(sweep_context, trial, compute, emit)
    try:
        record: TrialRecord = apart.call(_run, sweep_context, trial, compute=compute, emit=emit)
    except ProcessError as error:
        record = new_record(trial)
        record.fail(error.failure)
    return record


def _run(
    sweep_context: SweepContext, trial: Trial, compute: Compute, emit: events.Emit
) -> TrialRecord:
    sweep_context.supervise()
    for restarts_left in reversed(range(MAX_RESTARTS)):
        record, damaged = _attempt(sweep_context, trial, compute, emit)
        if not (damaged and restarts_left):
            break
        sweep_context.project.stage_records.clear()
        emit(events.TrialRestarted(trial.id))
    return record


def _attempt(
    sweep_context: SweepContext, trial: Trial, compute: Compute, emit: events.Emit
) -> tuple[TrialRecord, bool]:
    """Run the trainable once. Return its record, and whether it failed on a damaged blob."""
    context = _RunningTrial(sweep_context, trial, compute, emit)
    record = context.record
    try:
        with debugger.available(sweep_context):
            metrics = context.run()
        record.metrics = {name: value for name, value in metrics.items() if trial.shows(name)}
        record.status = "finished"
    except Pruned:
        record.status = "pruned"
    except StageError as error:
        record.fail(error.failure)
    except DamageError as error:
        record.fail(Failure(str(error), "damaged"))
        return record, True
    except (StorageError, CannotReset, *INTERRUPTIONS):
        raise
    except BaseException as error:
        record.fail(tracebacks.describe(error))
    return record, False


class _RunningTrial(TrialContext):
    """The implementation of the public API inside a trainable. It builds the trial's record."""

    def __init__(
        self, sweep_context: SweepContext, trial: Trial, compute: Compute, emit: events.Emit
    ) -> None:
        super().__init__(sweep_context, trial, sweep_context.store.blob)
        self.compute, self.emit = compute, emit
        self.record = new_record(trial)
        self.used: set[str] = set()
        self.stage_inputs: dict[str, str] = {}
        self.outputs: dict[str, tuple[str, str]] = {}
        """The label of the last stage that wrote each file, and the hash of what it wrote."""

    def call(self, stage: Stage[..., Any], arguments: BoundArguments) -> Any:
        # A stage in this process replaces the trial's modules, so other threads must wait.
        with self.lock if self.sweep_context.options.in_process else nullcontext():
            return self._result_of(stage, arguments)

    def read_stage(self, key: str) -> StageRecord | None:
        """Return a stored record. It never changes, and a damaged blob restarts the trial."""
        known = self.sweep_context.project.stage_records
        place = self.sweep_context.store.uri, key
        if (record := known.get(place)) is None and (record := super().read_stage(key)):
            if len(known) >= MAX_KNOWN_STAGES:
                known.clear()
            known[place] = record
        return record

    def _result_of(self, stage: Stage[..., Any], arguments: BoundArguments) -> Any:
        try:
            call, label, record = self.look_up(stage, arguments), self.label(stage), self.record
        except InputError as error:  # It fits no node, and the plan could not foresee the call.
            raise StageError(str(error)) from None
        while (stored := call.stored) is None:
            self.emit(events.TrialWaits(self.trial.id, label, call.key))
            call = self._claim_and_request(call, label)
        with self.lock:
            self._take_inputs(stored, label)
            if call.key not in self.used:
                self.used.add(call.key)
                record.stages.append(StageUse(label, call.key, stored.seconds))
                record.gpus = sorted({*record.gpus, *stored.gpus})
                record.randomness |= {label: stored.randomness} if stored.randomness else {}
                record.mutated |= {stage.name: stored.mutated} if stored.mutated else {}
                record.outputs |= {call.key: list(stored.outputs)} if stored.outputs else {}
                self.emit(events.TrialUsed(self.trial.id, record.stages[-1]))
            if stage.on == "group":
                record.trained = codec.digest([record.trained, stored.result])
            self._log([p._replace(name=self.trial.curve(label, p.name)) for p in stored.points])
        return self.result(call, stored)

    def returned(self) -> None:
        """Give the record the inputs of the trainable and of its stages."""
        used, record, locations = self.block.used(), self.record, self.workspace.locations
        self._check_handover(used.inputs, "the trainable", used.wrote)
        if used.observed == "coarse":
            record.observed = used.observed
        for entry, value in self.stage_inputs.items():
            kind, name = entry.split(" ", 1)
            is_own = kind in PATH_KINDS and used.wrote(locations.paths(name)[0])
            if not is_own and kind != "generator":
                merge(used.inputs, {entry: value})
        record.inputs = used.inputs
        if used.sources:
            record.sources += self.sweep_context.store.put_blobs([Blob(used.sources)])

    def log_metrics(self, metrics: dict[str, float], step: int) -> None:
        self._log(
            [MetricPoint(name, int(step), value, time.time()) for name, value in metrics.items()]
        )

    def log_points(self, points: Iterable[tuple[str, int, float]]) -> None:
        self._log([MetricPoint(*point, time.time()) for point in points])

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

    def _take_inputs(self, stored: StageRecord, label: str) -> None:
        """Count a stage's inputs and sources as the trial's."""
        inputs = stored.inputs or {}
        paths = self.workspace.locations.paths
        written = {paths(name)[0]: (label, digest) for name, digest in stored.outputs.items()}
        if self.outputs:
            wrote = self.block.used().wrote
            self._check_handover(inputs, f"stage {label}", lambda p: p in written or wrote(p))
        self.outputs |= written
        checker, timed = self.block.checker, origin.current() is None
        if checker.tree and (reason := escapes.first(inputs, checker, self.outputs, timed)):
            raise StageError(f"step {label} can't be trusted, because {reason}")
        merge(self.stage_inputs, inputs)
        self.record.kept += [change for change in stored.kept if change not in self.record.kept]
        if stored.observed == "coarse":
            self.record.observed = stored.observed
        if stored.sources and stored.sources not in self.record.sources:
            self.record.sources.append(stored.sources)

    def _check_handover(
        self, inputs: dict[str, str], reader: str, rewritten: Callable[[str], bool]
    ) -> None:
        """Fail if a file that an earlier stage wrote held something else when it was read.

        A stored stage does not write its files again, and other trials may have overwritten them.
        """
        for path, value in self._read_outputs(inputs):
            writer, digest = self.outputs[path]
            if digest != value and not rewritten(path):
                raise StageError(
                    f"{reader} read {path}, which no longer holds what stage {writer} wrote to "
                    "it. A stored stage does not write its files again. "
                    + (
                        escapes.ADVICE
                        if self.workspace.project.runs_steps
                        else "Return their contents."
                    )
                )

    def _read_outputs(self, inputs: dict[str, str]) -> Iterator[tuple[str, str]]:
        """Yield each file of `outputs` that is among the inputs, and its hash as an input."""
        checker = self.block.checker
        for entry, value in inputs.items() if self.outputs else ():
            kind, name = entry.split(" ", 1)
            path = checker.locations.paths(name)[0] if kind in PATH_KINDS else ""
            if kind == "file" and path in self.outputs:
                yield path, value
            elif kind in ("code", "folder"):
                for inner in (file for file in self.outputs if is_below(file, path)):
                    with supervision.paused():
                        now = checker.of_path("file", inner)
                    yield inner, now

    def _claim_and_request(self, call: Call, label: str) -> Call:
        """Claim the stage and request it, waiting first while another live sweep has the claim."""
        claims = self.sweep_context.claims
        with claims.held(call.key) if claims else nullcontext():
            found = self.refreshed(call)
            if found.stored or found.key != call.key:
                return found
            stored = self._request(call, label)
            # A trial that seeded a generator differently may have requested the same key first.
            checker = replace(self.block.checker, generators=call.request.state.generators)
            drawn = {k: v for k, v in (stored.inputs or {}).items() if k.startswith("generator ")}
            return self.refreshed(call) if checker.changed(drawn) else replace(call, stored=stored)

    def _request(self, call: Call, label: str) -> StageRecord:
        """Have a worker compute the stage, and return its stored record."""
        store = self.sweep_context.store
        try:
            sketch = sketch_of(call.stage, call.arguments)
        except Exception:  # A sketch only serves estimates, so it must not fail the trial.
            logger.exception("The sketch of %s raised an exception", call.stage.path)
            sketch = None
        store.put_blobs(call.blobs.values())
        load = self.workload(call, sketch)
        request = replace(self.completed(call), load=load, timeout=call.stage.timeout)
        if failure := self.compute(request):
            raise StageError(failure._replace(stage=label))
        if (stored := store.stage(call.key)) is None:
            raise DamageError(
                f"stage {label} was computed, but its result is missing or damaged in {store.uri}"
            )
        return stored

    def _log(self, points: list[MetricPoint]) -> None:
        if points := [point for point in points if self.trial.shows(point.name)]:
            self.record.points += points
            self.emit(events.TrialLogged(self.trial.id, points))
