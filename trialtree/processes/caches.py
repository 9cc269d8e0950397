"""Notes what the project's `functools` caches return, since a cache does not show its results."""

import functools
from collections import deque
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

from trialtree.processes import summary
from trialtree.processes.summary import Summary
from trialtree.values.encoding import SCALARS

MAX_RESULTS = 64
"""The number of a cache's latest results that are checked for changes."""

_lru_cache = functools.lru_cache
_importing: list["CachedResults"] = []


class CachedResults:
    """The mutable results in the caches of a set of modules, as they were first returned."""

    def __init__(self, modules: Container[str]) -> None:
        self.modules = modules
        self._results: dict[tuple[str, str], deque[tuple[Any, Summary]]] = {}

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Watch the caches that the block creates."""
        before, tools = functools.lru_cache, vars(functools)
        tools["lru_cache"] = _watched_lru_cache
        _importing.append(self)
        try:
            yield
        finally:
            _importing.pop()
            tools["lru_cache"] = before

    def changed(self, names: frozenset[tuple[str, str]]) -> Iterator[tuple[str, Any, Summary]]:
        """Yield the place, the value and the first summary of each result that has changed."""
        for name in sorted(names.intersection(self._results)):
            for value, first in list(self._results[name]):
                if summary.of(value, self.modules) != first:
                    yield ":".join(name), value, first

    def forget(self, cache: Any) -> None:
        """Drop the results of a cache that has been emptied."""
        self._results.pop(_name_of(cache), None)

    def noting(self, function: FunctionType) -> Callable[..., Any]:
        """Return a function that calls this one and notes its result."""

        def noted(*arguments: Any, **options: Any) -> Any:
            if type(value := function(*arguments, **options)) not in SCALARS:
                results = self._results.setdefault(_name_of(function), deque(maxlen=MAX_RESULTS))
                results.append((value, summary.of(value, self.modules)))
            return value

        return noted


def _name_of(function: Any) -> tuple[str, str]:
    return function.__module__, getattr(function, "__qualname__", "").partition(".")[0]


@functools.wraps(_lru_cache)
def _watched_lru_cache(maxsize: Any = 128, typed: bool = False) -> Any:
    """Do what `lru_cache` does. A library that is imported meanwhile may keep this function."""
    if callable(maxsize):
        return _watched_lru_cache(typed=typed)(maxsize)
    cached = _lru_cache(maxsize, typed)

    def decorate(function: Any) -> Any:
        is_function = bool(_importing) and isinstance(function, FunctionType)
        if is_function and function.__module__ in _importing[-1].modules:
            return functools.update_wrapper(cached(_importing[-1].noting(function)), function)
        return cached(function)

    return decorate
