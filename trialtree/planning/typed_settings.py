"""Reading a sweep's ambiguous settings once the trainable's `Config` class is known."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from trialtree.core.config import Config
from trialtree.core.trial import label
from trialtree.planning import spelling
from trialtree.planning.delivery import Delivery
from trialtree.sweep_file import readings
from trialtree.sweep_file.nested import assign, merge
from trialtree.sweep_file.scalars import Ambiguous, copied, find, plain
from trialtree.sweep_file.schema import LoadedSweep

Point = tuple[dict[str, Any], list[Any]]
"""The settings of one config, and the sections of the file that they were merged from."""


def typed(sweep: LoadedSweep, config_type: type[Config]) -> LoadedSweep:
    """Return the sweep with each ambiguous setting read as `config_type` needs it.

    The result holds only JSON data, so that a stored sweep means the same without its file.
    """
    if not sweep.ambiguous:
        return sweep
    spec = sweep.spec
    space = spec.search.space if spec.search else {}
    data = {key: getattr(spec, key) for key in ("config", "variants", "grid")}
    own = spec.search.variants if spec.search else {}
    spaces = {variant: {"space": search.space} for variant, search in own.items()}
    data = copied(data | {"search": {"space": space, "variants": spaces}})
    for location, value in sweep.ambiguous.items():
        parent: Any = data
        for key in location[:-1]:
            parent = parent[key]
        parent[location[-1]] = copied(value)
    values, points = [value for _, value in find(data)], list(_points(data, bool(spec.all_steps)))

    could_be_text: set[Ambiguous] = set()
    if any(value.advice for value in values):
        for value in values:
            value.start(value.text)
        for settings, _ in points:
            readings.fit(config_type, settings)
            could_be_text.update(readings.arriving_as_text(config_type, settings))
    for value in values:
        value.start()
    for settings, _ in points:
        readings.fit(config_type, settings)
    if spec.all_steps:
        spelling.keep_texts(data, spec, Delivery(spec, sweep.folder))
    notes = [*sweep.notes, *readings.notes(values, could_be_text), *_repeats(data["grid"])]
    _keep_ids(config_type, points)

    data = plain(data)
    search = data.pop("search")
    changes = {key: section for key, section in data.items() if key in spec.model_fields_set}
    if spec.search:
        spaces = search.pop("variants")
        if own:
            search["variants"] = {v: own[v].model_copy(update=spaces[v]) for v in own}
        changes["search"] = spec.search.model_copy(update=search)
    return replace(sweep, spec=spec.model_copy(update=changes), notes=tuple(notes), ambiguous={})


def _points(data: dict[str, Any], has_steps: bool) -> Iterator[Point]:
    """Yield each variant at each point of the grid, and with each ambiguous searched choice."""
    grid, search = data["grid"], data["search"]
    first = {axis: values[0] for axis, values in grid.items()}
    places = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]

    def with_choices(variant: str) -> Iterator[dict[str, Any]]:
        yield from places
        space = search["space"] | search["variants"].get(variant, {}).get("space", {})
        for name, choices in space.items():
            if isinstance(choices, list):
                yield from (first | {name: choice} for choice in choices if any(find(choice)))

    for changes, place in ((c, p) for v, c in data["variants"].items() for p in with_choices(v)):
        settings = merge(data["config"], changes or {})
        for axis, value in place.items():
            keys = [axis] if has_steps else axis.split(".")
            assign(settings, keys, merge(value, {}) if isinstance(value, dict) else value)
        yield settings, [data["config"], changes, *place.values()]


def _keep_ids(config_type: type[Config], points: list[Point]) -> None:
    """Leave a number such as `1e-4` as text in each section where that gives the same configs.

    Ids are hashes of the base config and the axes, and stored sweeps hold such numbers as text.
    """
    uses: dict[int, tuple[Any, list[dict[str, Any]]]] = {}
    for settings, sections in points:
        for section in sections:
            uses.setdefault(id(section), (section, []))[1].append(settings)
    for section, configs in uses.values():
        chosen = {value: value.value for _, value in find(section) if value.stored_as}
        if not chosen:
            continue
        meant = [readings.outcome(config_type, settings) for settings in configs]
        for value in chosen:
            value.value = value.stored_as
        if any(
            before is not None and repr(before) != repr(readings.outcome(config_type, settings))
            for before, settings in zip(meant, configs, strict=True)
        ):
            for value, reading in chosen.items():
                value.value = reading


def _repeats(grid: dict[str, list[Any]]) -> Iterator[str]:
    """Yield a note for each axis that has two spellings of a value, such as 1e-4 and 0.0001."""
    for axis, values in grid.items():
        spellings: dict[str, list[Any]] = {}
        for value in values:
            spellings.setdefault(label(plain(value)), []).append(value)
        for same in spellings.values():
            if len(same) > 1 and (found := next(find(same), None)):
                yield (
                    f"{found[1].place}: grid.{axis} lists a value twice, as {same[0]!r} and "
                    f"{same[1]!r}, so their trials are the same. Remove one."
                )
