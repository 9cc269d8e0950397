"""Turning one parameter of a W&B sweep into a list of values or a range."""

import math
from dataclasses import dataclass
from typing import Any

from trialtree.errors import InputError, suggest

LOG_STEPS = 15
"""The most values in the list that stands in for a log range with a step."""
MAX_LISTED = 1000
"""The most values of a range that a grid may have."""

_RANGES = ("uniform", "log_uniform", "log_uniform_values")
_SHAPED = ("normal", "log_normal", "beta")
_LISTED = ("constant", "categorical", "categorical_w_probabilities")
NAMES = (
    *_LISTED,
    "int_uniform",
    "inv_log_uniform",
    "inv_log_uniform_values",
    *(f"{prefix}{name}" for name in _RANGES + _SHAPED for prefix in ("", "q_")),
)
_KEYS = {"distribution", "value", "values", "probabilities", "min", "max", "q", "mu", "sigma"}


@dataclass(frozen=True)
class Converted:
    """A parameter as a search's space has it."""

    values: list[Any] | dict[str, Any]
    """The choices, or the keys of a range."""
    typical: Any
    """The first choice, or a value in the middle."""
    note: str = ""
    """How this differs from what W&B would sample."""

    def listed(self) -> list[Any] | None:
        """Return all the values, or None if there are too many for a grid."""
        if isinstance(self.values, list):
            return self.values
        low, high = self.values["low"], self.values["high"]
        step = self.values.get("step", 1 if isinstance(low, int) else 0)
        if not step or (high - low) / step >= MAX_LISTED:
            return None
        return [_tidy(low + i * step) for i in range(round((high - low) / step) + 1)]


def convert(spec: dict[str, Any]) -> Converted:
    """Convert a parameter. An `InputError` says what is wrong with it, without naming it."""
    if unknown := sorted(spec.keys() - _KEYS - {"a", "b"}):
        raise InputError(f"unknown key '{unknown[0]}'. {suggest(unknown[0], sorted(_KEYS))}")
    name = spec.get("distribution") or _implied(spec)
    if name not in NAMES:
        raise InputError(f"unknown distribution '{name}'. {suggest(name, NAMES)}")
    try:
        if name in _LISTED or "value" in spec or "values" in spec:
            return _choices(spec)
        quantised = name.startswith("q_") or name == "int_uniform"
        step = _number(spec, "q", 1, positive=True) if quantised else None
        shape = name.removeprefix("q_")
        return _range(*_bounds(shape, spec), "log" in shape, step)
    except OverflowError as error:
        raise InputError(
            f"its values are too large. Without _values, the numbers of {name} are logarithms."
        ) from error


def _implied(spec: dict[str, Any]) -> str:
    if "value" in spec or "values" in spec:
        return "categorical"
    if "min" not in spec or "max" not in spec:
        raise InputError("expected value, values, parameters, a distribution, or min and max.")
    return "int_uniform" if type(spec["min"]) is type(spec["max"]) is int else "uniform"


def _choices(spec: dict[str, Any]) -> Converted:
    given = [spec["value"]] if "value" in spec else spec.get("values")
    if not isinstance(given, list) or not given:
        raise InputError("expected a value, or a list of values.")
    values = list({repr(value): value for value in given}.values())
    is_weighted = "probabilities" in spec or values != given
    note = "its values are equally likely here, whatever their probabilities in W&B."
    return Converted(values, values[0], note if is_weighted else "")


def _bounds(shape: str, spec: dict[str, Any]) -> tuple[float, float, str]:
    """Return the least and the greatest value, and a note if they are not those in the file."""
    note = f"a search has no {shape} distribution, so it samples evenly from {{:g}} to {{:g}}."
    if shape == "beta":
        low, high = 0.0, 1.0
    elif shape in _SHAPED:
        mu, sigma = _number(spec, "mu", 0), _number(spec, "sigma", 1, positive=True)
        low, high = _tidy(mu - 2 * sigma), _tidy(mu + 2 * sigma)
    else:
        positive = shape.endswith("_values")
        low, high = (_number(spec, key, positive=positive) for key in ("min", "max"))
        if low > high:
            raise InputError("min is greater than max.")
        if positive or "log" not in shape:
            return low, high, ""
        note = (
            f"W&B reads the bounds of {shape} as natural logarithms, so the range is {{:g}} to "
            "{:g}. Change it if you meant the bounds themselves."
        )
    if "log" in shape:
        low, high = (-high, -low) if shape.startswith("inv") else (low, high)
        low, high = (_rounded(math.exp(bound), None) for bound in (low, high))
        if not low:
            raise OverflowError
    return low, high, note.format(low, high)


def _range(low: float, high: float, note: str, log: bool, step: float | None) -> Converted:
    if log and step and not (step == 1 and low > 0.5):
        ratios = ((high / low) ** (i / (LOG_STEPS - 1)) for i in range(LOG_STEPS))
        values = sorted({_rounded(low * ratio, step) for ratio in ratios})
        note += " A log range can't have a step, so it became a list, spaced by ratio."
        return Converted(values, values[len(values) // 2], note.strip())
    middle = math.sqrt(low * high) if log else (low + high) / 2
    low, high = (_rounded(bound, step) if step else float(bound) for bound in (low, high))
    if low == high:
        return Converted([low], low, note)
    keys = {"log": True} if log else {"step": step} if step and step != 1 else {}
    if step == 1:
        low, high, step = int(low), int(high), 1
    typical = min(max(_rounded(middle, step), low), high)
    return Converted({"low": low, "high": high} | keys, typical, note)


def _number(
    spec: dict[str, Any], key: str, default: float | None = None, *, positive: bool = False
) -> Any:
    value: Any = spec.get(key, default)
    if type(value) not in (int, float) or not math.isfinite(value) or (positive and value <= 0):
        expected = "a number above 0" if positive else "a number"
        raise InputError(f"{key} must be {expected}, but is {value!r}.")
    return value


def _rounded(value: float, step: float | None) -> Any:
    """Round to a multiple of the step, as W&B does, or else to four significant digits."""
    return _tidy(round(value / step) * step) if step else float(f"{value:.4g}")


def _tidy(value: float) -> float:
    """Remove the noise of floating-point arithmetic, as in 0.30000000000000004."""
    return value if isinstance(value, int) else round(float(f"{value:.12g}"), 15)
