"""The calls that a trainable makes: declaring stages, labelling them, and logging.

Outside a sweep a stage is the plain function, and nothing is logged or stored.
"""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Generic, Literal, ParamSpec, TypeVar, get_type_hints, overload

from trialtree.core.blob import Blob

P = ParamSpec("P")
R = TypeVar("R")

Placement = Literal["cpu", "device", "group"]


class Checkpoint:
    """Lets a stage that was cut off go on where it was. Outside a sweep it keeps nothing.

    In a `group` stage every rank makes the same calls, and saves and loads a state of its own.
    """

    def load(self) -> Any:
        """The state that an earlier attempt saved last, or None. Call it before any `save`."""
        return None

    def due(self) -> bool:
        """Whether `--checkpoint-every` has passed since the start or the last save."""
        return False

    def save(self, state: Any) -> None:
        """Keep JSON-like values and `Blob`s, in place of what was saved before."""


class Context:
    """What the calls of this module do. Trials and running stages each install their own."""

    device = "cpu"

    def call(self, stage: "Stage[..., Any]", arguments: inspect.BoundArguments) -> Any:
        return stage.function(*arguments.args, **arguments.kwargs)

    def log_metrics(self, metrics: dict[str, float], step: int) -> None:
        pass

    def log_artifact(self, name: str, blob: Blob[Any]) -> None:
        pass

    def log_progress(self, fraction: float) -> None:
        pass

    def checkpoint(self) -> Checkpoint:
        return Checkpoint()

    def keep_model(self, handler: str, model: Any) -> None:
        pass

    @contextmanager
    def installed(self) -> Iterator[None]:
        context, label = _context.set(self), _scope.set("")
        try:
            yield
        finally:
            _context.reset(context)
            _scope.reset(label)


_OUTSIDE = Context()
_context: ContextVar[Context] = ContextVar("context", default=_OUTSIDE)
_scope: ContextVar[str] = ContextVar("scope", default="")


class Stage(Generic[P, R]):
    """A function whose results are stored by the contents of its arguments."""

    def __init__(self, function: Callable[P, R], on: Placement) -> None:
        self.function, self.on = function, on
        self.module, self.name = function.__module__, function.__qualname__
        self.path = f"{self.module}:{self.name}"
        self.signature = inspect.signature(function)
        if not self.name.isidentifier():
            raise TypeError(f"stage {self.name} must be defined at the top level of a module")
        if any(
            p.kind not in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
            for p in self.signature.parameters.values()
        ):
            raise TypeError(f"stage {self.name} must take named parameters only")
        functools.update_wrapper(self, function)

    @functools.cached_property
    def hints(self) -> dict[str, Any]:
        return get_type_hints(self.function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        arguments = self.signature.bind(*args, **kwargs)
        arguments.apply_defaults()
        result: R = _context.get().call(self, arguments)
        return result


@overload
def stage(function: Callable[P, R], /) -> Stage[P, R]: ...
@overload
def stage(*, on: Placement) -> Callable[[Callable[P, R]], Stage[P, R]]: ...
def stage(function: Callable[..., Any] | None = None, /, *, on: Placement = "cpu") -> Any:
    """Make a function a stage: computed once, on a worker, for all trials that call it alike.

    Arguments and results are JSON-like values, dataclasses, configs and `Blob`s. They travel as
    JSON and are rebuilt from the function's annotations.

    `on` is "cpu" (one process, no accelerator), "device" (one process, with `device()`), or
    "group" (every worker of the trial, in a torch process group; rank 0's result counts).
    """
    if on not in ("cpu", "device", "group"):
        raise TypeError(f"on must be 'cpu', 'device' or 'group', not {on!r}")
    return functools.partial(Stage, on=on) if function is None else Stage(function, on)


@contextmanager
def scope(name: str) -> Iterator[None]:
    """Label the stages called inside, in curves and progress: `name/stage/loss`."""
    token = _scope.set(scoped(name))
    try:
        yield
    finally:
        _scope.reset(token)


def scoped(name: str) -> str:
    """`name` behind the current scopes."""
    return f"{_scope.get()}/{name}".removeprefix("/")


def log_metrics(metrics: Mapping[str, float], step: int = 0) -> None:
    """Add points to curves. A stage's points show in every trial that uses the stage."""
    _context.get().log_metrics({name: float(value) for name, value in metrics.items()}, step)


def log_artifact(name: str, value: Any) -> None:
    """Keep a blob, text or JSON value with the trial, as the file `name`. Not for stages."""
    _context.get().log_artifact(name, value if isinstance(value, Blob) else Blob(value))


def log_progress(fraction: float) -> None:
    """Say how much of the trial or stage is done, from 0 to 1. Estimates of time use it.

    A stage's first call ends its set-up, which takes the same time however much work follows.
    """
    _context.get().log_progress(fraction)


def checkpoint() -> Checkpoint:
    """A place for a long stage's progress. Each call gives another, as for each of its loops."""
    return _context.get().checkpoint()


def keep_model(handler: str, model: Any) -> None:
    """Name the trial's final model, whose blobs `gc` then keeps. Not for stages.

    `model` is anything that a stage accepts. `handler` is the module that can run and export it.
    """
    _context.get().keep_model(handler, model)


def device() -> str:
    """The torch device that the running stage was given."""
    return _context.get().device
