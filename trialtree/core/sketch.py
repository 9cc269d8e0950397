"""Sketches of stage results, which let a plan count the work after stages that have not run."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import BoundArguments, signature
from typing import Any, TypeVar

from trialtree.core.stage import Stage

F = TypeVar("F", bound=Callable[..., "Sketch"])


@dataclass(frozen=True)
class Sketch:
    """A placeholder for a stage's result, with an estimate of the stage's work.

    `trialtree plan` passes the placeholder to the trainable instead of running the stage. It is
    never stored and never affects a metric. See `sketch` for an example.
    """

    result: Any
    """The placeholder, of the stage's return type.

    If the result decides which stages follow, give the one that leads to the least work.
    """
    costliest: Any = None
    """The result that leads to the most work. Give it only if the result is such a decision."""
    work: float = 1.0
    """A number that the stage's running time is proportional to, such as words times epochs."""
    speed: Any = None
    """Whatever else determines the running time, such as the model's name.

    Only earlier calls with the same `speed` are used to estimate this call's time.
    """
    passes: int | None = None
    """The number of examples that the stage trains on, each as often as it is seen."""


def sketch(stage: Stage[..., Any]) -> Callable[[F], F]:
    """Return a decorator that registers a function as the sketch of `stage`.

    The function takes any of the stage's parameters, by name, and returns a `Sketch`. A parameter
    that the stage lacks raises `TypeError`. Sketches are optional, and only improve the estimates
    of `trialtree plan`.

    >>> from trialtree import stage
    >>> @stage
    ... def train(rows: int, epochs: int, lr: float) -> float: ...
    >>> @sketch(train)
    ... def sketch_train(rows: int, epochs: int) -> Sketch:
    ...     return Sketch(result=0.0, work=rows * epochs)
    """

    def register(function: F) -> F:
        names = list(signature(function).parameters)
        if unknown := set(names) - set(stage.signature.parameters):
            raise TypeError(f"stage {stage.name} has no parameter {', '.join(sorted(unknown))}")
        stage.sketcher = lambda values: function(**{name: values[name] for name in names})
        return function

    return register


def sketch_of(stage: Stage[..., Any], arguments: BoundArguments) -> Sketch | None:
    """Return the sketch of a call of `stage`, or None if the stage has no sketch."""
    return stage.sketcher(arguments.arguments) if stage.sketcher else None
