"""Running one stage. How trials reach it is `cluster`'s business."""

import gc
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from inspect import BoundArguments
from typing import Any

from trialtree import codec, events
from trialtree.blob import Blob
from trialtree.errors import Pruned
from trialtree.function import find
from trialtree.job import Job
from trialtree.records import Load, Point, StageRecord
from trialtree.stages import Context, Placement, Stage

ASK_EVERY_SECONDS = 0.5


@dataclass(frozen=True)
class Request:
    """A stage to compute."""

    key: str
    stage: str
    on: Placement
    arguments: dict[str, Any]
    load: Load | None = None
    recipe: dict[str, str] = field(default_factory=dict)


def run_stage(
    job: Job,
    request: Request,
    emit: events.Emit,
    *,
    device: str,
    leads: bool,
    wanted: Callable[[], bool] = lambda: True,
) -> float:
    """Compute a stage, commit it if this process `leads` its group, and return the seconds.

    When a stage logs and is no longer `wanted`, it ends with `Pruned`.
    """
    stage: Stage[..., Any] = find(request.stage)
    context = _StageContext(request.key, emit if leads else lambda _: None, wanted)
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
        record = StageRecord(
            request.stage,
            encoded,
            sizes,
            context.points,
            seconds,
            setup_seconds=(context.set_up or start) - start,
            load=request.load,
            recipe=request.recipe,
        )
        job.store.commit_stage(request.key, record)
    # Models sit in reference cycles. A collection takes longer than a short stage does.
    if seconds > 5 or context.device != "cpu":
        gc.collect()
    return seconds


class _StageContext(Context):
    def __init__(self, key: str, emit: events.Emit, wanted: Callable[[], bool]) -> None:
        self.key, self.emit, self.wanted = key, emit, wanted
        self.points: list[Point] = []
        self.set_up: float | None = None
        self.asked = time.perf_counter()

    def call(self, stage: Stage[..., Any], arguments: BoundArguments) -> Any:
        raise TypeError(f"stages can't call stages: call {stage.name} from the trainable")

    def log_metrics(self, metrics: dict[str, float], step: int) -> None:
        points = [Point(name, int(step), value, time.time()) for name, value in metrics.items()]
        self.points += points
        self.emit(events.StageLogged(self.key, points))
        self._end_if_unwanted()

    def log_progress(self, fraction: float) -> None:
        self.set_up = self.set_up or time.perf_counter()
        self._end_if_unwanted()

    def log_artifact(self, name: str, blob: Blob[Any]) -> None:
        raise TypeError(f"a stage can't log the artifact {name}: return it to the trainable")

    def _end_if_unwanted(self) -> None:
        if time.perf_counter() - self.asked >= ASK_EVERY_SECONDS:
            if not self.wanted():
                raise Pruned
            self.asked = time.perf_counter()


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
