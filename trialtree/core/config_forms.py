"""The two JSON forms of a config: its settings, for people, and its identity, for keys."""

import copyreg
import json
import math
from collections import deque
from collections.abc import Iterator, Mapping, Set
from dataclasses import is_dataclass
from types import CodeType, FunctionType, ModuleType
from typing import Any

from pydantic import BaseModel

from trialtree.values import codec
from trialtree.values.encoding import CLASS, DATA, SCALARS, Refusal
from trialtree.values.import_paths import path_of, stored_name


def settings_of(config: BaseModel) -> dict[str, Any]:
    """Return a config as strict JSON data, for display and for records.

    It is pydantic's JSON form, but sets are sorted, and numbers that JSON lacks are the strings
    `Infinity`, `-Infinity` and `NaN`. Don't validate it again: validators have had their effect.
    """
    # Pydantic would warn of a default such as 0 for `float | str`, which it never validates.
    dumped = config.model_dump(mode="json", fallback=_name, warnings=False)
    settings: dict[str, Any] = _mend(dumped, config)
    return settings


def identity_of(config: BaseModel, references: set[str] | None = None) -> Any:
    """Return JSON data that differs between any two configs that a trainable could tell apart.

    It is the same in every process, and is only for hashing. The config may hold values that no
    stage accepts. The classes and functions in it are added to `references`, as by `codec.encode`.
    Those that can't be imported are there too, under names such as `module:<lambda>`.
    """
    return _Describer(references).run(config)


def _name(value: Any) -> str:
    named = value if hasattr(value, "__qualname__") else type(value)
    module = getattr(named, "__module__", None) or "builtins"
    return stored_name(named) or f"{module}:{named.__qualname__}"


def _mend(dumped: Any, value: Any) -> Any:
    """Sort the sets and restore the infinities in `dumped`, which is the JSON form of `value`."""
    if isinstance(value, BaseModel) and value.__pydantic_root_model__:
        value = vars(value)["root"]
    number = value if dumped is None else dumped
    if isinstance(number, float) and not math.isfinite(number):
        return json.dumps(number)
    if isinstance(dumped, list):
        matches = isinstance(value, list | tuple | deque | Set) and len(value) == len(dumped)
        items = list(map(_mend, dumped, value if matches else dumped))
        return sorted(items, key=_order) if isinstance(value, Set) else items
    if isinstance(dumped, dict):
        return dict(zip(dumped, map(_mend, dumped.values(), _values(dumped, value)), strict=True))
    return dumped


def _values(dumped: dict[str, Any], value: Any) -> list[Any]:
    """Return the part of `value` behind each entry of `dumped`, or None where it is unknown."""
    if isinstance(value, Mapping):
        if all(key in value for key in dumped) or len(value) != len(dumped):
            return [value.get(key) for key in dumped]
        return list(value.values())
    if isinstance(value, BaseModel):
        known = dict(value) | {n: getattr(value, n) for n in type(value).model_computed_fields}
        fields = type(value).model_fields.items()
        aliased = {f.serialization_alias: known.get(name) for name, f in fields}
        return [known.get(key, aliased.get(key)) for key in dumped]
    return [getattr(value, key, None) if is_dataclass(value) else None for key in dumped]


def _order(item: Any) -> tuple[int, Any]:
    if isinstance(item, int | float):
        return 0, item
    return (1, item) if isinstance(item, str) else (2, json.dumps(item))


class _Describer(codec.BlobEncoder):
    """An encoder that describes what it can't encode, instead of refusing it."""

    def __init__(self, references: set[str] | None) -> None:
        super().__init__(references)
        self._open: list[int] = []

    def encode(self, value: Any) -> Any:
        if type(value) in SCALARS:
            return value
        if id(value) in self._open:
            return {CLASS: "cycle", DATA: self._open.index(id(value))}
        self._open.append(id(value))
        try:
            return super().encode(value)
        except Refusal:
            # Only a hash is kept, because the state may be large, or a secret.
            state = codec.digest(self.encode(_state(value)))
            named = value if hasattr(value, "__qualname__") else type(value)
            return {CLASS: self.path(named), DATA: state}
        finally:
            self._open.pop()

    def path(self, definition: Any) -> str:
        if not (isinstance(definition, type) or path_of(definition) or self._is_open(definition)):
            return codec.digest(self.encode(definition))  # A defaultdict's lambda, for example.
        self.references.add(_name(definition))
        return _name(definition)

    def _is_open(self, value: Any) -> bool:
        return id(value) in self._open


def _state(value: Any) -> Any:
    """Return simpler values that tell `value` from others of the same name or class."""
    if isinstance(value, type) or path_of(value):
        return None
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, cells]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    try:
        # This is the state from which `copy` would rebuild the value.
        reducer = copyreg.dispatch_table.get(type(value))
        state = reducer(value) if reducer else value.__reduce_ex__(4)
    except (TypeError, RuntimeError):
        return repr(value)  # If it holds an address, the trial runs again, which is safe.
    if isinstance(state, str):
        return state
    return [list(part) if isinstance(part, Iterator) else part for part in state[1:]]
