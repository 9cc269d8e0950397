"""The implementation of the public API inside a running stage."""

import time
from collections.abc import Callable
from inspect import BoundArguments
from typing import Any

from trialtree.core.stage import Context, Stage
from trialtree.errors import Pruned
from trialtree.execution import events, peers
from trialtree.execution.context import SweepContext
from trialtree.execution.request import Request
from trialtree.execution.stage_state import StageState
from trialtree.processes.observed import Observed
from trialtree.reuse.inputs import merge
from trialtree.store import checkpoints
from trialtree.store.records import MetricPoint
from trialtree.values.blob import Blob

PRUNE_CHECK_SECONDS = 0.5
"""The shortest interval between checks of whether a trial still needs the running stage."""


class StageContext(Context):
    """Collects a running stage's curves, and gives it its checkpoints."""

    def __init__(
        self,
        sweep_context: SweepContext,
        request: Request,
        block: Observed,
        state: StageState,
        rank: int,
        emit: events.Emit,
        wanted: Callable[[], bool],
    ) -> None:
        self.sweep_context, self.key, self.block = sweep_context, request.key, block
        self.state, self.emit, self.wanted, self.rank = state, emit, wanted, rank
        self.ranks = request.group_spec.workers
        self.options, self.checkpoints = request.options, 0
        self.restored: set[tuple[str, int, float]] = set()
        self.earlier_seconds = 0.0
        """The time that this attempt saves by resuming from an earlier attempt's checkpoint."""
        self.earlier_inputs: dict[str, str] = {}
        """What the earlier attempts had read."""
        self.points: list[MetricPoint] = []
        self.setup_end: float | None = None
        self.start = self.last_prune_check = time.perf_counter()

    def call(self, stage: Stage[..., Any], arguments: BoundArguments) -> Any:
        """Refuse the call, because only a trainable can call a stage."""
        raise TypeError(f"stages can't call stages: call {stage.name} from the trainable")

    def log_metrics(self, metrics: dict[str, float], step: int) -> None:
        """Add points to the stage's curves, and end the stage if no trial needs it."""
        points = [
            MetricPoint(name, int(step), value, time.time()) for name, value in metrics.items()
        ]
        # A resumed stage may log earlier points again before it reaches its checkpoint.
        points = [point for point in points if point[:3] not in self.restored]
        self.points += points
        self.emit(events.StageLogged(self.key, points))
        self.end_if_unwanted()

    def log_progress(self, fraction: float) -> None:
        """Note the end of the set-up, and end the stage if no trial needs it."""
        self.setup_end = self.setup_end or time.perf_counter()
        self.end_if_unwanted()

    def log_artifact(self, name: str, blob: Blob[Any]) -> None:
        """Refuse the artifact, because it belongs to a trial."""
        raise TypeError(f"a stage can't log the artifact {name}: return it to the trainable")

    def keep_model(self, handler: str, model: Any) -> None:
        """Refuse the model, because it belongs to a trial."""
        raise TypeError("a stage can't keep a model: return it to the trainable")

    def load(self, function: Callable[[], Any], slot: dict[str, Any]) -> Any:
        """Return the result of a `keep_loaded` function."""
        return self.block.load(function, slot)

    def checkpoint(self) -> checkpoints.StoredCheckpoint:
        """Return a checkpoint that is kept in the store."""
        self.checkpoints += 1
        return checkpoints.StoredCheckpoint(
            self.sweep_context.store,
            self.key,
            self.checkpoints,
            self.rank,
            self.ranks,
            self.sweep_context.options.checkpoint_seconds,
            progress=self._progress,
            holds=lambda progress: not self.block.checker.changed(progress.inputs),
            resumed=self._resume,
            saved=self._emit_saved,
            is_requested=self._is_save_requested,
            gathered=lambda value: peers.gathered(value, self.ranks),
        )

    @property
    def seconds(self) -> float:
        """The time that this attempt has taken."""
        return time.perf_counter() - self.start

    def _progress(self) -> checkpoints.Progress:
        inputs = self.block.used().inputs | self.state.inputs()
        merge(inputs, self.earlier_inputs)
        return checkpoints.Progress(self.points, self.seconds + self.earlier_seconds, inputs)

    def _resume(self, progress: checkpoints.Progress) -> None:
        self.points = progress.points
        self.earlier_seconds = max(progress.seconds - self.seconds, 0.0)
        self.restored = {point[:3] for point in self.points}
        merge(self.earlier_inputs, progress.inputs)

    def _is_save_requested(self) -> bool:
        claims = self.sweep_context.claims if self.sweep_context.options.gets_notice else None
        return claims is not None and any(
            claims.holds(checkpoints.request_of(claims.owner, key)) for key in ("", self.key)
        )

    def _emit_saved(self) -> None:
        self.emit(events.StageSaved(self.key))

    def end_if_unwanted(self) -> None:
        """Raise `Pruned` if no trial needs the stage any more."""
        if time.perf_counter() - self.last_prune_check >= PRUNE_CHECK_SECONDS:
            if not self.wanted():
                raise Pruned
            self.last_prune_check = time.perf_counter()
