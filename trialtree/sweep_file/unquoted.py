"""Unquoted values such as `1.10` or `no`, which are text for a setting that needs text."""

import math
import re
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from trialtree.core.trial import label
from trialtree.errors import InputError

Location = tuple[str | int, ...]
"""The keys and list indices that lead to a value."""

TAG = "tag:yaml.org,2002:"
_INTEGER = re.compile(r"[-+]?(\d[\d_]*|0x[\da-fA-F][\da-fA-F_]*|0o[0-7]+|0b[01][01_]*)", re.A)
_FLOAT = re.compile(r"[-+]?(\d[\d_]*(\.[\d_]*)?|\.\d[\d_]*)([eE][-+]?\d+)?", re.A)
_WORD = re.compile(r"(?i)~|null|true|false|yes|no|on|off|[-+]?\.(inf|nan)|")


@dataclass(frozen=True, eq=False, repr=False)
class Unquoted:
    """A number or boolean with the way in which it was typed, if Python spells it otherwise."""

    value: float
    text: str
    place: str
    """The file and line, or the option, in which it was typed."""

    def __repr__(self) -> str:
        return self.text

    @property
    def is_word(self) -> bool:
        """Whether it is as likely to be text as not, like `no`, `007` or the hash `123e45`."""
        return bool(re.fullmatch(r"[a-zA-Z]+|[-+]?0[\d_]+|\d{3,}e\d+", self.text))

    @property
    def may_be_name(self) -> bool:
        """Whether it is a word, or looks like a version that its value would change."""
        return self.is_word or bool(re.fullmatch(r"[1-9]\d*\.[1-9]\d*0", self.text))

    @property
    def may_be_octal(self) -> bool:
        """Whether it is another number in YAML 1.1, as `010` is."""
        return bool(re.fullmatch(r"[-+]?0[0-7_]+", self.text)) and abs(self.value) > 7

    @property
    def keeps_spelling(self) -> bool:
        """Whether tables and ids show it as it was typed, which they do for `1e-4`."""
        return _is_text_in_yaml_1_1(self.text)

    def refusal(self) -> InputError:
        """Return the error for a value whose meaning is in doubt."""
        return InputError(
            f"{self.place}: {self.text} could mean more than one thing here. Write "
            f"{label(self.value)}, or '{self.text}' in quotes for text."
        )


def value_of(text: str) -> Any:
    """Return an unquoted value as YAML 1.2 reads it, but with `yes` and `no` as booleans."""
    if _INTEGER.fullmatch(text) and len(text) <= 1000:
        return int(text.replace("_", ""), 0 if re.search("[box]", text) else 10)
    # A hash such as 12e4567 is too large for a float.
    if _FLOAT.fullmatch(text) and math.isfinite(number := float(text.replace("_", ""))):
        return number
    return yaml.safe_load(text) if _WORD.fullmatch(text) else text


def read(text: str, place: str) -> Any:
    """Return an unquoted value, as an `Unquoted` if its spelling could matter."""
    value = value_of(text)
    if not isinstance(value, int | float) or re.fullmatch(r"(?i)true|false|.*(inf|nan)", text):
        return value
    is_plain = str(value) == text or (isinstance(value, float) and "e" in text.lower())
    return value if is_plain and not _is_text_in_yaml_1_1(text) else Unquoted(value, text, place)


def _is_text_in_yaml_1_1(text: str) -> bool:
    tag = yaml.resolver.Resolver().resolve(yaml.ScalarNode, text, (True, False))
    return bool(tag == f"{TAG}str")


def find(data: Any, location: Location = ()) -> Iterator[tuple[Location, Unquoted]]:
    """Yield each `Unquoted` in `data`, with its location."""
    if isinstance(data, Unquoted):
        yield location, data
    elif isinstance(data, dict | list):
        for key, item in data.items() if isinstance(data, dict) else enumerate(data):
            yield from find(item, (*location, key))


def plain(data: Any, texts: Set[Unquoted] = frozenset()) -> Any:
    """Return a copy of `data` with the text of each of `texts`, and the value of the others."""
    if isinstance(data, dict):
        return {key: plain(item, texts) for key, item in data.items()}
    if isinstance(data, list):
        return [plain(item, texts) for item in data]
    if isinstance(data, Unquoted):
        return data.text if data in texts else data.value
    return data


def fit(model: type[BaseModel], data: Any, texts: Set[Unquoted] = frozenset()) -> Set[Unquoted]:
    """Return the values that `model` takes as text. Only its refusals change those in `texts`."""
    changed: set[Unquoted] = set()
    # Any other exception comes from a user's validator, and is raised again by the plan.
    with suppress(Exception):
        while True:
            try:
                model.model_validate(plain(data, texts ^ changed))
                break
            except ValidationError as error:
                refused = [at(data, problem["loc"]) for problem in error.errors()]
            if not (new := {value for value in refused if isinstance(value, Unquoted)} - changed):
                break
            changed |= new
    return texts ^ changed


def at(data: Any, location: Iterable[str | int]) -> Any:
    """Follow a location, skipping the parts that name a union's member rather than a key."""
    for part in location:
        if isinstance(data, dict):
            data = data.get(part, data)
        elif isinstance(data, list) and isinstance(part, int) and part < len(data):
            data = data[part]
    return data
