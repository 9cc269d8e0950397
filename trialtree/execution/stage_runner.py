"""Gives a stage its log and a clean process. The `ray` subpackage delivers the requests."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from trialtree.core import tracebacks
from trialtree.errors import INTERRUPTIONS, ProcessError, Signal
from trialtree.execution import (
    apart,
    devices,
    events,
    late_torch,
    output,
    peers,
    ranks,
)
from trialtree.execution.batches import Batches
from trialtree.execution.computation import compute_stage, needs_process_group
from trialtree.execution.context import SweepContext
from trialtree.execution.request import Request
from trialtree.execution.time_limits import GiveUp
from trialtree.processes.workspace import CannotReset
from trialtree.store import logs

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

    The stage runs in this process, unless that can't be reset afterwards or the stage needs its
    main thread. Raise `Pruned` if the stage logs metrics or progress and `wanted` returns False.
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
            failure = tracebacks.explained(tracebacks.describe(error), log.tail())
            log.append(str(failure))
            if isinstance(error, ProcessError) or not isinstance(error, Exception):
                raise ProcessError(failure) from None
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
                return compute_stage(sweep_context, request, device, rank, emit, wanted, give_up)
    if device != "cpu" and (torch := sys.modules.get("torch")):
        torch.cuda.empty_cache()
    one_machine = sweep_context.scale == "machine"
    rendezvous = ranks.new_rendezvous(size, one_machine or size == 1)

    def end_child(error: str) -> None:
        raise _TimedOut(error)

    try:
        seconds = apart.call(
            _run_alone,
            *(sweep_context, request, device, rank, rendezvous),
            variables=variables,
            emit=emit,
            wanted=wanted,
            give_up=end_child,
            gather=lambda value: peers.gathered(value, size),
        )
        return float(seconds)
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


def _run_alone(
    sweep_context: SweepContext,
    request: Request,
    device: str,
    rank: int,
    rendezvous: str,
    *,
    emit: events.Emit,
    wanted: Callable[[], bool],
    give_up: GiveUp,
    gather: Callable[[Any], list[Any]],
) -> float:
    """Run a stage in a process that was started for it."""
    peers.use(gather)
    if not sweep_context.project.runs_steps:
        devices.select(device)
    if needs_process_group(sweep_context, request):
        ranks.join_group(rendezvous, device, rank, request.group_spec.workers)
    with Batches(emit) as batched, _entered(sweep_context):
        sweep_context.project.stages.reset()
        return compute_stage(sweep_context, request, device, rank, batched, wanted, give_up)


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
