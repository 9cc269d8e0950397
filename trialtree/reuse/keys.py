"""The hashes under which sweeps, trials and stages are stored.

Whatever changes one of these makes users compute again, so it belongs in the changelog. A trial's
id is in `core.trial`, because the store needs it too.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from trialtree.core.stage import Place
from trialtree.reuse import variables
from trialtree.reuse.locations import Locations
from trialtree.reuse.snapshot import CodeSnapshot
from trialtree.values import codec

MAX_VALUE_LENGTH = 40
"""The longest value that a recipe holds as text. Longer values are hashed."""
MAX_DEPTH = 3
"""The number of levels of a nested argument that a recipe lists key by key."""
MAX_KEYS = 16
"""The size of the largest dict that a recipe lists key by key."""


def sweep_id(
    name: str,
    profile: str | None,
    trainable: str,
    config: Any,
    *,
    share: bool,
    is_search: bool,
    user: str,
) -> str:
    """Return a sweep's id. It depends on the base config, but not on the axes."""
    base = json.dumps(config, sort_keys=True, default=str)
    marks = ["search"] * is_search + [user] * bool(user)
    return codec.digest([name, profile, trainable, base, share, *marks])[:16]


def trial_version(config: Any, inputs: Any, code: str, hardware: Any, locations: Locations) -> str:
    """Return the first version of a trial, from its encoded config and inputs."""
    return locations.digest([config, inputs, code, hardware])[:16]


def following(key: str, changed: Mapping[str, str]) -> str:
    """Return the stage key or trial version that is next after one whose inputs have changed."""
    return codec.digest([key, changed])[: len(key)]


@dataclass(frozen=True)
class StageParts:
    """All that is known about a stage call before it runs. Values are encoded."""

    place: Place
    snapshot: CodeSnapshot
    references: frozenset[str]
    hardware: Mapping[str, Any]
    arguments: Mapping[str, Any]
    changes: Mapping[str, Any]
    """The globals and the attributes of libraries that the trial has changed."""
    settings: Mapping[str, Any]
    """The same for the settings of its process."""
    owner: str | None
    """With `--no-share`, the trial's id."""

    def key(self, locations: Locations) -> str:
        """Return the first key of the call."""
        code = [self.place.path, self.place.twin, self.snapshot.fingerprint(self.references)]
        values = [self.arguments, sorted(self.changes.items()), sorted(self._settings().items())]
        return locations.digest([code, self.hardware, values, self.owner])

    def recipe(self) -> dict[str, str]:
        """Return the parts by name, so that a plan can explain why two keys differ."""
        reach = self.snapshot.reach(self.references)
        parts = {f"hardware {name}": str(value) for name, value in self.hardware.items()}
        parts |= {f"code {name}": digest[:8] for name, digest in reach.code.items()}
        parts |= {f"library {n}": v for n, v in self.snapshot.libraries(reach.libraries).items()}
        for name, value in self.arguments.items():
            parts |= dict(_leaves(f"argument {name}", value, MAX_DEPTH))
        for name, value in {**self._settings(), **self.changes}.items():
            parts[f"argument {name}"] = f"#{codec.digest(value)[:8]}"
        return parts | {"option --no-share": "on" if self.owner else "off"}

    def _settings(self) -> dict[str, Any]:
        return {
            k: v for k, v in self.settings.items() if k[0] != "$" or variables.is_input(k[1:], v)
        }


def _leaves(name: str, value: Any, depth: int) -> Iterator[tuple[str, str]]:
    """Flatten an encoded argument into (dotted name, short text) pairs."""
    is_small = isinstance(value, dict) and 0 < len(value) <= MAX_KEYS
    if depth and is_small and codec.BLOB not in value:
        for key, item in value.items():
            inner = name if key == codec.DATA else f"{name}.{key.removeprefix('$')}"
            yield from _leaves(inner, item, depth - (key != codec.DATA))
    else:
        text = json.dumps(value)
        yield name, text if len(text) <= MAX_VALUE_LENGTH else f"#{codec.digest(value)[:8]}"
