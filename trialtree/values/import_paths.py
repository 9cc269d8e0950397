"""The import paths, `module:qualname`, by which encoded values name classes and functions.

Nothing is cached, because a project's modules may be imported again within one process.
"""

import dataclasses
import importlib
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from pydantic import BaseModel

from trialtree.errors import InputError

C = TypeVar("C", bound=type)
_stored: dict[str, type] = {}


def stored_as(path: str) -> Callable[[C], C]:
    """Fix the name by which values and hashes know a class of the engine, wherever it moves.

    Never edit `path`. The class must have been imported before a value of it is decoded.
    """

    def register(cls: C) -> C:
        _stored[path] = cls
        return cls

    return register


def stored_name(definition: Any) -> str | None:
    """Return the name that `stored_as` has given a class, if any."""
    return next((path for path, cls in _stored.items() if cls is definition), None)


def path_of(definition: Any) -> str | None:
    """Return the import path of a class or function, or None if importing it would not find it."""
    if stored := stored_name(definition):
        return stored
    module = getattr(definition, "__module__", None)
    name = getattr(definition, "__qualname__", "<unnamed>")
    if not module or "<" in name:
        return None
    try:
        found = _import(module, name)
    except (ImportError, AttributeError):
        return None
    # A definition from an earlier import of its module is a different object of the same shape.
    same = found == definition or _shape(found) == _shape(definition)
    return f"{module}:{name}" if same else None


def resolve(path: str, annotation: Any = Any) -> Any:
    """Return the class or function at `path`, or raise `InputError`.

    If it has moved, return the one class of that name that `annotation` or its fields mention.
    """
    module, _, name = path.partition(":")
    try:
        return _stored.get(path) or _import(module, name)
    except (ImportError, AttributeError) as error:
        moved = [cls for cls in _classes_in(annotation, set()) if cls.__qualname__ == name]
        if len(moved) == 1:
            return moved[0]
        raise InputError(f"a stored value needs {path}, which can't be found: {error}") from error


def _import(module: str, name: str) -> Any:
    found = sys.modules.get(module)
    if found is None or not hasattr(found, name):  # Another thread may be importing the module.
        found = importlib.import_module(module)
    for part in name.split("."):
        found = getattr(found, part)
    return found


def _shape(definition: Any) -> list[Any]:
    if isinstance(definition, FunctionType):
        return [definition.__code__, definition.__closure__]
    if not isinstance(definition, type):
        return [id(definition)]
    names: list[Any] = [definition.__module__, definition.__qualname__]
    listings = ("_fields", "__members__", "__dataclass_fields__", "__pydantic_fields__")
    return names + [list(getattr(definition, key, ())) for key in listings]


def _classes_in(annotation: Any, found: set[type]) -> set[type]:
    inner, cls = list(get_args(annotation)), get_origin(annotation) or annotation
    if isinstance(cls, type) and cls not in found:
        found.add(cls)
        if issubclass(cls, BaseModel):
            inner += [field.annotation for field in cls.model_fields.values()]
        elif dataclasses.is_dataclass(cls) or issubclass(cls, tuple | dict):
            inner += get_type_hints(cls).values()
    for part in inner:
        _classes_in(part, found)
    return found
