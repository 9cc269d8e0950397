"""What a stage's result will be like, so that a plan can see beyond stages that haven't run."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import BoundArguments, signature
from typing import Any, TypeVar

from trialtree.core.stage import Stage

F = TypeVar("F", bound=Callable[..., "Sketch"])


@dataclass(frozen=True)
class Sketch:
    """A stand-in for a stage's result. It is never stored, and never reaches a metric."""

    result: Any
    """Of the stage's type. Of all possible results, the one that leads to the least work."""
    costliest: Any = None
    """Only for a result that is a decision: the one that leads to the most work."""
    work: float = 1.0
    """In any unit that the stage's time is proportional to, such as words times epochs."""
    speed: Any = None
    """What else decides the time, such as the model. Only timings with the same one compare."""


_sketchers: dict[Stage[..., Any], Callable[..., Sketch]] = {}


def sketch(stage: Stage[..., Any]) -> Callable[[F], F]:
    """Declare how to sketch `stage`. The function takes any of the stage's parameters, by name."""

    def register(function: F) -> F:
        if unknown := set(signature(function).parameters) - set(stage.signature.parameters):
            raise TypeError(f"stage {stage.name} has no parameter {', '.join(sorted(unknown))}")
        _sketchers[stage] = function
        return function

    return register


def sketch_of(stage: Stage[..., Any], arguments: BoundArguments) -> Sketch | None:
    if (function := _sketchers.get(stage)) is None:
        return None
    return function(**{name: arguments.arguments[name] for name in signature(function).parameters})
