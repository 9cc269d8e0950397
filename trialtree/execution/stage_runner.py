"""Runs one stage and commits its result. The `ray` subpackage delivers the requests to workers."""

import ctypes
import gc
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import psutil

from trialtree.core import tracebacks
from trialtree.errors import INTERRUPTIONS, ProcessError, Signal
from trialtree.execution import (
    debugger,
    devices,
    events,
    late_torch,
    mlflow_capture,
    output,
    peers,
    ranks,
    time_limits,
)
from trialtree.execution.batches import Batches
from trialtree.execution.context import SweepContext
from trialtree.execution.request import Request
from trialtree.execution.stage_context import StageContext
from trialtree.execution.stage_state import Arguments, StageState
from trialtree.execution.time_limits import GiveUp
from trialtree.processes import generators, own_process
from trialtree.processes.observed import observed
from trialtree.processes.workspace import CannotReset
from trialtree.reuse import supervision
from trialtree.reuse.coarse import named_by
from trialtree.reuse.inputs import merge
from trialtree.reuse.reach import Reach
from trialtree.reuse.used import refusal
from trialtree.store import checkpoints, logs
from trialtree.store.backends.s3 import Bucket, Keys
from trialtree.store.records import StageRecord
from trialtree.values import codec
from trialtree.values.blob import Blob

_LIBC = ctypes.CDLL(None)
_UNTRIMMED_BYTES = 100_000_000
_GENERATORS = {"default_rng", "Random", "RandomState", "SystemRandom"}
_NEEDS_MAIN_THREAD = {"signal", "alarm", "setitimer"}


def run_stage(
    sweep_context: SweepContext,
    request: Request,
    emit: events.Emit,
    *,
    device: str,
    rank: int = 0,
    wanted: Callable[[], bool] = lambda: True,
    give_up: GiveUp | None = None,
) -> float:
    """Compute a stage, commit it if this is rank 0, and return the seconds that this attempt took.

    The stage runs in this process, unless it would change the process for good or needs its main
    thread. Raise `Pruned` if the stage logs metrics or progress and `wanted` returns False.
    If the stage times out, `give_up` must end this process. Without it, a stage that has a
    time-out gets a process of its own.

    `sweep_context.group_spec` describes this process's group, which may exceed the stage's needs.
    """
    host, own = sweep_context.group_spec, request.group_spec
    # Libraries read their number of threads only once, and a process has one process group.
    variables = own.variables() if host.cpus != own.cpus else {}
    if variables or (request.on == "group" and host.workers != own.workers):
        request = replace(request, fresh=True)
    sweep_context, device = replace(sweep_context, group_spec=own), device if own.gpus else "cpu"
    store, terminal = sweep_context.store, sweep_context.options.terminal
    with output.captured(store, logs.of_stage(request.key), rank, terminal) as log:

        def log_and_give_up(error: str) -> None:
            assert give_up
            log.append(error)
            log.close()
            give_up(error)

        try:
            ends = give_up and log_and_give_up
            return _place(sweep_context, request, device, rank, emit, wanted, ends, variables)
        except INTERRUPTIONS:
            raise
        except BaseException as error:
            output.catch_up()
            text = tracebacks.explained(tracebacks.describe(error), log.tail())
            log.append(text)
            if isinstance(error, ProcessError) or not isinstance(error, Exception):
                raise ProcessError(text) from None
            raise


class _TimedOut(Signal):
    """Ends the wait for a stage's own process, and so that process."""


def _place(
    sweep_context: SweepContext,
    request: Request,
    device: str,
    rank: int,
    emit: events.Emit,
    wanted: Callable[[], bool],
    give_up: GiveUp | None,
    variables: dict[str, str],
) -> float:
    """Run the stage in this process if it can, and otherwise in a new one with `variables`."""
    workspace, size = sweep_context.project.stages, request.group_spec.workers
    workspace.adopt(request.texts)
    reach, imported = workspace.snapshot.reach(request.references), workspace.snapshot.reach(())
    uses_signals = "signal" in reach.libraries and bool(reach.words & _NEEDS_MAIN_THREAD)
    patches = reach.own_patches or reach.patches - imported.patches
    cannot_end = (request.timeout or sweep_context.options.stage_timeout) and not give_up
    locks_gpu = (
        give_up and not sweep_context.project.runs_steps and devices.admits_one_process(device)
    )
    is_fresh = any(peers.gathered(request.fresh or bool(locks_gpu), size))
    if not (is_fresh or uses_signals or patches or cannot_end):
        if not sweep_context.project.runs_steps:
            devices.select(device)
        with _entered(sweep_context):
            is_reset = False
            with suppress(CannotReset):
                workspace.reset()
                is_reset = True
            if all(peers.gathered(is_reset, size)):
                return _run_here(sweep_context, request, device, rank, emit, wanted, give_up)
    if device != "cpu" and (torch := sys.modules.get("torch")):
        torch.cuda.empty_cache()
    one_machine = sweep_context.scale == "machine"
    rendezvous = ranks.new_rendezvous(size, one_machine or size == 1)

    def end_child(error: str) -> None:
        raise _TimedOut(error)

    callbacks: dict[str, Callable[..., Any]] = {"emit": emit, "wanted": wanted}
    callbacks |= {"keys": lambda: lent_keys(sweep_context), "give_up": end_child}
    callbacks["gather"] = lambda value: peers.gathered(value, size)
    try:
        arguments = (sweep_context, request, device, rank, rendezvous)
        return float(own_process.call(_run_alone, arguments, callbacks, variables))
    except _TimedOut as timed_out:
        raise ProcessError(*timed_out.args) from None


def warm_up(sweep_context: SweepContext) -> None:
    """Import the project and its libraries before the first stage arrives."""
    workspace = sweep_context.project.stages
    # The first stage reports a failing import.
    with output.no_prompts(), _entered(sweep_context), suppress(Exception, SystemExit):
        workspace.reset()
        workspace.preload(workspace.snapshot.reach([sweep_context.trainable]).libraries)


@contextmanager
def _entered(sweep_context: SweepContext) -> Iterator[None]:
    """Enter the workspace of the stages, with the threads that the sweep gives a worker."""
    sweep_context.supervise()
    with (
        late_torch.prepared(sweep_context.group_spec.cpus),
        sweep_context.project.stages.entered(),
    ):
        yield


def lent_keys(sweep_context: SweepContext) -> Keys:
    """Return the credentials that a child process needs for the store."""
    files = sweep_context.store.files
    return files.keys() if isinstance(files, Bucket) else {}


def borrow_keys(sweep_context: SweepContext, keys: Callable[[], Keys]) -> None:
    """Make this process get the store's credentials by calling `keys`."""
    if isinstance(sweep_context.store.files, Bucket):
        sweep_context.store.files.borrow(keys)


def _run_alone(
    sweep_context: SweepContext,
    request: Request,
    device: str,
    rank: int,
    rendezvous: str,
    *,
    emit: events.Emit,
    wanted: Callable[[], bool],
    keys: Callable[[], Keys],
    give_up: GiveUp,
    gather: Callable[[Any], list[Any]],
) -> float:
    """Run a stage in a process that was started for it."""
    borrow_keys(sweep_context, keys)
    peers.use(gather)
    if not sweep_context.project.runs_steps:
        devices.select(device)
    if _needs_process_group(sweep_context, request):
        ranks.join_group(rendezvous, device, rank, request.group_spec.workers)
    with (
        output.plain_process(sweep_context.options.terminal is not None),
        Batches(emit) as batched,
        _entered(sweep_context),
    ):
        sweep_context.project.stages.reset()
        return _run_here(sweep_context, request, device, rank, batched, wanted, give_up)


def _needs_process_group(sweep_context: SweepContext, request: Request) -> bool:
    """Return whether the stage runs in a process group. A step's program forms its own."""
    return request.on == "group" and not sweep_context.project.runs_steps


def _run_here(
    sweep_context: SweepContext,
    request: Request,
    device: str,
    rank: int,
    emit: events.Emit,
    wanted: Callable[[], bool],
    give_up: GiveUp | None,
) -> float:
    if _needs_process_group(sweep_context, request):
        ranks.ensure_group(device)
    workspace, store = sweep_context.project.stages, sweep_context.store
    reach, checker = workspace.snapshot.reach(request.references), workspace.checker()
    workspace.preload(reach.libraries)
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
        if trim and size > self.size + _UNTRIMMED_BYTES:
            trim(0)
            self.size = psutil.Process().memory_info().rss
        # Freeze after new imports, because scanning all the libraries' objects would take longer
        # than a short stage.
        if len(sys.modules) > self.modules:
            gc.freeze()
            self.modules = len(sys.modules)


_collector = _Collector()


def ran_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` is an out-of-memory error.

    Such a stage is worth retrying, because another process on the GPU or machine may have used the
    memory.
    """
    phrases = ("out of memory", "can't allocate memory", "memoryerror")
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError | ProcessError)
        and any(phrase in str(error).lower() for phrase in phrases)
    )
