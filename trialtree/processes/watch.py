"""A quick proof that globals are unchanged, which saves hashing them before every stage call."""

import gc
import re
from collections.abc import Callable
from itertools import chain, repeat
from operator import is_
from typing import Any

_IMMUTABLE = (str, int, float, bool, bytes, type(None), object, re.Pattern)
_CONTAINERS = (dict, list, set, tuple, frozenset)


class Watch:
    """Remembers which objects some globals refer to, directly or through containers and code."""

    def __init__(self, contents: Callable[[Any], Any]) -> None:
        """`contents` gives an object's mutable parts, or `NotImplemented` if it can't."""
        self._contents = contents
        self._namespaces: list[dict[str, Any]] = []
        self._names: list[str] = []
        self._holders: dict[int, Any] = {}
        self._dicts: list[dict[Any, Any]] = []
        self._separated: list[Any] = []
        self._before: list[Any] = []

    def add(self, namespace: dict[str, Any], name: str) -> bool:
        """Watch a global. Return False if it can change in place unseen, as an array can."""
        queue: list[Any] = [namespace.get(name)]
        holders, seen = [], {}
        while queue:
            if type(value := queue.pop()) in _IMMUTABLE or id(value) in seen:
                continue
            seen[id(value)] = value
            if type(value) in _CONTAINERS:
                holders.append(value)
                queue += [*value, *value.values()] if type(value) is dict else value
            elif (parts := self._contents(value)) is NotImplemented:
                return False
            elif parts is not None:
                own = vars(value)
                holders += [value, *(gc.get_referents(own) if isinstance(value, type) else [own])]
                holders += getattr(value, "__closure__", None) or ()
                queue.append(parts)
        self._namespaces.append(namespace)
        self._names.append(name)
        self._holders |= {id(holder): holder for holder in holders}
        return True

    def start(self) -> None:
        """Take the present as the state to compare with."""
        self._dicts = [holder for holder in self._holders.values() if type(holder) is dict]
        self._separated = list(chain.from_iterable(zip(self._holders.values(), repeat([self]))))
        self._before = self._referents()

    def holds(self) -> bool:
        """Return whether everything still refers to the very same objects."""
        now = self._referents()
        return len(now) == len(self._before) and all(map(is_, now, self._before))

    def _referents(self) -> list[Any]:
        # This object stands for an absent global, and separates the holders' referents.
        return [
            *map(dict.get, self._namespaces, self._names, repeat(self)),
            *gc.get_referents(*self._separated),
            *chain.from_iterable(self._dicts),  # The collector skips keys that are text.
        ]
