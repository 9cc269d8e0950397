"""Loading a trainable by its import path, and calling it."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, get_type_hints

from trialtree.core.config import Config
from trialtree.errors import InputError
from trialtree.values.function import find

STEPS = "trialtree.steps.trainable:run"
"""The trainable of a sweep file that has `steps` or a `command`."""
STEPS_MODULE = STEPS.partition(":")[0]
STEPS_HANDLER = "trialtree.steps.handler"
"""The handler of a trial with steps, whose model is the folder of each step."""
_SIGNATURE_HINT = (
    "Define it as `def run(config: YourConfig, seed: int) -> dict[str, float]`, where YourConfig "
    "is a subclass of Config."
)


@dataclass(frozen=True)
class Trainable:
    """A user's trainable function, with the types of its config and inputs."""

    function: Callable[..., Any]
    config_type: type[Config]
    inputs_type: Any | None
    """The type of the function's third parameter, or None if it takes no inputs."""

    @classmethod
    def load(cls, path: str) -> "Trainable":
        """Import the trainable at `path`. Raise `InputError` if its signature is wrong."""
        function = find(path)
        if not inspect.isfunction(function):
            raise InputError(f"{path} is not a function. {_SIGNATURE_HINT}")
        names, hints = list(inspect.signature(function).parameters), get_type_hints(function)
        config_type = hints.get(names[0]) if len(names) in (2, 3) else None
        if not (isinstance(config_type, type) and issubclass(config_type, Config)):
            raise InputError(f"{path} has the wrong signature. {_SIGNATURE_HINT}")
        return cls(function, config_type, hints.get(names[2], Any) if len(names) == 3 else None)

    def __call__(self, config: Config, seed: int, inputs: Any) -> dict[str, float | None]:
        """Run the trainable and return its metrics, with None for each that is not finite.

        Raise `FloatingPointError` if that leaves no number at all.
        """
        extra = () if self.inputs_type is None else (inputs,)
        metrics = self.function(config, seed, *extra)
        if isinstance(metrics, Mapping):
            metrics = {name: _plain(value) for name, value in metrics.items()}
        if not isinstance(metrics, Mapping) or not all(
            isinstance(name, str) and (value is None or isinstance(value, Real))
            for name, value in metrics.items()
        ):
            raise TypeError(
                f"a trainable must return a dict of metric names to numbers, not {metrics!r:.200}"
            )
        numbers = {name: float(value) for name, value in metrics.items() if value is not None}
        finite = {name: value for name, value in numbers.items() if math.isfinite(value)}
        if numbers and not finite:
            name, value = next(iter(numbers.items()))
            raise FloatingPointError(f"the trial's metric {name} is {value}, not a finite number")
        return {name: finite.get(name) for name in metrics}


def _plain(value: Any) -> Any:
    """Return a NumPy scalar or a tensor without dimensions as a Python number."""
    return value.item() if hasattr(type(value), "ndim") and value.ndim == 0 else value
