"""Detects whether the globals of the project's modules have changed since their import.

A value is compared by a hash of its pickle, which is never stored or loaded.
"""

import functools
import hashlib
import logging
import pickle
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from operator import itemgetter
from types import (
    BuiltinFunctionType,
    FunctionType,
    GenericAlias,
    MethodType,
    ModuleType,
    SimpleNamespace,
    UnionType,
)
from typing import Any, NamedTuple

from trialtree.core.kept import KeptLoaded
from trialtree.core.stage import Stage
from trialtree.processes import generators, summary
from trialtree.processes.caches import CachedResults
from trialtree.processes.summary import Summary
from trialtree.processes.watch import Watch
from trialtree.reuse.reach import Reach
from trialtree.values import in_place

Name = tuple[str, str]
"""A module's name, and the name of one of its globals."""

ABSENT = object()
_IMMUTABLE = (str, int, float, bool, bytes, type(None), ModuleType, object)
_INERT = (FunctionType, type, ModuleType, KeptLoaded, logging.Logger, property, itemgetter)
_ALIASES = (GenericAlias, UnionType)
_CACHE = type(functools.cache(id))
_BOOKKEEPING = ("__", "_abc_", "model_", "_value2member_map_")
"""The prefixes of the class attributes that Python and pydantic fill in as a class is used."""


class Change(NamedTuple):
    """A global, or an attribute of one, that is no longer what it was."""

    place: str
    """`module:name`, or `module:name.attribute`."""
    value: Any
    """The value now, which is `ABSENT` if it was deleted."""
    before: Summary | None
    """The summary of what it held, if it has changed in place, and None if it was assigned."""
    size: int = 0
    """The number of entries that it had, if it is a dict."""
    is_cached: bool = False
    """Whether the value is a result in the `functools` cache at this place."""


class _Saved(NamedTuple):
    value: Any
    digest: bytes | None
    """A hash of its pickle, or None if it has none."""
    summary: Summary | None = None
    size: int = 0


_NOTHING = _Saved(ABSENT, b"")


class ModuleState:
    """The globals of a set of modules, as they were when each had been imported."""

    def __init__(self, modules: Mapping[str, ModuleType]) -> None:
        self._modules = modules
        self._saved: dict[Name, _Saved] = {}
        self._members: dict[int, dict[str, _Saved]] = {}
        """The attributes of the project's classes, functions and their instances, by id."""
        self.cached = CachedResults(modules)
        self._unhashed: set[Name] = set()
        self._imported: set[str] = set()
        self._caches: dict[int, tuple[Any, Any]] = {}
        self._watches: dict[frozenset[Name], tuple[Watch, list[Name]]] = {}
        """For globals that were last found unchanged: their watch, and those that it can't see."""

    def save(self, module: str) -> None:
        """Remember the current globals of a module."""
        self._imported.add(module)
        self._watches.clear()
        saved: dict[int, _Saved] = {}
        for name, value in list(vars(self._modules[module]).items()):
            if not name.startswith("__"):
                if id(value) not in saved:
                    saved[id(value)] = self._save(value)
                self._saved[module, name] = saved[id(value)]
                if saved[id(value)].digest is None:
                    self._unhashed.add((module, name))

    def _save(self, value: Any, *, with_members: bool = True) -> _Saved:
        if type(value) in _IMMUTABLE:
            return _Saved(value, b"")
        if with_members and (members := self._members_of(value)) is not None:
            self._members[id(value)] = {k: self._save(v, with_members=False) for k, v in members}
        size = len(value) if isinstance(value, dict) else 0
        return _Saved(value, self._digest(value), summary.of(value, self._modules), size)

    def _members_of(self, value: Any) -> list[tuple[str, Any]] | None:
        """Return the attributes of a class or function of the project, or of such an instance."""
        if isinstance(value, FunctionType | type):
            is_own = value.__module__ in self._modules
        else:
            is_own = self._is_plain_instance(value)
        if not is_own:
            return None
        return [(k, v) for k, v in vars(value).items() if not self._is_bookkeeping(value, k)]

    @staticmethod
    def _is_bookkeeping(owner: Any, name: str) -> bool:
        return isinstance(owner, FunctionType | type) and name.startswith(_BOOKKEEPING)

    def _is_plain_instance(self, value: Any) -> bool:
        classes = type(value).__mro__[:-1]
        return bool(classes) and all(
            c.__module__ in self._modules and "__slots__" not in vars(c) for c in classes
        )

    def names(self, modules: Iterable[str]) -> list[Name]:
        """Return all the globals that these modules have or had."""
        chosen = set(modules).intersection(self._modules)
        current = [(module, name) for module in chosen for name in vars(self._modules[module])]
        return list({*current, *(name for name in self._saved if name[0] in chosen)})

    def reached(self, reach: Reach) -> frozenset[Name]:
        """Return the globals that some code may use, including any that it creates by name."""
        return reach.names.union(self.names(reach.whole)) if reach.whole else reach.names

    def accept(self, names: Iterable[Name]) -> None:
        """Make the current values of these globals the ones to compare with."""
        self._watches.clear()
        for module, name in names:
            value = vars(self._modules[module]).get(name, ABSENT)
            self._saved[module, name] = self._save(value)

    def changes(self, names: frozenset[Name]) -> Iterator[Change]:
        """Yield what has changed in these globals, in a fixed order."""
        unsure = names & self._unhashed
        for module, name in sorted(unsure.union(self.changed(names, if_unsure=False))):
            place, saved = f"{module}:{name}", self._saved.get((module, name), _NOTHING)
            value, parts = vars(self._modules[module]).get(name, ABSENT), []
            if value is saved.value and (members := self._members_of(value)) is not None:
                then, now = self._members[id(value)], dict(members)
                for key in {**then, **now}:
                    item, old = now.get(key, ABSENT), then.get(key, _NOTHING)
                    parts += self._change(f"{place}.{key}", item, old)
            yield from parts or self._change(place, value, saved)
        for place, value, before in self.cached.changed(names):
            yield Change(place, value, before, is_cached=True)

    def _change(self, place: str, value: Any, saved: _Saved) -> list[Change]:
        if value is not saved.value:
            return [] if _is_same_constant(value, saved.value) else [Change(place, value, None)]
        digest = self._digest(value)
        if digest is not None and digest == saved.digest:
            return []
        # The hash of code and of its instances also covers the other globals that they refer to.
        is_code = self.contents(value) is not NotImplemented or self._is_plain_instance(value)
        is_unsure = digest is None or is_code or generators.state_of_own(value)
        if is_unsure and summary.of(value, self._modules) == saved.summary:
            return []
        return [Change(place, value, saved.summary, saved.size)]

    def changed(self, names: Iterable[Name], *, if_unsure: bool) -> list[Name]:
        """Return the globals that have changed. `if_unsure` adds those that can't be compared."""
        key = frozenset(names)
        if (known := self._watches.get(key)) and known[0].holds():
            return list(self._compared(known[1], if_unsure))
        if not (changed := list(self._compared(key, if_unsure))):
            watch, unseen = Watch(self._parts), []
            for module, name in (n for n in key if n[0] in self._imported and n[1][:2] != "__"):
                is_hashed = self._saved.get((module, name), _NOTHING).digest is not None
                if not (is_hashed and watch.add(vars(self._modules[module]), name)):
                    unseen.append((module, name))
            watch.start()
            self._watches[key] = watch, unseen
        return changed

    def _compared(self, names: Iterable[Name], if_unsure: bool) -> Iterator[Name]:
        checked: set[int] = set()
        for module, name in names:
            if module not in self._imported or name.startswith("__"):
                continue
            value = vars(self._modules[module]).get(name, ABSENT)
            saved, digest, *_ = self._saved.get((module, name), _NOTHING)
            if value is not saved:
                is_submodule = saved is ABSENT and isinstance(value, ModuleType)
                if not (_is_same_constant(value, saved) or is_submodule):
                    yield module, name
            elif id(value) not in checked:
                if (digest is None and if_unsure) or self._digest(value) != digest:
                    yield module, name
                else:
                    checked.add(id(value))

    def clear_caches(self) -> bool:
        """Empty the `functools` caches. Return False if one that the import filled was used."""
        for cache, on_import in self._caches.values():
            if not on_import.currsize:
                cache.cache_clear()
                self.cached.forget(cache)
        return all(cache.cache_info() == on_import for cache, on_import in self._caches.values())

    def _digest(self, value: Any) -> bytes | None:
        if type(value) in _IMMUTABLE:
            return b""
        digest = hashlib.sha1(usedforsecurity=False)
        pickler = _Pickler(SimpleNamespace(write=digest.update), protocol=5)
        pickler.state = self
        try:
            pickler.dump(value)
        except Exception:
            return None
        return digest.digest()

    def _parts(self, value: Any) -> Any:
        """Return what `contents` does, or the attributes of an object that has no other state."""
        return (
            (type(value), vars(value)) if self._is_plain_instance(value) else self.contents(value)
        )

    def contents(self, value: Any) -> Any:
        """Return the mutable parts of code, or `NotImplemented` for an object that is data."""
        if isinstance(value, _CACHE):
            self._caches.setdefault(id(value), (value, value.cache_info()))
            return None
        if isinstance(value, Stage):
            return value.function
        if isinstance(value, staticmethod | classmethod):
            return value.__func__
        if isinstance(value, FunctionType | type) and value.__module__ in self._modules:
            members = [(k, v) for k, v in vars(value).items() if not k.startswith(_BOOKKEEPING)]
            if isinstance(value, type):
                return members, value.__bases__
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return members, cells, value.__defaults__, value.__kwdefaults__
        if isinstance(value, BuiltinFunctionType | MethodType):
            owner = value.__self__
            if isinstance(owner, ModuleType) or generators.is_global(owner):
                return None
        home = type(value).__module__
        is_annotation = home in ("typing", "typing_extensions") or isinstance(value, _ALIASES)
        is_descriptor = isinstance(value, functools.cached_property) or (
            hasattr(type(value), "__set__") and home in ("builtins", "_collections", "collections")
        )
        return (
            None if isinstance(value, _INERT) or is_annotation or is_descriptor else NotImplemented
        )


def _is_same_constant(value: Any, other: Any) -> bool:
    return type(value) is type(other) and type(value) in _IMMUTABLE and bool(value == other)


def put(place: str, value: Any, *, is_in_place: bool) -> None:
    """Repeat a `Change` in this process. In place, it reaches every other name of the object."""
    module, _, path = place.partition(":")
    __import__(module)
    *owners, name = path.split(".")
    owner = functools.reduce(getattr, owners, sys.modules[module])
    if is_in_place and type(old := vars(owner).get(name)) is type(value):
        with suppress(TypeError):
            return in_place.overwrite(old, value)
    if isinstance(owner, type):
        setattr(owner, name, value)
    else:
        vars(owner)[name] = value


class _Pickler(pickle.Pickler):
    """A pickler that identifies code by its address, and looks into the project's own."""

    state: ModuleState

    def reducer_override(self, value: Any) -> Any:
        if value is str or (contents := self.state.contents(value)) is NotImplemented:
            return NotImplemented
        return str, (id(value),), contents
