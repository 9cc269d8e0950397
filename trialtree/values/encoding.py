"""The JSON format in which values keep their types.

JSON data stands for itself. Any other value is an object whose `$class` is a fixed name, such as
`tuple`, or an import path. `$value` holds a container's items, `$data` holds what describes a
single value such as a date, and keys without a `$` are the instance's attributes. Instances are
rebuilt from this state alone, so no `__init__`, `__post_init__` or validator runs again.
"""

import base64
import json
from argparse import Namespace
from collections import OrderedDict, UserList, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import contextmanager
from enum import Enum
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

from pydantic import BaseModel

from trialtree.values import library_types, tables
from trialtree.values.function import Function
from trialtree.values.import_paths import path_of, resolve

BLOB = "$blob"
FUNCTION = "$function"
CLASS = "$class"
VALUE = "$value"
DATA = "$data"
FACTORY = "$factory"
PARAMETERS = "$parameters"
UNSET = "$unset"
EXTRA = "$extra"
PRIVATE = "$private"
METADATA = frozenset({CLASS, DATA, FACTORY, PARAMETERS, UNSET})
"""The keys of a tagged object whose values are not parts of the user's value."""

SCALARS = frozenset({str, int, float, bool, type(None)})
_RESERVED = frozenset({BLOB, FUNCTION, CLASS})
_STRINGS = frozenset({str})
_BUILT_IN: dict[str, type] = {cls.__name__: cls for cls in (tuple, dict, set, frozenset, bytes)}
_BASES = frozenset(
    {*_BUILT_IN.values(), str, int, float, list, OrderedDict, defaultdict, SimpleNamespace, object}
)
"""The native types whose state can be read and restored."""
_RECORDS = (Namespace, UserList, Mapping, Set)
"""The classes, besides dataclasses and pydantic models, whose attributes are their whole value."""


class Refusal(TypeError):
    """A part of a value can't be rebuilt from JSON. `where` leads from the value to that part."""

    where = ""


@contextmanager
def refusing() -> Iterator[None]:
    """Turn a failure to encode a value into a `TypeError` that says which part has no form."""
    try:
        yield
    except Refusal as refusal:
        raise TypeError(f"value{refusal.where} can't be stored: {refusal}") from None
    except RecursionError:
        raise TypeError(
            "the value can't be stored: it contains itself, or is nested too deeply."
        ) from None


def is_json(value: Any) -> bool:
    """Return whether JSON without tags gives `value` back exactly."""
    try:
        return _is_json(value)
    except RecursionError:
        return False


def _is_json(value: Any) -> bool:
    if type(value) is dict and _STRINGS.issuperset(map(type, value)):
        value = value.values()
    elif type(value) is not list:
        return type(value) in SCALARS
    return SCALARS.issuperset(map(type, value)) or all(map(_is_json, value))


class Encoder:
    """Encodes values, and collects the classes and functions that they mention."""

    def __init__(self, references: set[str] | None = None) -> None:
        self.references = set() if references is None else references
        self.open_sets = 0
        """The number of sets that hold the value that is being encoded."""
        self._classes: dict[type, tuple[dict[str, Any], Any, list[str]]] = {}

    def run(self, value: Any) -> Any:
        """Return `value` as JSON data, or raise a `TypeError` that says which part has no form."""
        with refusing():
            return self.encode(value)

    def encode(self, value: Any) -> Any:
        """Encode a part of a value, or raise `Refusal`."""
        cls = type(value)
        if cls in SCALARS:
            return value
        if cls is list:
            return self._items(value)
        if cls is tuple:
            return {CLASS: "tuple", VALUE: self._items(value)}
        if cls is dict and _STRINGS.issuperset(map(type, value)) and _RESERVED.isdisjoint(value):
            return self._entries(value.items(), "[{!r}]")
        return self.other(value)

    def other(self, value: Any) -> Any:
        """Encode a value that is not a list, a tuple, a JSON object or a JSON scalar."""
        cls = type(value)
        if cls in self._classes:
            return self._instance(value)
        if isinstance(value, Function):
            self.references.add(value.path)
            return {FUNCTION: value.path}
        if isinstance(value, Enum):
            named = value._name_ in cls.__members__  # A combination of flags is not a member.
            member = value._name_ if named else [self.encode(value.value)]
            return {CLASS: self.path(cls), DATA: member}
        if form := library_types.form_of(value) or tables.form_of(value):
            key = VALUE if form.transparent else DATA
            return {CLASS: form.name, key: self.encode(form.split(value))}
        self._classes[cls] = self._describe(cls)
        return self._instance(value)

    def path(self, definition: Any) -> str:
        """Return the import path of a class or function, and add it to `references`."""
        if (path := path_of(definition)) is None:
            name = getattr(definition, "__qualname__", repr(definition))
            raise Refusal(
                f"{name} can't be imported. Define it under that name at the top level of a "
                "module."
            )
        self.references.add(path)
        return path

    def _describe(self, cls: type) -> tuple[dict[str, Any], Any, list[str]]:
        """Return the tags, native base class and slots of a class whose instances can be sent."""
        base = _base_of(cls)
        is_record = issubclass(cls, (BaseModel, *_RECORDS)) or hasattr(cls, "__dataclass_fields__")
        if (base is object and not is_record) or not _can_create(cls, base):
            raise Refusal(f"it is of type {cls.__qualname__}. {_advice(cls)}")
        if _BUILT_IN.get(cls.__name__) is cls:
            return {CLASS: cls.__name__}, base, []
        generic = getattr(cls, "__pydantic_generic_metadata__", None)
        if generic and generic["origin"]:
            if not all(isinstance(argument, type) for argument in generic["args"]):
                raise Refusal(f"{cls.__qualname__} can't be imported. Give it a named subclass.")
            parameters = [self.path(argument) for argument in generic["args"]]
            return {CLASS: self.path(generic["origin"]), PARAMETERS: parameters}, base, []
        slots = [
            name
            for owner in cls.__mro__
            if "__slots__" in vars(owner) and owner is not BaseModel
            for name, member in vars(owner).items()
            if isinstance(member, MemberDescriptorType)
        ]
        return {CLASS: self.path(cls)}, base, slots

    def _instance(self, value: Any) -> dict[str, Any]:
        tags, base, slots = self._classes[type(value)]
        state = dict(getattr(value, "__dict__", ()))
        state.pop("__orig_class__", None)  # `Box[int](...)` sets it, for type checkers' sake.
        for name in slots:
            if hasattr(value, name):
                state[name] = getattr(value, name)
        for name in state:
            if name.startswith("$"):
                raise Refusal(f"the name of its attribute {name!r} starts with $.")
        data = tags | self._entries(state.items(), ".{}")
        if base is not object:
            data |= self._native_state(value, base)
        if isinstance(value, BaseModel):
            known = type(value).__pydantic_fields__.keys() | (value.__pydantic_extra__ or ())
            if unset := known ^ value.__pydantic_fields_set__:
                data[UNSET] = sorted(unset)
            for key, held in (EXTRA, value.model_extra), (PRIVATE, value.__pydantic_private__):
                if held is not None:
                    plain = _RESERVED.isdisjoint(held)
                    data[key] = self._entries(held.items(), ".{}") if plain else self.encode(held)
        return data

    def _native_state(self, value: Any, base: Any) -> dict[str, Any]:
        """Return what `value` holds as an instance of `base`, whatever its class overrides."""
        if base in (tuple, list):
            return {VALUE: self._items(list(base.__iter__(value)))}
        if base in (set, frozenset):
            self.open_sets += 1
            items = [self._part(item, "{{...}}", None) for item in base.__iter__(value)]
            self.open_sets -= 1
            return {VALUE: sorted(items, key=json.dumps)}
        if base is bytes:
            return {DATA: library_types.to_text(value)}
        if base in (str, int, float):
            return {VALUE: base.__getnewargs__(value)[0]}
        if base is SimpleNamespace:
            return {}
        pairs = [
            [self._part(key, ".keys()", None), self._part(item, "[{!r}]", key)]
            for key, item in base.items(value)
        ]
        if base is defaultdict and value.default_factory is not None:
            return {VALUE: pairs, FACTORY: self.path(value.default_factory)}
        return {VALUE: pairs}

    def _items(self, items: list[Any] | tuple[Any, ...]) -> list[Any]:
        if SCALARS.issuperset(map(type, items)):
            return list(items)
        return [self._part(item, "[{}]", index) for index, item in enumerate(items)]

    def _entries(self, entries: Iterable[tuple[str, Any]], step: str) -> dict[str, Any]:
        return {
            key: item if type(item) in SCALARS else self._part(item, step, key)
            for key, item in entries
        }

    def _part(self, item: Any, step: str, key: Any) -> Any:
        try:
            return self.encode(item)
        except Refusal as refusal:
            refusal.where = step.format(key) + refusal.where
            raise


class Decoder:
    """Rebuilds the values that an `Encoder` encoded."""

    def __init__(self, annotation: Any = Any) -> None:
        """Prepare a decoder that looks in `annotation` for any class that has moved."""
        self._annotation = annotation

    def decode(self, data: Any) -> Any:
        """Return a new value, which shares nothing mutable with `data`."""
        if type(data) is list:
            return [item if type(item) in SCALARS else self.decode(item) for item in data]
        if type(data) is not dict:
            return data
        if (name := data.get(CLASS)) is None:
            return self.untagged(data)
        return self.tagged(name, data)

    def tagged(self, name: str, data: dict[str, Any]) -> Any:
        """Decode a JSON object whose `$class` is `name`."""
        if name == "tuple":
            return tuple(self.decode(data[VALUE]))
        if form := library_types.BY_NAME.get(name) or tables.BY_NAME.get(name):
            return form.join(self.decode(data[VALUE if form.transparent else DATA]))
        cls: Any = _BUILT_IN.get(name) or resolve(name, self._annotation)
        if PARAMETERS in data:
            cls = cls[tuple(resolve(path, self._annotation) for path in data[PARAMETERS])]
        if issubclass(cls, Enum):
            member = data[DATA]
            return cls[member] if isinstance(member, str) else cls(self.decode(member[0]))
        return self._instance(cls, data)

    def untagged(self, data: dict[str, Any]) -> Any:
        """Decode a JSON object that has no `$class`."""
        if FUNCTION in data:
            return Function(data[FUNCTION])
        return {
            k: item if type(item) in SCALARS else self.decode(item) for k, item in data.items()
        }

    def _instance(self, cls: Any, data: dict[str, Any]) -> Any:
        value = self._create(cls, data)
        for name, item in data.items():
            if not name.startswith("$"):
                slot = getattr(cls, name, None) if hasattr(cls, "__slots__") else None
                if isinstance(slot, MemberDescriptorType):
                    slot.__set__(value, self.decode(item))
                else:
                    vars(value)[name] = item if type(item) in SCALARS else self.decode(item)
        if BaseModel in cls.__mro__:
            extra, private = self.decode(data.get(EXTRA)), self.decode(data.get(PRIVATE))
            known = cls.__pydantic_fields__.keys() | (extra or ())
            unset = set(data.get(UNSET, ()))
            for name, field in cls.__pydantic_fields__.items():
                if name not in data and not field.is_required():  # It was added since.
                    default = field.get_default(
                        call_default_factory=True, validated_data=vars(value)
                    )
                    vars(value)[name] = default
                    unset.add(name)
            object.__setattr__(value, "__pydantic_fields_set__", known ^ unset)
            if not cls.__pydantic_root_model__:  # A root model keeps these in its class or dict.
                object.__setattr__(value, "__pydantic_extra__", extra)
                object.__setattr__(value, "__pydantic_private__", private)
        return value

    def _create(self, cls: type, data: dict[str, Any]) -> Any:
        """Return an instance of `cls` that has its native state, but no attributes yet."""
        base = _base_of(cls)
        if base in (object, SimpleNamespace):
            return base.__new__(cls)
        content: Any = base64.b64decode(data[DATA]) if base is bytes else self.decode(data[VALUE])
        if base in (tuple, frozenset, bytes, str, int, float):
            return base.__new__(cls, content)
        value = base.__new__(cls)
        if base in (list, set):
            base.__init__(value, content)
            return value
        for key, item in content:
            base.__setitem__(value, key, item)
        if FACTORY in data:
            object.__setattr__(value, "default_factory", resolve(data[FACTORY]))
        return value


def _base_of(cls: type) -> Any:
    return next(base for base in cls.__mro__ if base in _BASES)


def _can_create(cls: type, base: Any) -> bool:
    """Return whether `cls` has no native state beyond that of `base`, which Python checks."""
    try:
        base.__new__(cls)
    except TypeError:
        return False
    return True


def _advice(cls: type) -> str:
    if cls.__name__ == "Parameter":
        return "Call its detach()."
    if cls.__name__ in ("Tensor", "ndarray"):
        return "Arrays and tensors must be dense and hold their data, and have no named fields."
    if cls.__name__ == "Blob":
        return "A blob can't hold another blob. Put them side by side in a dict or a dataclass."
    if cls.__name__ == "Folder":
        return "A folder needs no blob around it. Pass it as it is."
    if cls.__name__ in ("function", "builtin_function_or_method", "method", "type"):
        return 'Define it at the top level of a module, and pass Function("module:name").'
    return "Use plain values, dataclasses, configs, arrays or tables, or save it in a Folder."
