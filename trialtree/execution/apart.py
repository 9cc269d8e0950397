"""Runs a trial or a stage in a new process, where the warm one can't serve."""

from collections.abc import Callable, Mapping
from typing import Any

from trialtree.execution import output
from trialtree.execution.context import SweepContext
from trialtree.processes import own_process
from trialtree.store.backends.s3 import Bucket, Keys


def call(
    function: Callable[..., Any],
    sweep_context: SweepContext,
    *arguments: Any,
    variables: Mapping[str, str] | None = None,
    **callbacks: Callable[..., Any],
) -> Any:
    """Return `function(sweep_context, *arguments, **callbacks)`, as `own_process.call` does."""
    files = sweep_context.store.files
    callbacks["keys"] = lambda: files.keys() if isinstance(files, Bucket) else {}
    return own_process.call(_serve, (function, sweep_context, arguments), callbacks, variables)


def _serve(
    function: Callable[..., Any],
    sweep_context: SweepContext,
    arguments: tuple[Any, ...],
    keys: Callable[[], Keys],
    **callbacks: Callable[..., Any],
) -> Any:
    sweep_context.borrow_keys(keys)
    with output.plain_process(sweep_context.options.terminal is not None):
        return function(sweep_context, *arguments, **callbacks)
