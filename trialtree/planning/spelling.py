"""Decides whether a value such as `1.10` or `no` reaches a script as it was typed."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any, Literal

from trialtree.errors import InputError
from trialtree.planning.delivery import Delivery
from trialtree.planning.scripts.interface import TEXT_TYPES
from trialtree.sweep_file import templates
from trialtree.sweep_file.schema import SweepFile
from trialtree.sweep_file.step_spec import Step
from trialtree.sweep_file.unquoted import Location, Unquoted, find

_QUANTITY = re.compile(
    r"[-+]?(\d{1,3}(_\d{3})+|\.\d+|0\.0000\d+|(\d{1,2}|\d*\.\d*)e[-+]?\d+|\d+e-\d+)", re.I
)
"""The spellings that no version, code or name has."""
Wish = Literal["text", "value", "either", "unknown"]
"""What one use of a setting needs. An option that parses a number reads either alike."""


def texts(data: dict[str, Any], spec: SweepFile, delivery: Delivery) -> Iterator[Unquoted]:
    """Yield the settings that reach their scripts as text. Refuse a name that might not."""
    space = spec.search.space if spec.search else {}
    for location, value in find(data):
        key = _key(location)
        if key in space and not isinstance(space[key], list):
            continue
        named = any(step.names(key) for step in spec.all_steps.values())
        steps = [s for s in spec.all_steps.values() if s.names(key if named else templates.ARGS)]
        wishes = {_wish(step, key, value, delivery) for step in steps}
        is_no_text = "text" not in wishes and wishes & {"value", "either"}
        if wishes - {"either"} == {"text"}:
            yield value
        elif value.may_be_octal or (value.may_be_name and not is_no_text):
            raise value.refusal()


def _key(location: Location) -> str:
    start = 4 if location[:2] == ("search", "variants") else 2
    keys = location[1 if location[0] in ("config", "grid") else start :]
    return ".".join(key for key in keys if isinstance(key, str))


def _wish(step: Step, key: str, value: Unquoted, delivery: Delivery) -> Wish:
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
    types = {option.type} if option else set()
    is_in_file = templates.CONFIG in styles or f"{{{key}}}" in step.config.values()
    if is_in_file:
        with suppress(InputError):
            files = [delivery.file(found.detail) for found in step.config_files]
            types |= {type(file.values().get(key)).__name__ for file in files}
    is_text, is_value = types & {*TEXT_TYPES}, types & {"int", "float", "bool"}
    if is_in_file or styles & {"hydra", "json"}:
        return "text" if is_text else "value" if is_value else "unknown"
    if "flag" in styles:
        return "value"
    if is_text:
        return "text"
    if is_value or _QUANTITY.fullmatch(value.text):  # A quantity is worth more as a number.
        return "either"
    # What `wandb.config` holds keeps its type.
    return "unknown" if script and script.uses_wandb else "text"
