"""Reading a sweep's unquoted settings once the trainable's `Config` class is known."""

import copy
from collections.abc import Iterator, Set
from contextlib import suppress
from dataclasses import replace
from typing import Any

from trialtree.core.config import Config
from trialtree.core.trial import distinct
from trialtree.errors import InputError
from trialtree.planning import spelling
from trialtree.planning.delivery import Delivery
from trialtree.sweep_file.nested import assign, merge
from trialtree.sweep_file.schema import LoadedSweep
from trialtree.sweep_file.unquoted import Unquoted, at, find, fit, plain

Point = tuple[dict[str, Any], list[Any]]
"""The settings of one config, and the sections of the file that they were merged from."""


def typed(sweep: LoadedSweep, config_type: type[Config]) -> LoadedSweep:
    """Return the sweep with each unquoted setting read as `config_type` or its script needs it.

    The result holds only JSON data, so that a stored sweep means the same without its file.
    """
    if not sweep.unquoted:
        return sweep
    spec = sweep.spec
    space = spec.search.space if spec.search else {}
    data = {key: getattr(spec, key) for key in ("config", "variants", "grid")}
    own = spec.search.variants if spec.search else {}
    spaces = {variant: {"space": search.space} for variant, search in own.items()}
    data = copy.deepcopy(data | {"search": {"space": space, "variants": spaces}})
    for location, value in sweep.unquoted.items():
        at(data, location[:-1])[location[-1]] = value
    points = list(_points(data, bool(spec.all_steps)))
    if spec.all_steps:
        texts = set(spelling.texts(data, spec, Delivery(spec, sweep.folder)))
    else:
        texts = {text for settings, _ in points for text in _texts(config_type, settings)}
    for axis, values in data["grid"].items():
        if len(distinct(plain(values, texts))) < len(values) and (found := [*find(values)]):
            raise InputError(f"{found[0][1].place}: grid.{axis} lists a value twice.")

    data = plain(data, texts | set(_spelt_as_typed(config_type, points, texts)))
    search = data.pop("search")
    changes = {key: section for key, section in data.items() if key in spec.model_fields_set}
    if spec.search:
        spaces = search.pop("variants")
        if own:
            search["variants"] = {v: own[v].model_copy(update=spaces[v]) for v in own}
        changes["search"] = spec.search.model_copy(update=search)
    return replace(sweep, spec=spec.model_copy(update=changes), unquoted={})


def _points(data: dict[str, Any], has_steps: bool) -> Iterator[Point]:
    """Yield each variant with each value of the grid, and with each unquoted searched choice."""
    grid, search = data["grid"], data["search"]
    first = {axis: values[0] for axis, values in grid.items()}
    for variant, changes in data["variants"].items():
        places = [first | {axis: value} for axis in grid for value in grid[axis][1:]]
        space = search["space"] | search["variants"].get(variant, {}).get("space", {})
        for name, choices in space.items():
            if isinstance(choices, list):
                places += [first | {name: choice} for choice in choices if any(find(choice))]
        for place in (first, *places):
            settings = merge(data["config"], changes or {})
            for axis, value in place.items():
                keys = [axis] if has_steps else axis.split(".")
                assign(settings, keys, merge(value, {}) if isinstance(value, dict) else value)
            yield settings, [data["config"], changes, *place.values()]


def _texts(config_type: type[Config], settings: dict[str, Any]) -> Set[Unquoted]:
    """Return the values that the config takes only as text. Refuse a word that may be either."""
    texts = fit(config_type, settings)
    for location, value in find(settings):
        if value.is_word and value not in texts:
            as_text = _outcome(config_type, settings, texts | {value})
            if value.may_be_octal or at(as_text, location) == value.text:
                raise value.refusal()
    return texts


def _spelt_as_typed(
    config_type: type[Config], points: list[Point], texts: Set[Unquoted]
) -> Iterator[Unquoted]:
    """Yield the numbers such as `1e-4` of each section whose configs read their text alike."""
    uses: dict[int, tuple[Any, list[dict[str, Any]]]] = {}
    for settings, sections in points:
        for section in sections:
            uses.setdefault(id(section), (section, []))[1].append(settings)
    for section, configs in uses.values():
        spelt = {value for _, value in find(section) if value.keeps_spelling}
        if spelt and all(
            (meant := _outcome(config_type, settings, texts)) is None
            or repr(meant) == repr(_outcome(config_type, settings, texts | spelt))
            for settings in configs
        ):
            yield from spelt


def _outcome(config_type: type[Config], settings: dict[str, Any], texts: Set[Unquoted]) -> Any:
    """Return what the config makes of the settings, as JSON data, or None if it refuses them."""
    with suppress(Exception):
        valid = config_type.model_validate(plain(settings, texts))
        return valid.model_dump(mode="json", by_alias=True, warnings=False)
    return None
