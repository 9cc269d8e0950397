"""Logs what the kernel can't see of Python code: the variables and modules that it looks up.

Programs that a stage starts import this module too, perhaps in another environment, so it needs
only Python 3.8 and its standard library. All processes append to the supervisor's log. Each line
is a JSON list: the kind of event, a name or absolute path, and the details.
"""

from __future__ import annotations

import functools
import importlib
import importlib.machinery
import json
import os
import posix
import sys
from collections.abc import Iterator, Sequence
from typing import Any

LOG_VARIABLE = "TRIALTREE_TRACE"
served: set[str] = set()
"""The files of the modules that this process has loaded from a code snapshot."""

_ENGINE = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))) + os.sep
_LIBRARY = [os.path.join(_ENGINE, name, "") for name in ("core", "values")]
"""The engine's packages that a stage calls as it would the standard library."""
_STANDARD = os.path.dirname(os.__file__) + os.sep
_FINDS_MODULES = ("importlib", "_frozen_importlib", "pkg_resources", "setuptools._vendor")
_UNLISTED, _HOOKED = "/./.", "/proc/trialtree/hooked/"
"""Paths that have a meaning for the supervisor."""
_active: list[Trace] = []


class Trace:
    """Appends this process's events to the log at `path`. Only the latest trace is active."""

    def __init__(self, path: str, lookups: bool = True) -> None:
        self.path, self.lookups = path, lookups
        self.assigned: set[str] = set()
        """The environment variables that project code has changed."""
        self._seen: set[tuple[Any, ...]] = set()

    def start(self) -> None:
        """Make this the active trace of a process that runs stages or trials."""
        _watch_lookups()
        _watch_engine()
        _active.append(self)

    def stop(self) -> None:
        """Make the previous trace the active one again."""
        _active.remove(self)

    def log(self, *event: Any) -> None:
        """Append an event, unless this process has logged the same one before."""
        if event not in self._seen:
            self._seen.add(event)
            try:
                descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND)
            except OSError:
                return  # This program has outlived the stage that started it.
            try:
                os.write(descriptor, (json.dumps(event) + "\n").encode())
            finally:
                os.close(descriptor)


def trace_program(path: str) -> None:
    """Trace this whole process, which a step or a stage has started."""
    loader: Any = importlib.machinery.SourceFileLoader
    cached, trace = loader.get_code, Trace(path)

    def get_code(self: Any, name: str) -> Any:
        if _file_kind(self.path) != "project":
            return cached(self, name)
        trace.log("code", os.path.abspath(self.path))
        # Python trusts a .pyc file even after an edit that keeps the size and the second.
        return self.source_to_code(self.get_data(self.path), self.path)

    loader.get_code = get_code
    if script := getattr(sys, "argv", [""])[0]:
        trace.log("code", os.path.abspath(script))
    sys.meta_path.insert(0, _Finder())
    _watch_lookups()
    _active.append(trace)
    os.access(_HOOKED, os.F_OK)


class _Finder:
    """Finds nothing, but logs where a module is looked for, since a new file there would count."""

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> None:
        if _active and _active[-1].lookups and name not in sys.builtin_module_names:
            folders = sys.path if path is None else [p for p in path if _file_kind(p) == "project"]
            places = tuple(os.path.abspath(f) for f in folders if isinstance(f, str))
            if places:
                _active[-1].log("sought", name.rpartition(".")[2], places)

    def invalidate_caches(self) -> None:
        """Do nothing. Python calls this on every finder."""


@functools.lru_cache(maxsize=None)  # noqa: UP033
def _watch_lookups() -> None:
    """Wrap the functions that read variables and list folders. This is permanent."""
    environment: Any = type(os.environ)
    get, iterate, list_folder = environment.__getitem__, environment.__iter__, os.listdir
    listed: dict[Any, Any] = {}

    def getitem(self: Any, name: Any) -> Any:
        # Copying the environment looks up the very objects that iterating it has given.
        is_lookup = isinstance(name, (str, bytes)) and listed.pop(name, None) is not name
        if is_lookup and _active and _active[-1].lookups:
            _active[-1].log("variable", os.fsdecode(name))
        return get(self, name)

    def iter_names(self: Any) -> Iterator[Any]:
        for name in iterate(self):
            listed[name] = name
            yield name

    def listdir(path: Any = None) -> Any:
        caller = str(sys._getframe(1).f_globals.get("__name__"))
        if caller.startswith(_FINDS_MODULES) and "resources." not in caller:
            return list_folder(path + _UNLISTED if isinstance(path, str) and path else path)
        return list_folder(path)

    environment.__getitem__, environment.__iter__ = getitem, iter_names
    # Old versions of pathlib store os.listdir in a class, where a function would become a method.
    os.listdir = posix.listdir = functools.update_wrapper(functools.partial(listdir), list_folder)
    os.supports_fd.add(os.listdir)


@functools.lru_cache(maxsize=None)  # noqa: UP033
def _watch_engine() -> None:
    """Watch what the analysis of a stage's code can't foresee. This is permanent."""
    load = importlib.import_module

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "pickle.find_class":
            _imported(":".join(arguments))
        elif event == "trialtree.import":
            _imported(*arguments)
        elif event == "trialtree.depends_on" and _active:
            base = None if os.path.isabs(arguments[0]) else os.getcwd()
            _active[-1].log("declared", os.path.abspath(arguments[0]), None, base)
        elif event in ("os.putenv", "os.unsetenv") and _active and _caller() == "project":
            _active[-1].assigned.add(os.fsdecode(arguments[0]))

    @functools.wraps(load)
    def import_module(name: str, package: str | None = None) -> Any:
        module = load(name, package)
        _imported(getattr(module, "__name__", name))
        return module

    sys.addaudithook(hook)
    importlib.import_module = import_module
    sys.meta_path.append(_Finder())  # As the last, it is asked only for what is missing.


def _imported(reference: str) -> None:
    if _active and (caller := _caller()):
        file = getattr(sys.modules.get(reference.partition(":")[0]), "__file__", None)
        if caller == "project" or file in served or _file_kind(file or "<") == "project":
            _active[-1].log("import", reference)


def _caller() -> str | None:
    """Return who makes a call: the `project`, a `library` on its behalf, or None."""
    frame, caller = sys._getframe(), "project"
    while frame:
        file = frame.f_code.co_filename
        if file in served or (kind := _file_kind(file)) == "project":
            return caller
        if kind == "engine" or (file.startswith("<frozen importlib") and caller == "library"):
            return None
        caller = "library" if kind == "library" else caller
        frame = frame.f_back  # type: ignore[assignment]
    return "library"


@functools.lru_cache(maxsize=None)  # noqa: UP033
def _file_kind(file: str) -> str:
    if file == __file__ or file.startswith(("<", *_LIBRARY)):
        return "standard"
    if file.startswith(_ENGINE):
        return "engine"
    if "-packages" + os.sep in file:
        return "library"
    return "standard" if file.startswith(_STANDARD) else "project"
