"""A trial, and how its axes are named and selected."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trialtree.core import codec, splits
from trialtree.core.errors import InputError, suggest


@dataclass(frozen=True)
class Trial:
    id: str
    """Fixed by the sweep and the axes."""
    version: str
    """Changes with anything that could change the result: config, inputs, code, hardware."""
    axes: dict[str, Any]
    config: dict[str, Any]
    inputs: Any
    provenance: dict[str, str]
    setting: str = ""
    """The sweep's id. Timings of stages without a sketch compare only within it."""
    validation_only: bool = False
    """In a search, where any test metric that the trainable computes is dropped."""

    @property
    def name(self) -> str:
        return " ".join(labelled(axis, value) for axis, value in self.axes.items())

    def shows(self, metric: str) -> bool:
        return not (self.validation_only and splits.is_test(metric))


def trial_id(sweep_id: str, axes: Mapping[str, Any]) -> str:
    return codec.digest([sweep_id, sorted(axes.items())])[:16]


def label(value: Any) -> str:
    """An axis's value as tables and `--only` spell it."""
    if isinstance(value, list):
        return "+".join(map(label, value))
    return value if isinstance(value, str) else json.dumps(value)


def labelled(axis: str, value: Any) -> str:
    """A value that can stand without its axis's heading: `similar-1`, but `seed=1`."""
    return label(value) if isinstance(value, str | list) else f"{axis}={label(value)}"


def restrict(
    trials: list[dict[str, Any]], only: Sequence[str], searched: Iterable[str] = ()
) -> list[dict[str, Any]]:
    """The axes that each `AXIS=A,B` of `only` allows."""
    wanted: dict[str, set[str]] = {}
    for option in only:
        axis, equals, text = (part.strip() for part in option.partition("="))
        if not equals:
            raise InputError(f"--only {option}: expected AXIS=A,B, as in --only seed=1,2.")
        if axis in searched:
            raise InputError(
                f"--only {option}: {axis} is searched. Use --set 'search.space.{axis}=[{text}]'."
            )
        if axis not in trials[0]:
            raise InputError(f"--only {option}: no axis '{axis}'. {suggest(axis, trials[0])}")
        known = list(dict.fromkeys(label(axes[axis]) for axes in trials))
        for value in (part.strip() for part in text.split(",")):
            if value not in known:
                raise InputError(f"--only {option}: no {axis} '{value}'. {suggest(value, known)}")
            wanted.setdefault(axis, set()).add(value)
    return [t for t in trials if all(label(t[axis]) in wanted[axis] for axis in wanted)]
