"""Validation with pydantic, whose errors are reported as a key, a cause and a likely fix."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from trialtree.errors import InputError, suggest

M = TypeVar("M", bound=BaseModel)

MAX_ERRORS_SHOWN = 5
_MARKERS = ("[key]", "[range]", "[list]")
"""The parts of a pydantic error's location that are not keys in the user's file."""


def checked(model: type[M], data: Any, where: str, prefix: str = "") -> M:
    """Validate `data` as a `model`, or raise an `InputError` with one line for each problem.

    Each line starts with `where`, and `prefix` is put before the key that it names.
    """
    try:
        return model.model_validate(data)
    except ValidationError as error:
        # Unknown keys come first, because one is often a misspelling of a missing key.
        problems = sorted(error.errors(), key=lambda e: e["type"] != "extra_forbidden")
        lines = [f"{where}: {_explain(model, problem, prefix)}" for problem in problems]
        raise InputError("\n".join(lines[:MAX_ERRORS_SHOWN])) from error


def _explain(model: type[BaseModel], problem: ErrorDetails, prefix: str) -> str:
    location = [str(part) for part in problem["loc"] if part not in _MARKERS]
    key = ".".join(filter(None, [prefix, *location]))
    match problem["type"]:
        case "extra_forbidden":
            return f"unknown key {key}. {suggest(location[-1], _keys_at(model, location[:-1]))}"
        case "missing":
            return f"{key} is missing."
        case "value_error":
            return f"{key}: {str(problem['ctx']['error']).rstrip('.')}.".removeprefix(": ")
        case "tuple_type":
            return f"{key} is {problem['input']!r}, but must be a list in square brackets."
        case "string_pattern_mismatch" if key == "trainable":
            return (
                f"trainable is {problem['input']!r}, but must have the form "
                "package.module:function."
            )
    message = problem["msg"].removeprefix("Input ")
    return f"{key} is {problem['input']!r}: {message[0].lower()}{message[1:]}."


def _keys_at(model: type[BaseModel], location: Sequence[str]) -> list[str]:
    """Return the keys that are valid at `location` within `model`."""
    for part in location:
        if part in model.model_fields:
            model = next(_models_in(model.model_fields[part].annotation), model)
    return list(model.model_fields)


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
