"""Calls a stage's function in a process that is ready for it, and commits its record."""

import ctypes
import gc
import json
import sys
from collections.abc import Callable
from typing import Any

import psutil

from trialtree.environment import torch_build
from trialtree.errors import ProcessError
from trialtree.execution import (
    debugger,
    devices,
    events,
    mlflow_capture,
    peers,
    ranks,
    time_limits,
)
from trialtree.execution.context import SweepContext
from trialtree.execution.request import Request
from trialtree.execution.stage_context import StageContext
from trialtree.execution.stage_state import Arguments, StageState
from trialtree.execution.time_limits import GiveUp
from trialtree.processes import generators
from trialtree.processes.observed import observed
from trialtree.reuse import supervision
from trialtree.reuse.coarse import named_by
from trialtree.reuse.inputs import merge
from trialtree.reuse.reach import Reach
from trialtree.reuse.used import refusal
from trialtree.store import checkpoints
from trialtree.store.records import StageRecord
from trialtree.values import codec
from trialtree.values.blob import Blob

_LIBC = ctypes.CDLL(None)
_UNTRIMMED_BYTES = 100_000_000
_GENERATORS = {"default_rng", "Random", "RandomState", "SystemRandom"}


def needs_process_group(sweep_context: SweepContext, request: Request) -> bool:
    """Return whether the stage runs in a process group. A step's program forms its own."""
    is_python = not sweep_context.project.runs_steps
    return request.on == "group" and is_python and torch_build.IS_INSTALLED


def compute_stage(
    sweep_context: SweepContext,
    request: Request,
    device: str,
    rank: int,
    emit: events.Emit,
    wanted: Callable[[], bool],
    give_up: GiveUp | None,
) -> float:
    """Compute a stage in the workspace that has been entered and reset, and return its seconds."""
    workspace, store = sweep_context.project.stages, sweep_context.store
    reach, checker = workspace.snapshot.reach(request.references), workspace.checker()
    workspace.preload(reach.libraries)
    if needs_process_group(sweep_context, request):
        ranks.ensure_group(device)
    blobs: dict[str, Blob[Any]] = {}
    with observed(workspace, reach, checker, request.key) as block:
        for module in request.state.modules:
            __import__(module)
        stage = request.place.find()
        state = StageState(block, request.state, store.blob, device)

        def decoded(name: str) -> Any:
            return codec.decode(request.arguments[name], stage.hints.get(name, Any), store.blob)

        arguments = Arguments(request.arguments, decoded)
        block.given(codec.strings([*request.arguments.values(), *request.state.globals.values()]))
        emit = emit if rank == 0 else lambda _: None
        context = StageContext(sweep_context, request, block, state, rank, emit, wanted)
        context.device = device
        with (
            context.installed(),
            mlflow_capture.in_this_process(context.log_metrics, "mlflow" not in reach.libraries),
            debugger.available(sweep_context),
            state.generators,
            time_limits.limited(request.timeout or sweep_context.options.stage_timeout, give_up),
        ):
            result = stage.function(**arguments.values)
        seconds, drew = context.seconds, generators.capture() != state.generators.start
        encoded = _encode_result(stage.name, result, blobs) if rank == 0 else None
        effects: dict[str, Any] = {}
        if rank == 0 and not sweep_context.project.runs_steps:
            effects = arguments.effects(stage.name, result, blobs, checker.locations.digest)
            effects |= state.effects(result, block.recording.trace.assigned, blobs)
        del arguments, result
        # A later stage may read a path that this one returns, so the result holds only as long
        # as that path is unchanged.
        returned = (
            {} if workspace.project.runs_steps else named_by(codec.strings(encoded), checker)
        )
        used = block.used()
        used.inputs |= state.inputs()
    if reason := refusal(block.recording.events()):
        raise ProcessError(f"{reason}. Give each stage a temporary folder of its own.")
    inputs: dict[str, str] = {}
    merge(used.inputs, context.earlier_inputs)
    for part in peers.gathered(used.inputs, context.ranks):
        merge(inputs, part)
    gpus = peers.gathered(devices.models(device, request.group_spec.gpus), context.ranks)
    if rank == 0:
        inputs = returned | inputs
        for role in _roots_in([encoded, effects], blobs, checker.locations.movable):
            inputs[f"location {role}"] = checker.value(f"location {role}")
        with supervision.paused():  # Under --debug, the trial's recording is open.
            outputs = used.outputs(checker.locations)
        sources = Blob(request.texts | used.sources) if request.texts or used.sources else None
        record = StageRecord(
            request.stage,
            encoded,
            store.put_blobs([*blobs.values(), *filter(None, [sources])]),
            context.points,
            seconds + context.earlier_seconds,
            setup_seconds=(context.setup_end or context.start) - context.start,
            load=request.load,
            recipe=request.recipe,
            inputs=inputs,
            outputs=outputs,
            sources=sources.name if sources else None,
            randomness=_randomness(reach, drew, bool(request.state.generators)),
            follows=request.follows,
            gpus=sorted({model for own in gpus for model in own}),
            effects=effects,
            observed=used.observed,
        )
        store.commit_stage(request.key, record)
        if context.checkpoints:
            checkpoints.discard(store, request.key)
    _collector.run()
    return seconds


def _encode_result(name: str, result: Any, blobs: dict[str, Blob[Any]]) -> Any:
    try:
        return codec.encode(result, blobs)
    except TypeError as error:
        raise TypeError(f"the result of stage {name} can't be stored: {error}") from None


def _roots_in(encoded: Any, blobs: dict[str, Blob[Any]], roots: dict[str, str]) -> list[str]:
    """Return the roles of the project's folders whose paths a result spells out."""
    texts = [json.dumps(encoded).encode()]
    texts += [blob.read() for name, blob in blobs.items() if name.endswith((".json", ".txt"))]
    return [role for role, root in roots.items() if any(root.encode() in text for text in texts)]


def _randomness(reach: Reach, drew: bool, was_seeded: bool) -> str | None:
    """Return how a stage drew random numbers. `drew` is true if a global generator changed."""
    seeds = was_seeded or any("seed" in word.lower() for word in reach.words)
    if any(f"{name}()" in reach.words for name in _GENERATORS) or (drew and not seeds):
        return "unseeded"
    return "seeded" if drew or reach.words & _GENERATORS else None


class _Collector:
    """Frees the models of finished stages, which reference cycles keep alive."""

    modules = size = 0

    def run(self) -> None:
        gc.collect()
        # glibc doesn't return fragmented memory to the system unless it is asked to.
        # That takes a few milliseconds, and the next stage as long again to get the pages back.
        size, trim = psutil.Process().memory_info().rss, getattr(_LIBC, "malloc_trim", None)
        self.size = min(self.size, size)
        if trim and size > self.size + _UNTRIMMED_BYTES:
            trim(0)
            self.size = psutil.Process().memory_info().rss
        # Freeze after new imports, because scanning all the libraries' objects would take longer
        # than a short stage.
        if len(sys.modules) > self.modules:
            gc.freeze()
            self.modules = len(sys.modules)


_collector = _Collector()
