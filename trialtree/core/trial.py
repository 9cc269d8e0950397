"""The definition of a trial, and the functions that label and select trials by their axes."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from typing import Any

from trialtree.core import splits
from trialtree.core.labels import run_of
from trialtree.errors import InputError, suggest
from trialtree.values import codec


@dataclass(frozen=True)
class Trial:
    """One run of the trainable, for one variant, choice of axis values and seed."""

    id: str
    """The trial's identity, which depends only on the sweep's id and the axes."""
    version: str
    """A hash of all that could change the result: the config, inputs, code and hardware."""
    axes: dict[str, Any]
    """The value of each axis, including `variant` and `seed`."""
    config: dict[str, Any]
    """The complete config, as JSON data."""
    inputs: Any
    """The inputs from `Config.prepare`, as `codec.encode` returns them."""
    provenance: dict[str, str]
    """The commit, data hashes and library versions."""
    sweep_id: str = ""
    """The sweep's id. A stage without a sketch is timed only against calls in the same sweep."""
    validation_only: bool = False
    """Whether the trial belongs to a search, which drops any test metric that it computes."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The settings as the sweep file gives them, from which a driver builds the config."""
    shortened: bool = False
    """Whether the driver then shortens the config, for `--smoke`."""
    references: frozenset[str] = frozenset()
    """The trainable, and the classes and functions in its config and inputs."""
    first_version: str = ""
    """The version that the trial has as long as none of the inputs that it reads has changed."""
    changes: tuple[str, ...] = ()
    """Why an earlier result for the same config and code no longer holds."""
    last_step: str | None = None
    """The label of the stage whose curves keep their names, in a sweep with steps."""

    @property
    def name(self) -> str:
        """The trial's axes as a label, such as `dmea similar-1 seed=1`."""
        return trial_name(self.axes)

    def curve(self, label: str, metric: str) -> str:
        """Return this trial's name for a metric that the stage with this label logs."""
        return metric if label == self.last_step else f"{run_of(label)}/{metric}"

    def shows(self, metric: str) -> bool:
        """Return whether the trial may record `metric`. A search hides test metrics."""
        return not (self.validation_only and splits.is_test(metric))


def trial_name(axes: Mapping[str, Any]) -> str:
    """Return the name by which tables and messages refer to the trial with these axes."""
    return " ".join(labelled(axis, value) for axis, value in axes.items())


def trial_id(sweep_id: str, axes: Mapping[str, Any]) -> str:
    """Return the id of the trial with these axes. The order of the axes does not matter."""
    return codec.digest([sweep_id, sorted(axes.items())])[:16]


def label(value: Any) -> str:
    """Return an axis value as it is written in tables and in `--only`."""
    if isinstance(value, list):
        return "+".join(map(label, value))
    return value if isinstance(value, str) else json.dumps(value)


def labelled(axis: str, value: Any) -> str:
    """Return a label that makes sense without a column heading: `similar-1`, but `seed=1`."""
    return label(value) if isinstance(value, str | list) else f"{axis}={label(value)}"


def distinct(values: Iterable[Any]) -> list[Any]:
    """Return one value for each label, in order. Axis values need not be hashable."""
    return list({label(value): value for value in values}.values())


def restrict(
    trials: list[dict[str, Any]], only: Sequence[str], searched: Iterable[str] = ()
) -> list[dict[str, Any]]:
    """Filter `trials`, which are given by their axes, by each `AXIS=A,B` option in `only`.

    An unknown axis or value raises `InputError`, and so does an axis in `searched`.
    """
    wanted: dict[str, set[str]] = {}
    for option in only:
        axis, equals, text = (part.strip() for part in option.partition("="))
        if not equals:
            raise InputError(f"--only {option}: expected AXIS=A,B, as in --only seed=1,2.")
        if axis in searched:
            raise InputError(
                f"--only {option}: {axis} is part of the search space. Use "
                f"--set 'search.space.{axis}=[{text}]' instead."
            )
        # A search's trials lack the parameters whose conditions don't hold.
        if not (known := list(dict.fromkeys(label(t[axis]) for t in trials if axis in t))):
            raise InputError(f"--only {option}: no axis '{axis}'. {suggest(axis, trials[0])}")
        for value in (part.strip() for part in text.split(",")):
            matches = [value] if value in known else [k for k in known if _same_number(k, value)]
            if not matches:
                raise InputError(f"--only {option}: no {axis} '{value}'. {suggest(value, known)}")
            wanted.setdefault(axis, set()).update(matches)
    return [t for t in trials if all(a in t and label(t[a]) in wanted[a] for a in wanted)]


def _same_number(first: str, second: str) -> bool:
    """Return whether two labels spell one number, as `1e-4` and `0.0001` do."""
    try:
        return Decimal(first) == Decimal(second)
    except InvalidOperation:
        return False
