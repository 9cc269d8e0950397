"""Decides whether a value such as `1.10` or `no` reaches a script as it was typed."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

from trialtree.errors import InputError
from trialtree.planning.delivery import Delivery
from trialtree.planning.scripts.interface import TEXT_TYPES
from trialtree.sweep_file import templates
from trialtree.sweep_file.scalars import Ambiguous, Location, find
from trialtree.sweep_file.schema import SweepFile
from trialtree.sweep_file.step_spec import Step

_QUANTITY = re.compile(
    r"[-+]?(\d{1,3}(_\d{3})+|\.\d+|0\.0000\d+|(\d{1,2}|\d*\.\d*)e[-+]?\d+|\d+e-\d+)", re.I
)
"""The spellings that no version, code or name has."""


def keep_texts(data: dict[str, Any], spec: SweepFile, delivery: Delivery) -> None:
    """Read as text each ambiguous setting in `data` that its scripts may need as text."""
    space = spec.search.space if spec.search else {}
    for location, value in find(data):
        key = _key(location)
        if key in space and not isinstance(space[key], list):
            continue
        named = any(step.names(key) for step in spec.all_steps.values())
        steps = [s for s in spec.all_steps.values() if s.names(key if named else templates.ARGS)]
        wishes = [wish for step in steps for wish in _wishes(step, key, value, delivery)]
        if any(wishes) and False not in wishes:
            value.start(value.text)


def _key(location: Location) -> str:
    keys = location[1 if location[0] in ("config", "grid") else 2 :]
    return ".".join(key for key in keys if isinstance(key, str))


def _wishes(step: Step, key: str, value: Ambiguous, delivery: Delivery) -> Iterator[bool | None]:
    """Yield whether each use of a setting needs text. None means that both read the same."""
    script = delivery.script(step.run)
    interface = script.interface if script else None
    option = interface.named(key) if interface else None
    styles = {
        p.style
        for p in step.placeholders
        if p.name == (key if step.names(key) else templates.ARGS)
    }
    for before, word in pairwise(step.run):
        if interface and word.endswith(f"{{{key}}}"):
            option = interface.flagged(word.partition("=")[0] if "=" in word else before) or option
    is_text = bool(option and option.type in TEXT_TYPES)
    if templates.CONFIG in styles or f"{{{key}}}" in step.config.values():
        with suppress(InputError):
            files = [delivery.file(found.detail) for found in step.config_files]
            is_text |= any(isinstance(file.values().get(key), str) for file in files)
        yield is_text
    elif styles & {"hydra", "json"}:
        yield is_text
    elif "flag" in styles:
        yield False
    elif is_text:
        yield True
    elif not (option and option.type in ("int", "float", "bool")):
        # What `wandb.config` holds keeps its type, and a quantity is worth more as a number.
        is_typed = (script and script.uses_wandb) or _QUANTITY.fullmatch(value.text)
        yield None if is_typed else True
    else:
        yield None
