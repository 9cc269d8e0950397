"""A trial's stage calls: their keys, and how their stored results are found."""

import copy
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from inspect import BoundArguments
from typing import Any

from trialtree.core.config import Config
from trialtree.core.labels import scoped
from trialtree.core.sketch import Sketch
from trialtree.core.stage import STAGES, Context, Stage
from trialtree.core.trainable import Trainable
from trialtree.core.trial import Trial
from trialtree.execution.context import SweepContext
from trialtree.execution.request import Request
from trialtree.execution.trial_state import TrialState
from trialtree.processes.observed import Observed, observed
from trialtree.reuse.keys import StageParts
from trialtree.store.records import StageRecord, Workload
from trialtree.values import codec
from trialtree.values.blob import Blob
from trialtree.values.nested import strings


@dataclass(frozen=True)
class Call:
    """One call of a stage."""

    stage: Stage[..., Any]
    arguments: BoundArguments
    parts: StageParts
    request: Request
    """What a worker needs in order to compute it. Its key is the one to compute it under."""
    blobs: dict[str, Blob[Any]]
    stored: StageRecord | None = None
    """The result that holds for the current inputs, if there is one."""
    changes: list[str] = field(default_factory=list)
    """Why an earlier result for the same code and arguments no longer holds."""

    @property
    def key(self) -> str:
        """The stage key."""
        return self.request.key


class TrialContext(Context):
    """The base of the contexts in which a trainable is called. Subclasses handle its stages."""

    block: Observed
    """The running trainable."""
    state: TrialState

    def __init__(
        self, sweep_context: SweepContext, trial: Trial, open_blob: Callable[[str], Blob[Any]]
    ) -> None:
        self.sweep_context, self.trial, self.open_blob = sweep_context, trial, open_blob
        self.workspace = sweep_context.project.trials
        self.lock = threading.RLock()
        """Held while the trial's state changes, because its threads may call stages too."""
        self._decoded: tuple[Any, Config, Any] | None = None
        """The last trial's encoded inputs, config and inputs, which its other seeds share."""
        self._labels: Counter[str] = Counter()

    def run(self) -> dict[str, float | None]:
        """Call the trainable as in a new process, and return its metrics."""
        with self.isolated() as trainable:
            return self.run_within(trainable, self)

    @contextmanager
    def isolated(self) -> Iterator[Trainable]:
        """Give the block the state of a new process, and record what it uses."""
        workspace, references, self._decoded = self.workspace, self.trial.references, None
        with workspace.entered():
            workspace.reset()
            reach = workspace.snapshot.reach(references)
            checker = workspace.checker(self.sweep_context.retired)
            trainable = Trainable.load(self.sweep_context.trainable)
            with observed(workspace, reach, checker) as self.block:
                self.state = TrialState(self.block, references)
                yield trainable

    def run_within(self, trainable: Trainable, host: "TrialContext") -> dict[str, float | None]:
        """Call the trainable while `host` is `isolated`."""
        trial, self.block, self.state = self.trial, host.block, host.state
        with self.installed():
            self.block.given(strings(trial.settings))
            try:
                if not (host._decoded and host._decoded[0] is trial.inputs):
                    config = trainable.config_type.model_validate(copy.deepcopy(trial.settings))
                    config = (trial.shortened and config.shortened()) or config
                    inputs = codec.decode(trial.inputs, trainable.inputs_type, self.open_blob)
                    host._decoded = trial.inputs, config, inputs
                _, config, inputs = host._decoded
                with self.state.generators:
                    return trainable(config, trial.axes["seed"], inputs)
            finally:
                self.returned()

    def returned(self) -> None:
        """Finish after the trainable has returned or raised. By default, do nothing."""

    def load(self, function: Callable[[], Any], slot: dict[str, Any]) -> Any:
        """Return the result of a `keep_loaded` function."""
        return self.block.load(function, slot)

    def label(self, stage: Stage[..., Any]) -> str:
        """Return the stage's scoped name, with a suffix such as `-2` from its second call on."""
        name = scoped(stage.name)
        with self.lock:
            self._labels[name] += 1
            return name if self._labels[name] == 1 else f"{name}-{self._labels[name]}"

    def look_up(self, stage: Stage[..., Any], arguments: BoundArguments) -> Call:
        """Compute the key of a stage call, and find its stored result."""
        with self.lock:
            call = self._call(stage, arguments)
        return self.refreshed(call)

    def refreshed(self, call: Call) -> Call:
        """Return the call with what the store holds for it now."""
        checker = replace(self.block.checker, generators=call.request.state.generators)
        found = checker.follow(call.key, self.read_stage)
        request = replace(call.request, key=found.key, follows=call.request.follows + found.passed)
        changes = found.changes or call.changes
        return replace(call, request=request, stored=found.record, changes=changes)

    def read_stage(self, key: str) -> StageRecord | None:
        """Return the record that is stored under a stage key."""
        return self.sweep_context.store.stage(key)

    def result(self, call: Call, stored: StageRecord) -> Any:
        """Repeat the effects of a stored call, and return its value."""
        with self.lock:
            returned = self.state.repeat(
                call.stage.name,
                call.request.references,
                call.arguments,
                stored.effects,
                self.open_blob,
            )
        return returned[0] if returned else self.decode(call, stored)

    def decode(self, call: Call, stored: StageRecord) -> Any:
        """Return the value that a record holds."""
        return codec.decode(stored.result, call.stage.hints.get("return", Any), self.open_blob)

    def workload(self, call: Call, sketch: Sketch | None) -> Workload:
        """Return the workload under which the call's duration is recorded and estimated.

        Calls are comparable if their sketches give the same speed. Without a sketch, only calls
        of the same sweep are comparable.
        """
        speed = codec.encode(sketch.speed) if sketch else self.trial.sweep_id
        hardware = call.request.group_spec.hardware(call.stage.on)
        kind = codec.digest([call.stage.path, hardware, speed])[:16]
        return Workload(kind, sketch.work if sketch else 1.0)

    def completed(self, call: Call) -> Request:
        """Return the call's request, with its recipe and the modules that a worker may lack."""
        snapshot = self.workspace.snapshot
        loaded = snapshot.reach(call.request.references).loaded
        return replace(call.request, texts=snapshot.late_texts(loaded), recipe=call.parts.recipe())

    def _call(self, stage: Stage[..., Any], arguments: BoundArguments) -> Call:
        workspace, snapshot, place = self.workspace, self.workspace.snapshot, stage.place
        if stage.original not in getattr(sys.modules.get(place.module), STAGES, ()):
            raise TypeError(
                f"stage {stage.name} must be created when its module is imported, because a "
                "worker finds it there. Put `@stage` on a function at the top level of a module."
            )
        blobs: dict[str, Blob[Any]] = {}
        modules = [name for name in workspace.executed if snapshot.has_effects(name)]
        references = {f"{place.module}:{place.line}", *(f"{name}:0" for name in modules)}
        try:
            encoded = {
                name: codec.encode(value, blobs, references=references)
                for name, value in arguments.arguments.items()
            }
        except TypeError as error:
            raise TypeError(f"stage {stage.name} can't take its arguments: {error}") from None
        state = self.state.for_stage(stage.name, modules, blobs, references)
        self.block.checker.generators = state.generators
        spec, reached = self.sweep_context.workers_of(stage), frozenset(references)
        parts = StageParts(
            place,
            snapshot,
            reached,
            hardware=spec.numerics(stage.on),
            arguments=encoded,
            changes=state.globals | state.patches,
            settings=state.settings,
            owner=None if self.sweep_context.share else self.trial.id,
        )
        key = parts.key(workspace.locations)
        request = Request(
            key, stage.path, place, stage.on, spec, encoded, reached, state, stage.options
        )
        return Call(stage, arguments, parts, request, blobs)
