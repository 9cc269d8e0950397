"""Choosing the reading of each ambiguous value by the type of the setting that receives it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ValidationError

from trialtree.core.trial import label
from trialtree.sweep_file.scalars import Ambiguous, find, plain


def fit(model: type[BaseModel], data: Any) -> None:
    """Move each ambiguous value in `data` past the readings that `model` refuses."""
    moved = True
    while moved:
        refused = []
        # Any other exception comes from a user's validator, and is raised again by the plan.
        with suppress(Exception):
            try:
                model.model_validate(plain(data))
            except ValidationError as error:
                refused = [_at(data, problem["loc"]) for problem in error.errors()]
        values = {value for value in refused if isinstance(value, Ambiguous)}
        moved = sum(value.advance() for value in values) > 0


def outcome(model: type[BaseModel], data: Any) -> Any:
    """Return what `model` makes of the current readings, as JSON data, or None if it refuses."""
    with suppress(Exception):
        valid = model.model_validate(plain(data))
        return valid.model_dump(mode="json", by_alias=True, warnings=False)
    return None


def arriving_as_text(model: type[BaseModel], data: Any) -> Iterator[Ambiguous]:
    """Yield the ambiguous values that `model` leaves as text, given their current readings."""
    result = outcome(model, data)
    for location, value in find(data):
        if _at(result, location) == value.text:
            yield value


def notes(values: Iterable[Ambiguous], could_be_text: Iterable[Ambiguous] = ()) -> list[str]:
    """Return a note for each value whose current reading may not be what was meant."""
    either = set(could_be_text)
    return [
        f"{value.place}: {value.text} was read as {label(value.value)}. {value.advice}."
        for value in values
        if value.advice and value.value != value.text
        if value.always_doubtful or value in either
    ]


def _at(data: Any, location: Iterable[str | int]) -> Any:
    """Follow a location, skipping the parts that name a union's member rather than a key."""
    for part in location:
        if isinstance(data, dict):
            data = data.get(part, data)
        elif isinstance(data, list) and isinstance(part, int) and part < len(data):
            data = data[part]
    return data
