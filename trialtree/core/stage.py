"""The `stage` decorator, and the context that decides what calling a stage does.

Outside a sweep, a stage behaves as the plain function.
"""

import copy
import functools
import inspect
import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any, Generic, Literal, NamedTuple, ParamSpec, TypeVar, get_type_hints, overload

from trialtree.core import labels
from trialtree.core.needs import Needs
from trialtree.values import scratch
from trialtree.values.blob import Blob

P = ParamSpec("P")
R = TypeVar("R")

Placement = Literal["cpu", "device", "group"]
"""Where a stage runs. See `stage` for the meaning of each value."""


class Checkpoint:
    """Saved progress from which an interrupted stage can resume. Get one from `checkpoint`.

    In a `group` stage, every rank must make the same calls, and each saves and loads its own
    state. Outside a sweep, nothing is saved.
    """

    def load(self) -> Any:
        """Return the last state that an earlier attempt saved, or None. Call it before `save`."""
        return None

    def due(self) -> bool:
        """Return whether `--checkpoint-every` has elapsed since the start or the last save."""
        return False

    def save(self, state: Any) -> None:
        """Save `state` in place of the previous one. It may be any value that a stage accepts."""


class Context:
    """The implementation behind a stage call and the functions of `stage_calls`.

    This base class is used outside a sweep. Trials and running stages each install a subclass.
    """

    device = "cpu"

    def call(self, stage: "Stage[..., Any]", arguments: inspect.BoundArguments) -> Any:
        """Return the result of a stage call. By default, run the plain function."""
        return stage.function(*arguments.args, **arguments.kwargs)

    def log_metrics(self, metrics: dict[str, float], step: int) -> None:
        """Record one step of each metric. By default, do nothing."""

    def log_points(self, points: Iterable[tuple[str, int, float]]) -> None:
        """Record many points at once, each as a name, a step and a value."""
        for name, step, value in points:
            self.log_metrics({name: value}, step)

    def log_artifact(self, name: str, blob: Blob[Any]) -> None:
        """Record a file of the trial. By default, do nothing."""

    def log_progress(self, fraction: float) -> None:
        """Record the fraction of the work that is done. By default, do nothing."""

    def checkpoint(self) -> Checkpoint:
        """Return a new checkpoint. By default, it saves nothing."""
        return Checkpoint()

    def keep_model(self, handler: str, model: Any) -> None:
        """Record the trial's final model. By default, do nothing."""

    def load(self, function: Callable[[], Any], slot: dict[str, Any]) -> Any:
        """Return the result of a `keep_loaded` function, using `slot` to remember it."""
        if "value" not in slot:
            slot["value"] = function()
        return slot["value"]

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Make this the context of the block and of its threads, with no scope."""
        token = _context.set(self)
        _installed.append(self)
        try:
            with scratch.lifetime(), labels.unscoped():
                yield
        finally:
            _installed.pop()
            _context.reset(token)


_OUTSIDE = Context()
_installed = [_OUTSIDE]
"""The contexts of this process. A new thread inherits no `ContextVar`, so it uses the last."""
_context: ContextVar[Context] = ContextVar("context")
_timeout: ContextVar[float | None] = ContextVar("timeout", default=None)
STAGES = "__trialtree_stages__"
"""The name of the global in which a module lists the stages that its import has created."""


def current_context() -> Context:
    """Return the context of the running trial or stage."""
    return _context.get(_installed[-1])


def _leave_context() -> None:
    """Make a forked process, which can't use its parent's connections, run plain functions."""
    _installed[:] = [_OUTSIDE] * len(_installed)
    _context.set(_OUTSIDE)


os.register_at_fork(after_in_child=_leave_context)


class Place(NamedTuple):
    """Where a stage is created when its module is imported."""

    module: str
    line: int
    path: str
    """The import path of its function."""
    twin: int
    """The number of earlier stages of the module that have the same path."""

    def find(self) -> "Stage[..., Any]":
        """Import the module, and return the stage."""
        __import__(self.module)
        stages: list[Stage[..., Any]] = vars(sys.modules[self.module]).get(STAGES, [])
        return [stage for stage in stages if stage.path == self.path][self.twin]


class Stage(Generic[P, R]):
    """A function whose results are stored by the contents of its arguments. See `stage`."""

    def __init__(
        self,
        function: Callable[P, R],
        on: Placement,
        timeout: float | None = None,
        needs: Needs | None = None,
    ) -> None:
        self.function, self.on, self._timeout = function, on, timeout
        self.needs = needs or Needs()
        self.module, self.name = function.__module__, function.__qualname__
        self.path = f"{self.module}:{self.name}"
        self.signature = inspect.signature(function)
        if not self.name.isidentifier():
            raise TypeError(f"stage {self.name} must be defined at the top level of a module")
        if any(
            p.kind not in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
            for p in self.signature.parameters.values()
        ):
            raise TypeError(
                f"stage {self.name} must take named parameters only. Remove any *args, **kwargs "
                "and positional-only parameters."
            )
        functools.update_wrapper(self, function)
        self.sketcher: Callable[[dict[str, Any]], Any] | None = None
        """Returns the `Sketch` of a call with these arguments."""
        self.original = self
        self.options: dict[str, Any] = {}
        # A worker finds the stage by its place, because its name may lead to a wrapper or a twin.
        frame: FrameType = sys._getframe()
        while frame.f_back and frame.f_code.co_name != "<module>":
            frame = frame.f_back
        importing = getattr(frame.f_globals.get("__spec__"), "_initializing", False)
        siblings = frame.f_globals.setdefault(STAGES, []) if importing else []
        self.place = Place(
            str(frame.f_globals.get("__name__")),
            frame.f_lineno,
            self.path,
            sum(other.path == self.path for other in siblings),
        )
        siblings.append(self)

    def named(self, name: str, on: Placement, **options: Any) -> "Stage[P, R]":
        """Return this stage under another name, by which plans, logs and curves know it.

        Its context gets the `options`. Neither they nor the name enter the stage key.
        """
        twin = copy.copy(self)
        twin.hints = self.hints
        twin.name, twin.path, twin.on, twin.options = name, f"{self.module}:{name}", on, options
        return twin

    @property
    def timeout(self) -> float | None:
        """The seconds that a call made now may take, or None if the sweep decides."""
        return _timeout.get() or self._timeout

    @functools.cached_property
    def hints(self) -> dict[str, Any]:
        """The function's resolved type annotations, by parameter name."""
        return get_type_hints(self.function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Return the stage's result, which the current context computes or finds in the store."""
        arguments = self.signature.bind(*args, **kwargs)
        arguments.apply_defaults()
        # Where a trial and its stage share a process, a thread that calls a stage is the trial's.
        result: R = _context.get(_installed[:2][-1]).call(self, arguments)
        return result


@overload
def stage(function: Callable[P, R], /) -> Stage[P, R]: ...
@overload
def stage(
    *,
    on: Placement = "cpu",
    timeout: float | None = None,
    workers: int | None = None,
    cpus: int | None = None,
    gpus: float | None = None,
    memory: str | None = None,
) -> Callable[[Callable[P, R]], Stage[P, R]]: ...
def stage(
    function: Callable[..., Any] | None = None,
    /,
    *,
    on: Placement = "cpu",
    timeout: float | None = None,
    workers: int | None = None,
    cpus: int | None = None,
    gpus: float | None = None,
    memory: str | None = None,
) -> Any:
    """Turn a function into a stage, which is computed once for all trials that make the same call.

    In a sweep, a stage runs on a worker. Its result is stored, and is used again for as long as
    its arguments, code, libraries and hardware are the same, and so are the files and environment
    variables that it read. Outside a sweep, the stage is the plain function.

    Arguments and results are plain values, dataclasses, configs, `Blob`s and `Function`s, and they
    arrive as they were sent. A stage must be defined at the top level of a module, take only named
    parameters, and call no other stage.

    `on` says where the stage runs:

    - `"cpu"`: in one process, without an accelerator.
    - `"device"`: in one process, on the torch device that `device()` returns.
    - `"group"`: on all the trial's workers, in a torch process group. Rank 0's result is stored.

    `workers`, `cpus`, `gpus` and `memory` replace those of the sweep's `resources` for this stage.
    Only a `"group"` stage can have several workers, and a `"cpu"` stage holds no GPU.

    `timeout` is the number of seconds after which a sweep ends the stage and fails its trials.
    Changing it or `memory` keeps the stored results.

    >>> @stage
    ... def count_words(text: str) -> int:
    ...     return len(text.split())
    >>> count_words("to be or not")
    4
    >>> @stage(on="device")
    ... def predict(weights: Blob, inputs: Blob) -> Blob: ...
    """
    if on not in ("cpu", "device", "group"):
        raise TypeError(f"on must be 'cpu', 'device' or 'group', not {on!r}")
    if timeout is not None and not (isinstance(timeout, int | float) and 0 < timeout < math.inf):
        raise TypeError(f"timeout must be a number of seconds above 0, not {timeout!r}")
    try:
        needs = Needs(workers, cpus, gpus, memory)
    except ValueError as error:
        raise TypeError(str(error)) from None
    if (workers or 1) > 1 and on != "group":
        raise TypeError(f"a stage with {workers} workers needs on='group'")
    if gpus and on == "cpu":
        raise TypeError("a stage with a GPU needs on='device' or on='group'")
    make = functools.partial(Stage, on=on, timeout=timeout, needs=needs)
    return make if function is None else make(function)


@contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """Give each stage that the block calls this `timeout`. None leaves each with its own."""
    token = _timeout.set(seconds)
    try:
        yield
    finally:
        _timeout.reset(token)
