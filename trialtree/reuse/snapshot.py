"""A copy of the project's source that is fixed for a sweep, and the fingerprints of its parts."""

import importlib.util
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from trialtree.core import redaction
from trialtree.errors import InputError
from trialtree.reuse import libraries, revision, supervision, syntax
from trialtree.reuse.reach import Analysis, Reach
from trialtree.reuse.revision import Revision
from trialtree.values import codec

Texts = Mapping[str, Mapping[str, str]]
"""The `path` and `text` of each module, by module name."""
_masked = lru_cache(maxsize=4096)(redaction.masked)


@dataclass(frozen=True)
class Source:
    """A project module's file and text. A package without an `__init__.py` has neither."""

    path: str = ""
    text: str = ""

    @classmethod
    def read(cls, path: str, at: Revision | None = None) -> "Source":
        """Return the source that is in a file now, or in a revision."""
        with supervision.paused():
            return cls(path, importlib.util.decode_source((at or Revision()).read(path)))

    @classmethod
    def restored(cls, stored: Mapping[str, str]) -> "Source":
        """Return the source that `stored` gave. One with a credential is read from its file."""
        path, withheld = stored["path"], stored.get("withheld")
        if withheld and source_digest(path) != withheld:
            raise InputError(
                f"{path} has changed, and could not be stored because it holds a credential. "
                "Restore it, or run the sweep file itself. Read the key from the environment."
            )
        return cls.read(path) if withheld else cls(path, stored["text"])

    def stored(self) -> dict[str, str]:
        """Return the `path` and `text`, without any credential."""
        with supervision.paused():
            text = _masked(self.text)
        return {"path": self.path, "text": text} | (
            {"withheld": self.digest} if text != self.text else {}
        )

    @property
    def digest(self) -> str:
        """A hash of the text."""
        return codec.digest(self.text)[:32]


def source_digest(path: str, at: Revision | None = None) -> str:
    """Return the hash of the source in a file, or "" if it can't be read."""
    try:
        return Source.read(path, at).digest
    except (OSError, SyntaxError, UnicodeError):
        return ""


class CodeSnapshot:
    """The source of the project's modules as it was when first read.

    A project module is one that is not an installed library, or is part of `trainables` or of the
    trainable's own package. Every process of a sweep runs the snapshot's text, so files can be
    edited while it runs. Modules in `stored` are taken from there, whatever their files contain.
    """

    def __init__(self, root: str, stored: Texts | None = None) -> None:
        self.root = root
        """The name of the trainable's module."""
        self.revision = revision.current()
        self.imported: tuple[str, ...] = ()
        """The project modules that importing the trainable runs, in order."""
        self.sources: dict[str, Source] = {}
        self._packages = {root.partition(".")[0], "trainables"}
        self._missing: set[str] = set()
        """The names that the analysis has found not to be project modules."""
        self._versions: dict[str, dict[str, str]] = {}
        self._contents: dict[str, str] = {}
        self._statements: dict[str, tuple[syntax.Statement, ...]] = {}
        self._reaches: dict[frozenset[str], tuple[Reach, str]] = {}
        self._analysis: Analysis | None = None
        self._settled: frozenset[str] = frozenset()
        """The modules that every copy of this snapshot is sure to have."""
        self.adopt(stored or {})
        self.add(root)

    def __getstate__(self) -> dict[str, Any]:
        state = {k: v.copy() if isinstance(v, dict | set) else v for k, v in vars(self).items()}
        return state | {"_analysis": None}

    def settle(self, imported: Sequence[str]) -> None:
        """Finish the snapshot after the trainable's import, which may have extended `sys.path`."""
        self.imported = tuple(imported)
        self._missing.clear()
        self._forget_analysis()
        for name in (self.root, *imported):
            self.add(name)
        self._settled = frozenset(self.sources)

    def adopt(self, texts: Texts) -> bool:
        """Use these texts from now on. Return whether any replaces a different one."""
        replaced, texts = False, {n: m for n, m in texts.items() if not n.startswith("./")}
        for name, module in texts.items():
            source = Source.restored(module)
            replaced |= self.sources.get(name, source) != source
            if self.sources.get(name) != source or name in self._missing:
                self.sources[name] = source
                self._missing -= {name, *_parents(name)}
                self._statements.pop(name, None)
                self._forget_analysis()
        for parent in {parent for name in texts for parent in _parents(name)}:
            self.sources.setdefault(parent, Source())
        return replaced

    def add(self, root: str) -> tuple[set[str], set[str]]:
        """Read all that a module may import. Return the project modules and the other modules."""
        own: set[str] = set()
        others: set[str] = set()
        queue = [root]
        while queue:
            if (name := queue.pop()) in own:
                continue
            queue += _parents(name)
            if (statements := self.statements(name)) is not None:
                own.add(name)
                queue += {n for s in statements for n in s.loads | s.lazy_loads}
            elif self.statements(name.partition(".")[0]) is None:
                others.add(name)
        return own, others

    def statements(self, name: str) -> tuple[syntax.Statement, ...] | None:
        """Return the statements of a project module, or None for any other name."""
        if name in self._missing:
            return None
        if name not in self._statements:
            if (source := self.source(name)) is None:
                self._missing.add(name)
                return None
            package = name if source.path.endswith("__init__.py") else name.rpartition(".")[0]
            self._statements[name] = syntax.statements(source.text, source.path, package)
        return self._statements[name]

    def source(self, name: str, path: Sequence[str] | None = None) -> Source | None:
        """Return a project module's source, or None. `path` is its package's, if that is known."""
        top = name.partition(".")[0]
        # Most imports are of a library's parts, and pausing for each would be slow.
        if name not in self.sources and (top == name or path is None or top in self.sources):
            with supervision.paused():
                spec = self._locate(name, path)
            if spec and spec.origin is None:
                self.sources[name] = Source()
            elif spec and spec.origin and spec.origin.endswith(".py"):
                self.sources[name] = Source.read(spec.origin, self.revision)
        return self.sources.get(name)

    def reach(self, references: Iterable[str]) -> Reach:
        """Return the code that the references can run. See `Analysis.reach`."""
        return self._analysed(frozenset(references))[0]

    def has_effects(self, name: str) -> bool:
        """Return whether importing a project module may do more than define its names."""
        return any(self._analyser().has_effect(name, s) for s in self.statements(name) or ())

    def agrees_with(self, earlier: Texts) -> bool:
        """Return whether the modules in both snapshots differ only in comments and layout."""
        return all(
            _digests(self.sources[name].stored()["text"]) == _digests(old["text"])
            for name, old in earlier.items()
            if name in self.sources and self.sources[name].stored()["text"] != old["text"]
        )

    def fingerprint(self, references: Iterable[str]) -> str:
        """Return a hash of the code that the references can run, and of the libraries it uses."""
        return self._analysed(frozenset(references))[1]

    def versions(self, modules: Iterable[str]) -> dict[str, str]:
        """Return the version of each library that these modules compute with."""
        found: dict[str, str] = {}
        for top in libraries.computing(modules):
            if top not in self._packages:
                if top not in self._versions:
                    self._versions[top] = libraries.versions(top)
                found |= self._versions[top]
        return found

    def libraries(self, modules: Iterable[str]) -> dict[str, str]:
        """Return the same as `versions`, with a hash of the files where a version is no proof."""
        found: dict[str, str] = {}
        for top in libraries.computing(modules):
            versions = self.versions([top])
            if top not in self._contents:
                self._contents[top] = libraries.contents(top, self._versions.get(top, ()))[:8]
            build = f" (files {self._contents[top]})" if self._contents[top] else ""
            if own := self._versions.get(top) or ({top: "unversioned"} if build else {}):
                found |= versions | {name: version + build for name, version in own.items()}
        return dict(sorted(found.items()))

    def texts(self, names: Iterable[str] | None = None) -> dict[str, dict[str, str]]:
        """Return the `path` and `text` of these project modules, or of all of them."""
        chosen = sorted(self.sources if names is None else names)
        return {name: self.sources[name].stored() for name in chosen if self.sources[name].path}

    def late_texts(self, names: Iterable[str]) -> dict[str, dict[str, str]]:
        """Return the texts of those modules that were not found by following the imports."""
        return self.texts(set(names) - self._settled)

    def _analysed(self, references: frozenset[str]) -> tuple[Reach, str]:
        if references not in self._reaches:
            reach = self._analyser().reach(sorted(references))
            with supervision.paused():
                versions = self.libraries(reach.libraries)
            parts = [reach.code, reach.order[1:] and reach.order, versions]
            self._reaches[references] = reach, codec.digest(parts)
        return self._reaches[references]

    def _analyser(self) -> Analysis:
        self._analysis = self._analysis or Analysis(
            self.statements, lambda name: self.sources[name].text, self.imported
        )
        return self._analysis

    def _forget_analysis(self) -> None:
        self._reaches, self._analysis = {}, None

    def _locate(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        """Locate a project module without importing anything. Return None for other modules."""
        top, *rest = name.split(".")
        if top in libraries.ALWAYS or top == "__main__":
            return None
        if rest and top not in self.sources and (path is not None or not self.source(top)):
            return None
        if path is not None:
            return self.revision.module(name, path, PathFinder.find_spec(name, path))
        # importlib.util.find_spec trusts sys.modules, where lazy packages leave no spec.
        finders = (f for f in sys.meta_path if not hasattr(f, "snapshot"))
        spec = next(filter(None, (finder.find_spec(top, None) for finder in finders)), None)
        spec = self.revision.module(top, sys.path, spec)
        if spec is None:
            return None
        places = [*(spec.submodule_search_locations or ()), spec.origin]
        if not places[0]:
            return None
        if top not in self._packages and libraries.holds_libraries(Path(places[0]).parent):
            return None
        for part in rest:
            if spec is None or spec.submodule_search_locations is None:
                return None
            folders = list(spec.submodule_search_locations)
            spec = self.revision.module(part, folders, PathFinder.find_spec(part, folders))
        return spec


def _digests(text: str) -> list[str]:
    return [s.digest for s in syntax.statements(text, "", "a.b.c.d") if "__doc__" not in s.binds]


def _parents(name: str) -> Iterator[str]:
    while name := name.rpartition(".")[0]:
        yield name
