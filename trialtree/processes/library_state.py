"""Detects, repeats and undoes the changes that project code makes to libraries and builtins.

The modules, classes and containers that the project names are compared with copies of their
contents. Libraries change these too, so a difference counts only if the project may have made it.
"""

import builtins
import functools
import pkgutil
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from types import FunctionType, ModuleType
from typing import Any
from weakref import WeakSet

from trialtree.processes.module_state import ABSENT
from trialtree.reuse.snapshot import CodeSnapshot
from trialtree.reuse.syntax import Chain, Statement
from trialtree.values.encoding import SCALARS

Patches = dict[str, Any]
"""New values by place, which is `holder:key`. A list or a set is replaced whole, as `holder:`."""

_IGNORED = re.compile(
    r"(os\.environ|logging|warnings|atexit|trialtree)(\..*)?|.*_tf32"
    r"|torch\.backends\.cudnn\.(enabled|benchmark|deterministic)"
    r"|sys\.(argv|(meta_)?path|modules|_*std|last_|traceback|dont_write|\w*hook).*"
)
"""What `process_state` looks after, and what changes no result."""
_SETS_BY_NAME = {"setattr", "delattr", "patch", "vars", "__dict__"}
_IMPORTS_BY_NAME = {"import_module", "__import__", "modules"}
_spoiled: WeakSet[CodeSnapshot] = WeakSet()


@dataclass
class _Names:
    """What the project's source says about the libraries."""

    chains: set[Chain] = field(default_factory=set)
    """The dotted names that it uses, and their prefixes."""
    exposed: set[Chain] = field(default_factory=set)
    """Those whose objects it passes around or assigns to. It can patch no other module."""
    targets: set[Chain] = field(default_factory=set)
    """The chains that it assigns to."""
    mocks: set[Chain] = field(default_factory=set)
    keys: set[str] = field(default_factory=set)
    """The attributes that it may set, on whatever object."""
    class_keys: set[str] = field(default_factory=set)
    """Those that it sets on the class of some object."""


@functools.lru_cache(maxsize=4)
def _names(statements: tuple[Statement, ...], project: frozenset[str]) -> _Names:
    found = _Names()
    aliases: dict[str, set[Chain]] = defaultdict(set, {"__builtins__": {("builtins",)}})
    for alias, target in (pair for statement in statements for pair in statement.aliases):
        if target[0] not in project:
            aliases[alias].add(target)

    def resolved(chains: Iterable[Chain]) -> set[Chain]:
        full = (target + chain[1:] for chain in chains for target in aliases.get(chain[0], ()))
        return {tuple(name for name in chain if name != "__dict__") for chain in full}

    for statement in statements:
        found.chains |= resolved(statement.uses)
        if statement.words & _IMPORTS_BY_NAME:
            named = (tuple(text.split(".")) for text in statement.strings)
            found.chains |= {chain for chain in named if chain[0] not in project}
        found.targets |= resolved(statement.changes)
        found.mocks |= {chain for chain in statement.mocks if chain[0] not in project}
        found.keys |= {chain[-1] for chain in statement.changes}
        found.class_keys |= {c[-1] for c in statement.changes if c[-2:-1] == ("__class__",)}
    if any(statement.words & _SETS_BY_NAME for statement in statements):
        found.keys |= {text.rpartition(".")[2] for s in statements for text in s.strings}
    found.targets |= found.mocks
    found.exposed = found.chains | {chain[:-1] for chain in found.targets}
    found.chains = {c[:n] for c in found.chains | found.targets for n in range(1, len(c) + 1)}
    found.chains = {c for c in found.chains if not _IGNORED.fullmatch(".".join(c))}
    return found


class _Holder:
    """A library's module, class, object or container, and a copy of what it held."""

    def __init__(self, chain: Chain, value: Any, properties: list[str]) -> None:
        self.chain, self.value, self._properties = chain, value, properties
        self.is_container = isinstance(value, dict | list | set)
        self.saved = dict(self.contents())
        self.is_namespace = not (self.is_container or properties)

    def contents(self) -> Mapping[Any, Any]:
        if isinstance(self.value, list | set):
            return {"": list(self.value) if isinstance(self.value, list) else set(self.value)}
        if isinstance(self.value, dict):
            return dict(dict.items(self.value))
        computed = {}
        for name in self._properties:
            with suppress(Exception):
                item = getattr(self.value, name)
                # A property that makes a new object each time would always seem to have changed.
                if type(item) in SCALARS or item is getattr(self.value, name):
                    computed[name] = item
        attributes = getattr(self.value, "__dict__", {})
        return {**attributes, **computed} if computed else attributes

    def differences(self) -> dict[Any, Any]:
        now, saved = self.contents(), self.saved
        with suppress(Exception):  # An array can't be compared like this, once it is replaced.
            if now == saved:
                return {}
        pairs = ((k, now.get(k, ABSENT), saved.get(k, ABSENT)) for k in {**saved, **now})
        return {
            key: new
            for key, new, old in pairs
            if new is not old and not (type(new) is type(old) in SCALARS and new == old)
        }

    def put(self, key: Any, value: Any) -> None:
        holder = self.value
        if isinstance(holder, list | set):
            holder.clear()
            (holder.extend if isinstance(holder, list) else holder.update)(value)
        elif isinstance(holder, dict):
            dict.pop(holder, key, None) if value is ABSENT else dict.update(holder, {key: value})
        elif value is not ABSENT:
            setattr(holder, key, value)
        elif key in getattr(holder, "__dict__", ()):
            delattr(holder, key)


class LibraryState:
    """The parts of the libraries that one copy of the project names, without its patches."""

    def __init__(self, snapshot: CodeSnapshot) -> None:
        self._snapshot, self._sources = snapshot, 0
        self._names = _Names()
        self._holders: dict[int, _Holder] = {}
        self._others: list[_Holder] = []
        """The holders that are more than a namespace."""
        self._namespaces: list[Mapping[str, Any]] = []
        self._copies: list[dict[str, Any]] = []
        self._seen_imports: dict[str, tuple[int, int]] = {}
        self._found: dict[Chain, Any] = {}
        self._missing: list[Chain] = []
        """The chains whose objects have not been imported yet, with the shortest first."""

    @property
    def is_spoiled(self) -> bool:
        """Whether the project has patched a class that was not watched, which can't be undone."""
        return self._snapshot in _spoiled

    def patches(self) -> Patches:
        """Return the patches that are in force."""
        found = {}
        for holder in self._suspects():
            for key, value in holder.differences().items():
                if isinstance(key, str) and self._is_patch(holder, key, value):
                    found[f"{'.'.join(holder.chain)}:{key}"] = value
                else:
                    holder.saved.pop(key, None)
                    holder.saved.update({} if value is ABSENT else {key: value})
        return self._unnamed_patches() | found

    def since(self, earlier: Patches) -> Patches:
        """Return what has changed since `patches` returned `earlier`."""
        now = self.patches()
        for place in earlier.keys() - now.keys():
            holder, key = self._place(place)
            now[place] = holder.saved.get(key, ABSENT)
        return {
            place: value
            for place, value in sorted(now.items())
            if place not in earlier or not _is_same(place, value, earlier[place])
        }

    def apply(self, patches: Patches) -> None:
        """Patch the libraries, importing them if necessary."""
        for place, value in patches.items():
            holder, key = self._place(place)
            holder.put(key, value)

    def undo(self) -> Patches:
        """Remove the patches that are in force, and return them."""
        patches = self.patches()
        if self._unnamed_patches():
            _spoiled.add(self._snapshot)
        for place in patches:
            holder, key = self._place(place)
            holder.put(key, holder.saved.get(key, ABSENT))
        return patches

    def _accept(self) -> None:
        """Take the libraries to be unpatched now."""
        for holder in self._suspects():
            if holder.differences():
                holder.saved.clear()
                holder.saved.update(holder.contents())
        self.extend()

    def _suspects(self) -> list[_Holder]:
        """Return the holders that may have changed. This runs before every stage call."""
        with suppress(Exception):
            if self._namespaces == self._copies:
                return list(self._others)
        return list(self._holders.values())

    def extend(self) -> None:
        """Start to watch what has been imported since the last call."""
        snapshot = self._snapshot
        if self._sources != len(snapshot.sources):
            modules = frozenset(snapshot.sources)
            statements = tuple(s for m in sorted(modules) for s in snapshot.statements(m) or ())
            self._sources, self._names = len(modules), _names(statements, modules)
            self._missing = sorted(self._names.chains)
        self._missing = [chain for chain in self._missing if not self._find(chain)]

    def import_mocked(self) -> None:
        """Import what the project patches by name, which would otherwise happen unseen."""
        for chain in self._names.mocks.intersection(self._missing):
            with suppress(Exception):
                pkgutil.resolve_name(".".join(chain[:-1]))
        self.extend()

    @contextmanager
    def in_force(self, patches: Patches, outer: "LibraryState | None") -> Iterator[None]:
        """Give the block these patches instead of those of `outer`, and undo all afterwards."""
        held = outer.undo() if outer else {}
        try:
            with self._following_imports():
                self._accept()
                self.apply(patches)
                try:
                    yield
                finally:
                    self.undo()
        finally:
            if outer:
                outer._accept()
                outer.apply(held)

    @contextmanager
    def _following_imports(self) -> Iterator[None]:
        """Watch each library from the moment at which the project has imported it."""
        original = builtins.__import__

        def load(name: str, globals: Any = None, *arguments: Any, **options: Any) -> Any:
            module = original(name, globals, *arguments, **options)
            if globals and globals.get("__name__") in self._snapshot.sources:
                state = len(sys.modules), len(getattr(module, "__dict__", ()))
                if self._seen_imports.get(name) != state:
                    self._seen_imports[name] = state
                    self.extend()
            return module

        builtins.__import__ = load
        try:
            yield
        finally:
            builtins.__import__ = original

    def _find(self, chain: Chain) -> bool:
        """Watch the object at the end of a chain. Return False if it does not exist yet."""
        if len(chain) == 1:
            value = sys.modules.get(chain[0], ABSENT)
        elif (owner := self._found.get(chain[:-1], ABSENT)) is ABSENT:
            return False
        else:
            bases = owner.__mro__ if isinstance(owner, type) else [owner]
            spaces = (getattr(base, "__dict__", {}) for base in bases)
            value = next((space[chain[-1]] for space in spaces if chain[-1] in space), ABSENT)
            if value is ABSENT and any(_is_within(t, chain) for t in self._names.targets):
                with suppress(Exception):  # A library may import an attribute lazily.
                    value = getattr(owner, chain[-1])
            if value is ABSENT and not isinstance(owner, ModuleType):
                return True
        if value is ABSENT or _is_importing(value):
            return False
        self._found[chain] = value
        is_internal = chain[-1].startswith("_") and isinstance(value, dict | list | set)
        is_safe = isinstance(value, ModuleType) and chain not in self._names.exposed
        is_assigned = any(chain in (t, t[:-1]) for t in self._names.targets)
        is_inert = (is_internal or is_safe or isinstance(value, FunctionType)) and not is_assigned
        if not (is_inert or self._is_own(value)):
            self._hold(chain, value)
        return True

    def _hold(self, chain: Chain, value: Any) -> None:
        is_container = isinstance(value, dict | list | set)
        own = () if is_container or isinstance(value, type) else self._names.targets
        keys = [t[-1] for t in own if t[:-1] == chain and t in self._names.chains]
        properties = [key for key in keys if key not in getattr(value, "__dict__", ())]
        has_state = is_container or properties or hasattr(value, "__dict__")
        if has_state and id(value) not in self._holders:
            holder = self._holders[id(value)] = _Holder(chain, value, properties)
            if holder.is_namespace:
                self._namespaces.append(vars(value))
                self._copies.append(holder.saved)
            else:
                self._others.append(holder)

    def _place(self, place: str) -> tuple[_Holder, str]:
        path, _, key = place.partition(":")
        if (chain := tuple(path.split("."))) not in self._found:
            self._found[chain] = pkgutil.resolve_name(path)
        self._hold(chain, self._found[chain])
        return self._holders[id(self._found[chain])], key

    def _is_patch(self, holder: _Holder, key: str, value: Any) -> bool:
        names, chain = self._names, (*holder.chain, key)
        if key == "__import__" or _IGNORED.fullmatch(".".join(chain)):
            return False
        if isinstance(value, ModuleType) and key not in holder.saved:
            return False
        if holder.is_container or self._is_own(value):
            return True
        if chain in names.targets:
            return key in holder.saved or not _is_named(value, key)
        is_lazy = key not in holder.saved and type(value) not in SCALARS
        may_be_set = key in names.keys or holder.chain in names.targets
        return may_be_set and not is_lazy and not _is_named(value, key)

    def _is_own(self, value: Any) -> bool:
        """Return whether a value is the project's code, or an instance of it."""
        if isinstance(value, FunctionType):
            return value.__globals__.get("__name__") in self._snapshot.sources
        cls = value if isinstance(value, type) else type(value)
        return cls.__module__ in self._snapshot.sources

    def _unnamed_patches(self) -> Patches:
        """Return the project's code in libraries' classes that it reaches only through objects."""
        found: Patches = {}
        classes: list[type] = [object] if self._names.class_keys else []
        while classes:
            cls = classes.pop()
            children: list[type] = type.__subclasses__(cls)
            classes += [child for child in children if child.__bases__[0] is cls]
            for key in self._names.class_keys & vars(cls).keys():
                is_new = id(cls) not in self._holders and not self._is_own(cls)
                if is_new and self._is_own(value := vars(cls)[key]):
                    found[f"{cls.__module__}.{cls.__qualname__}:{key}"] = value
        return found


def _is_within(chain: Chain, prefix: Chain) -> bool:
    return len(chain) > len(prefix) and chain[: len(prefix)] == prefix


def _is_importing(value: Any) -> bool:
    spec = vars(value).get("__spec__") if isinstance(value, ModuleType) else None
    return bool(getattr(spec, "_initializing", False))


def _is_named(value: Any, key: str) -> bool:
    """Return whether a value is what a library would put under this name, as in a lazy import."""
    return callable(value) and getattr(value, "__name__", None) == key


def _is_same(place: str, value: Any, other: Any) -> bool:
    return value is other or ((place.endswith(":") or type(value) in SCALARS) and value == other)
