"""pydantic's findings, told as the key, the cause and the likely mend."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from trialtree.core.errors import InputError, suggest

M = TypeVar("M", bound=BaseModel)

MOST_SHOWN = 5
_MARKERS = ("[key]", "[range]", "[list]")
"""What pydantic puts into a location that is no key of the user's."""


def checked(model: type[M], data: Any, where: str, prefix: str = "") -> M:
    """`data` as a `model`, or an `InputError` that starts with `where`."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        # An unknown key comes first, as it is often the missing one, misspelt.
        findings = sorted(error.errors(), key=lambda e: e["type"] != "extra_forbidden")
        lines = [f"{where}: {_explain(model, finding, prefix)}" for finding in findings]
        raise InputError("\n".join(lines[:MOST_SHOWN])) from error


def _explain(model: type[BaseModel], finding: ErrorDetails, prefix: str) -> str:
    location = [str(part) for part in finding["loc"] if part not in _MARKERS]
    key = ".".join(filter(None, [prefix, *location]))
    match finding["type"]:
        case "extra_forbidden":
            return f"unknown key {key}. {suggest(location[-1], _keys_at(model, location[:-1]))}"
        case "missing":
            return f"{key} is missing."
        case "value_error":
            return f"{key}: {str(finding['ctx']['error']).rstrip('.')}.".removeprefix(": ")
        case "string_pattern_mismatch" if key == "trainable":
            return f"trainable is {finding['input']!r}, but should read package.module:function."
    message = finding["msg"].removeprefix("Input ")
    return f"{key} is {finding['input']!r}: {message[0].lower()}{message[1:]}."


def _keys_at(model: type[BaseModel], location: Sequence[str]) -> list[str]:
    for part in location:
        if part in model.model_fields:
            model = next(_models_in(model.model_fields[part].annotation), model)
    return list(model.model_fields)


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
