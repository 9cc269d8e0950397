"""Runs one stage in this process. The `ray` subpackage delivers the requests to workers."""

import ctypes
import gc
import random
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from inspect import BoundArguments
from typing import Any

from trialtree.core import codec
from trialtree.core.blob import Blob
from trialtree.core.errors import Pruned
from trialtree.core.function import find
from trialtree.core.stage import Checkpoint, Context, Placement, Stage
from trialtree.execution import events
from trialtree.execution.context import SweepContext
from trialtree.store import checkpoints
from trialtree.store.records import MetricPoint, StageRecord, Workload

PRUNE_CHECK_SECONDS = 0.5
"""The shortest interval between checks of whether a trial still needs the running stage."""
_LIBC = ctypes.CDLL(None)


@dataclass(frozen=True)
class Request:
    """A request to compute one stage call."""

    key: str
    stage: str
    on: Placement
    arguments: dict[str, Any]
    load: Workload | None = None
    recipe: dict[str, str] = field(default_factory=dict)


def run_stage(
    sweep_context: SweepContext,
    request: Request,
    emit: events.Emit,
    *,
    device: str,
    rank: int = 0,
    wanted: Callable[[], bool] = lambda: True,
) -> float:
    """Compute a stage, commit it if this is rank 0, and return the seconds that this attempt took.

    Raise `Pruned` if the stage logs metrics or progress and `wanted` returns False.
    """
    stage: Stage[..., Any] = find(request.stage)
    context = _StageContext(
        sweep_context, request, rank, emit if rank == 0 else lambda _: None, wanted
    )
    context.device = "cpu" if request.on == "cpu" else device
    sweep_context.snapshot.preload(stage.module)
    _reset_process(sweep_context.group_spec.cpus)
    start = context.start = time.perf_counter()
    arguments = {
        name: codec.decode(value, stage.hints.get(name, Any), sweep_context.store.blob)
        for name, value in request.arguments.items()
    }
    with context.installed():
        result = stage.function(**arguments)
    seconds = time.perf_counter() - start
    if rank == 0:
        blobs: dict[str, Blob[Any]] = {}
        encoded = codec.encode(result, blobs)
        # Validate before committing: a stored result that doesn't match the return annotation
        # would fail every later trial that reads it.
        codec.decode(encoded, stage.hints.get("return", Any), blobs.__getitem__)
        sizes = sweep_context.store.put_blobs(blobs.values())
        record = StageRecord(
            request.stage,
            encoded,
            sizes,
            context.points,
            seconds + context.earlier_seconds,
            setup_seconds=(context.setup_end or start) - start,
            load=request.load,
            recipe=request.recipe,
        )
        sweep_context.store.commit_stage(request.key, record)
        if context.checkpoints:
            checkpoints.discard(sweep_context.store, request.key)
    _collector.run()
    return seconds


class _Collector:
    """Frees the models of finished stages, which reference cycles keep alive."""

    modules = 0

    def run(self) -> None:
        gc.collect()
        # glibc doesn't return fragmented memory to the system unless it is asked to.
        if trim := getattr(_LIBC, "malloc_trim", None):
            trim(0)
        # Freeze after new imports, because scanning all the libraries' objects would take longer
        # than a short stage.
        if len(sys.modules) != self.modules:
            gc.freeze()
            self.modules = len(sys.modules)


_collector = _Collector()


class _StageContext(Context):
    """The implementation of the public API inside a running stage."""

    def __init__(
        self,
        sweep_context: SweepContext,
        request: Request,
        rank: int,
        emit: events.Emit,
        wanted: Callable[[], bool],
    ) -> None:
        self.sweep_context = sweep_context
        self.key = request.key
        self.emit = emit
        self.wanted = wanted
        self.rank = rank
        self.ranks = sweep_context.group_spec.workers if request.on == "group" else 1
        self.checkpoints = 0
        self.restored: set[tuple[str, int, float]] = set()
        self.earlier_seconds = 0.0
        """The time that this attempt saves by resuming from an earlier attempt's checkpoint."""
        self.points: list[MetricPoint] = []
        self.setup_end: float | None = None
        self.start = self.last_prune_check = time.perf_counter()

    def call(self, stage: Stage[..., Any], arguments: BoundArguments) -> Any:
        raise TypeError(f"stages can't call stages: call {stage.name} from the trainable")

    def log_metrics(self, metrics: dict[str, float], step: int) -> None:
        points = [
            MetricPoint(name, int(step), value, time.time()) for name, value in metrics.items()
        ]
        # A resumed stage may log earlier points again before it reaches its checkpoint.
        points = [point for point in points if point[:3] not in self.restored]
        self.points += points
        self.emit(events.StageLogged(self.key, points))
        self._end_if_unwanted()

    def log_progress(self, fraction: float) -> None:
        self.setup_end = self.setup_end or time.perf_counter()
        self._end_if_unwanted()

    def log_artifact(self, name: str, blob: Blob[Any]) -> None:
        raise TypeError(f"a stage can't log the artifact {name}: return it to the trainable")

    def keep_model(self, handler: str, model: Any) -> None:
        raise TypeError("a stage can't keep a model: return it to the trainable")

    def checkpoint(self) -> Checkpoint:
        self.checkpoints += 1
        return checkpoints.StoredCheckpoint(
            self.sweep_context.store,
            self.key,
            self.checkpoints,
            self.rank,
            self.ranks,
            self.sweep_context.checkpoint_seconds,
            progress=lambda: checkpoints.Progress(
                self.points, self._seconds() + self.earlier_seconds
            ),
            resumed=self._resume,
            saved=self._emit_saved,
        )

    def _seconds(self) -> float:
        return time.perf_counter() - self.start

    def _resume(self, progress: checkpoints.Progress) -> None:
        self.points = progress.points
        self.earlier_seconds = max(progress.seconds - self._seconds(), 0.0)
        self.restored = {point[:3] for point in self.points}

    def _emit_saved(self) -> None:
        self.emit(events.StageSaved(self.key))

    def _end_if_unwanted(self) -> None:
        if time.perf_counter() - self.last_prune_check >= PRUNE_CHECK_SECONDS:
            if not self.wanted():
                raise Pruned
            self.last_prune_check = time.perf_counter()


def ran_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` is an out-of-memory error.

    Such a stage is worth retrying, because another process on the GPU or machine may have used the
    memory.
    """
    phrases = ("out of memory", "can't allocate memory")
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and any(phrase in str(error).lower() for phrase in phrases)
    )


def _reset_process(threads: int) -> None:
    """Reset global state, so that a stage's result doesn't depend on the stages run before it."""
    import numpy
    import torch

    random.seed(0)
    numpy.random.seed(0)
    torch.manual_seed(0)
    torch.set_num_threads(threads)
    torch.set_grad_enabled(True)
    torch.set_default_dtype(torch.float32)
