"""The placeholders in a step's words, and how settings are written as a program's arguments."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from trialtree.core.trial import label

OUT, SEED, ARGS = "out", "seed", "args"
CONFIG = "config"
"""The style of `{config:FILE}`, which is `{args}` in another form."""
MISSING = "CHANGE_ME"
"""What `init` writes where the user must supply a value."""
OWN_CONFIG = "{config}"
"""The key under which a step's own `config` travels among its values. No setting can have it."""
_TOKEN = re.compile(
    r"\{\{|\}\}|\{config:(?!(?:flag|list)\})(?P<file>(?:[^{}]|\{[^{}]+\})+)\}"
    r"|\{(?P<name>[\w.+~@/-]+)\?(?P<words>[^{}:]*:[^{}:]*)\}"
    r"|\{(?P<key>[\w.+~@/-]+|[\w-]+/[^{}:]+)(?::(?P<style>\w+))?\}|[{}]"
)
_STYLES = {ARGS: ("hydra", "json"), OUT: (), SEED: ()}
_STYLES_OF_SETTINGS = ("flag", "list")
_PLAIN_FOR_HYDRA = re.compile(
    r"(?!(true|false|null|inf|nan)$)(?![-+]?[\d_.]+(e[-+]?\d+)?$)[\w./+@-]+", re.I | re.ASCII
)


class Placeholder(NamedTuple):
    """A `{name}`, `{name:style}`, `{name?IF_TRUE:IF_FALSE}` or `{config:FILE}`."""

    text: str
    """As it is written."""
    name: str
    style: str | None = None
    detail: str = ""
    """The file of `{config:FILE}`, or the two words of a switch, with a colon between them."""

    def __str__(self) -> str:
        return self.text

    @property
    def expands(self) -> bool:
        """Whether it may stand for several arguments, or for none."""
        return self.style not in ("json", CONFIG) and (self.name == ARGS or bool(self.style))

    @property
    def key(self) -> str:
        """The key under which `fill` finds its value."""
        return self.text if self.style == CONFIG else self.name


def placeholders(text: str) -> Iterator[Placeholder]:
    """Yield the placeholders in `text`, inner ones first. Raise `ValueError` at a bad one."""
    for token in _TOKEN.finditer(text):
        if len(token[0]) == 1:
            raise ValueError(
                f"{text!r} has a brace that is not part of a placeholder such as {{lr}}. Write "
                "{{ and }} for literal braces"
            )
        if token["file"]:
            yield from placeholders(token["file"])
        if found := _placeholder(token):
            yield found


def _placeholder(token: re.Match[str]) -> Placeholder | None:
    if token["file"]:
        return Placeholder(token[0], ARGS, CONFIG, token["file"])
    if not (name := token["name"] or token["key"]):
        return None
    style = "flag" if token["words"] else token["style"]
    if style and style not in (styles := _STYLES.get(name, _STYLES_OF_SETTINGS)):
        known = " or ".join([f"{{{name}}}", *(f"{{{name}:{other}}}" for other in styles)])
        raise ValueError(f"{token[0]} is unknown. Write {known}")
    return Placeholder(token[0], name, style, token["words"] or f"--{name}:" * (style == "flag"))


def fill(text: str, values: Mapping[str, Any]) -> str:
    """Return `text` with each placeholder replaced by its value."""

    def filled(token: re.Match[str]) -> str:
        found = _placeholder(token)
        return as_text(values[found.key]) if found else token[0][0]

    return _TOKEN.sub(filled, text)


def typed_fill(template: Any, values: Mapping[str, Any]) -> Any:
    """Fill each text in `template`. One that is only a placeholder gives the value itself."""
    if isinstance(template, list):
        return [typed_fill(item, values) for item in template]
    if isinstance(template, dict):
        return {key: typed_fill(item, values) for key, item in template.items()}
    if not isinstance(template, str):
        return template
    whole = next((found for found in placeholders(template) if found.text == template), None)
    return values[whole.key] if whole else fill(template, values)


def arguments(
    words: Iterable[str], values: Mapping[str, Any], unnamed: Mapping[str, Any]
) -> Iterator[str]:
    """Yield a command's arguments. `unnamed` holds the settings for `{args}`, by dotted key."""
    for word in words:
        found = next((found for found in placeholders(word) if found.expands), None)
        if found is None:
            yield fill(word, values)
        elif found.style == "flag":
            yield from filter(None, [found.detail.split(":")[not values[found.name]]])
        elif found.style == "list":
            yield from (fill(word, {**values, found.name: item}) for item in values[found.name])
        elif found.style == "hydra":
            yield from (f"{key}={_for_hydra(value)}" for key, value in unnamed.items())
        else:
            yield from (f"--{k}={as_text(v)}" for k, v in unnamed.items() if v is not None)


def as_text(value: Any) -> str:
    """Return a value as one argument: a list or mapping as JSON, and others as Python prints."""
    if isinstance(value, float) and str(value).startswith("-") and "e" in str(value):
        return format(Decimal(str(value)), "f")  # argparse would take -1e-05 for an option.
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value)


def flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted key and value of each setting, and of each that is nested in one."""
    for key, value in settings.items():
        if isinstance(value, dict) and value:
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Reverse `flattened`. A key stays dotted below a key that has a value of its own."""
    result: dict[str, Any] = {}
    for key, value in flat.items():
        parent, parts = result, key.split(".")
        depth = 0
        while depth < len(parts) - 1 and ".".join(parts[: depth + 1]) not in flat:
            parent = parent.setdefault(parts[depth], {})
            depth += 1
        parent[".".join(parts[depth:])] = value
    return result


def _for_hydra(value: Any) -> str:
    """Return a value in the grammar of Hydra's overrides, so that it keeps its type."""
    if isinstance(value, list):
        return f"[{','.join(map(_for_hydra, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_for_hydra(item)}" for key, item in value.items()) + "}"
    if not isinstance(value, str) or _PLAIN_FOR_HYDRA.fullmatch(value):
        return label(value)
    # Backslashes are special only before a quote, which includes the closing one.
    escaped = re.sub(r"(\\*)('|\Z)", lambda m: m[1] * 2 + (m[2] and "\\'"), value)
    return f"'{escaped}'"
