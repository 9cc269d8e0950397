"""The meaning of an unquoted value, including those on which YAML 1.1 and 1.2 disagree."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import yaml
from ruamel.yaml import YAML, ScalarNode

Location = tuple[str | int, ...]
"""The keys and list indices that lead to a value."""

TAG = "tag:yaml.org,2002:"
_YAML_1_2 = YAML(typ="safe", pure=True)
_YAML_1_1 = yaml.SafeLoader("")


@dataclass(eq=False, repr=False)
class Ambiguous:
    """An unquoted value, such as `no` or `1e-4`, whose meaning depends on its setting's type."""

    text: str
    place: str
    """The file and line, or the option, in which it was typed."""
    readings: tuple[Any, ...]
    """What it may mean, with the likeliest meaning first."""
    stored_as: str | None = None
    """The text that YAML 1.1 makes of it, if any. The ids of stored sweeps are hashes of this."""
    advice: str = ""
    """How to say what is meant. A value without advice is never noted as doubtful."""
    always_doubtful: bool = False
    """Whether any reading other than the text is doubtful, even for a numeric setting."""
    value: Any = field(init=False)
    """The current reading."""
    _untried: list[Any] = field(init=False)

    def __post_init__(self) -> None:
        self.start(self.stored_as)

    def __repr__(self) -> str:
        return self.text

    def start(self, first: str | None = None) -> None:
        """Try the readings again from the beginning, or from `first` if it is given."""
        self._untried = [reading for reading in self.readings if reading != first]
        self.value = self._untried.pop(0) if first is None else first

    def advance(self) -> bool:
        """Move to the next reading, and return whether there was one."""
        if not self._untried:
            return False
        self.value = self._untried.pop(0)
        return True


def read_unquoted(text: str, place: str) -> Any:
    """Return an unquoted value, or an `Ambiguous` if it has more than one meaning."""
    new, old = _in_yaml_1_2(text), _in_yaml_1_1(text)
    if isinstance(new, str):
        if isinstance(old, bool):
            advice = f"Write {str(old).lower()}, or '{text}' in quotes for text"
            return Ambiguous(text, place, (old, text), advice=advice)
        if isinstance(old, int | float):
            advice = f"Write {old} for that number in base 60, or '{text}' in quotes for text"
            return Ambiguous(text, place, (text, old), advice=advice, always_doubtful=True)
        return text if old == text else Ambiguous(text, place, (text,), stored_as=old)
    stored_as = old if isinstance(old, str) else None
    if re.fullmatch(r"[-+]?0[0-9_]+", text):
        octal = stored_as is None and old != new
        advice = f"Write {new}, {f'{old} if it is octal, ' * octal}or '{text}' in quotes for text"
        return Ambiguous(text, place, (new, text), stored_as, advice, always_doubtful=octal)
    if stored_as is None:
        # A number such as 1.10 may be a version, which its value would spell otherwise.
        is_respelt = type(new) in (int, float) and str(new) != text
        is_plain = not isinstance(new, float) or not re.search("[a-zA-Z]", text)
        return Ambiguous(text, place, (new, text)) if is_respelt and is_plain else new
    if math.isinf(new):  # A hash such as 12e4567 is too large for a float.
        return text
    like_a_hash = re.fullmatch(r"\d{3,}e\d+", text)
    advice = f"Write '{text}' in quotes for text" if like_a_hash else ""
    return Ambiguous(text, place, (new, text), stored_as, advice)


def _in_yaml_1_2(text: str) -> Any:
    """Return the value in YAML 1.2's core schema, which has no dates."""
    # The library's pattern for floats misses those such as .5e3, which lack a leading zero.
    padded = re.sub(r"^([-+]?)(?=\.\d)", r"\g<1>0", text)
    tag = str(_YAML_1_2.resolver.resolve(ScalarNode, padded, (True, False)))
    kind = tag.removeprefix(TAG)
    if kind not in ("null", "bool", "int", "float") or re.fullmatch(r"[-+]?(0[box]|\.)?_.*", text):
        return text
    return getattr(_YAML_1_2.constructor, f"construct_yaml_{kind}")(ScalarNode(tag, padded))


def _in_yaml_1_1(text: str) -> Any:
    """Return the value in YAML 1.1, with a date as the text that a sweep's id hashes."""
    tag = _YAML_1_1.resolve(yaml.ScalarNode, text, (True, False))
    kind = tag.removeprefix(TAG)
    if kind not in ("null", "bool", "int", "float", "timestamp") or text.count(":") > 9:
        return text
    try:
        value = getattr(_YAML_1_1, f"construct_yaml_{kind}")(yaml.ScalarNode(tag, text))
    except ValueError:
        return text
    return str(value) if kind == "timestamp" else value


def find(data: Any, location: Location = ()) -> Iterator[tuple[Location, Ambiguous]]:
    """Yield each ambiguous value in `data`, with its location."""
    if isinstance(data, Ambiguous):
        yield location, data
    elif isinstance(data, dict | list):
        for key, item in data.items() if isinstance(data, dict) else enumerate(data):
            yield from find(item, (*location, key))


def plain(data: Any) -> Any:
    """Return a copy of `data` in which each ambiguous value has its current reading."""
    if isinstance(data, dict):
        return {key: plain(item) for key, item in data.items()}
    if isinstance(data, list):
        return [plain(item) for item in data]
    return data.value if isinstance(data, Ambiguous) else data


def copied(data: Any) -> Any:
    """Return a copy of `data` that shares nothing with it, as each use of an alias needs."""
    if isinstance(data, dict):
        return {key: copied(item) for key, item in data.items()}
    if isinstance(data, list):
        return [copied(item) for item in data]
    return replace(data) if isinstance(data, Ambiguous) else data
