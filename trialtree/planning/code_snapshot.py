"""Fingerprints of the code that a stage depends on, and a copy that is fixed for a sweep."""

import ast
import gc
import importlib.metadata
import importlib.util
import linecache
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType

from trialtree.core import codec

# The libraries that each library computes with. A stage depends on them without importing them.
_COMPUTES_WITH = {
    "adapters": ("transformers", "tokenizers", "torch"),
    "deepspeed": ("torch",),
    "rouge_score": ("nltk",),
    "transformers": ("tokenizers", "torch"),
}

Texts = Mapping[str, Mapping[str, str]]
"""The `path` and `text` of each module, by module name."""


@dataclass(frozen=True)
class _Module:
    """A project module's source, the hash of its syntax, and the modules that it imports."""

    path: str
    text: str
    syntax: str
    imports: frozenset[str]


class CodeSnapshot:
    """The source of the project's modules as it was when first read.

    A project module is one that is not an installed library, or is part of `trainables` or of the
    trainable's own package. When installed as an import hook, the snapshot makes a process run
    exactly the text that was hashed, so files can be edited while a sweep runs.

    Modules in `stored` are taken from there, whatever their files contain now.
    """

    def __init__(self, root: str, stored: Texts | None = None) -> None:
        self._packages = {root.partition(".")[0], "trainables"}
        self._modules: dict[str, _Module | None] = {}
        self._versions: dict[str, dict[str, str]] = {}
        self._fingerprints: dict[str, str] = {}
        self._folders: set[str] = set()
        """The names of the packages that contain any of the modules."""
        names = {name for module in stored or () for name in (module, *_parents(module))}
        for name, module in (stored or {}).items():
            self._modules[name] = _parsed(name, module["path"], module["text"], names.__contains__)
        self.add(root)

    def add(self, root: str) -> str:
        """Capture all the project code that importing `root` runs, and return its fingerprint."""
        if root not in self._fingerprints:
            self.fingerprint(root)
            while packages := self._parent_packages() - self._folders:
                self._folders |= packages
                for package in packages:
                    self._reachable(package)
        return self._fingerprints[root]

    def fingerprint(self, name: str) -> str:
        """Return a hash of the module's syntax and of all that it imports, directly or not.

        Project modules count by their syntax, and libraries by their version. A package's
        `__init__.py` counts only if something is imported from it. Otherwise, one that exports the
        trainable would make every stage depend on every other.
        """
        if name not in self._fingerprints:
            syntax = list(self.syntax(name).items())
            self._fingerprints[name] = codec.digest([syntax, self.libraries(name)])
        return self._fingerprints[name]

    def syntax(self, name: str) -> dict[str, str]:
        """Return the syntax hash of the module and of each project module that it depends on."""
        return {n: module.syntax for n, module in self._reachable(name).items() if module}

    def libraries(self, name: str) -> dict[str, str]:
        """Return the version of each library that the module depends on."""
        tops = {n.partition(".")[0] for n, module in self._reachable(name).items() if not module}
        tops |= {other for top in tops for other in _COMPUTES_WITH.get(top, ())}
        versions: dict[str, str] = {}
        for top in sorted(tops - self._packages - {"trialtree", "typing_extensions"}):
            if top not in self._versions:
                self._versions[top] = _versions(top)
            versions |= self._versions[top]
        return versions

    def texts(self) -> dict[str, dict[str, str]]:
        """Return the `path` and `text` of each project module in the snapshot."""
        modules = sorted((name, module) for name, module in self._modules.items() if module)
        return {name: {"path": module.path, "text": module.text} for name, module in modules}

    def agrees_with(self, earlier: Texts) -> bool:
        """Return whether the modules in both snapshots differ only in comments and layout."""
        return all(
            current.text == old["text"] or current.syntax == _syntax(ast.parse(old["text"]))
            for name, old in earlier.items()
            if (current := self._modules.get(name))
        )

    def preload(self, name: str) -> None:
        """Import all that the module depends on, so that no stage's time includes the imports."""
        gc.disable()  # Collection would take a sixth of the time, and free almost nothing.
        try:
            for module in self._reachable(name):
                # An optional import may fail. A required one will fail again inside the stage.
                with suppress(Exception):
                    importlib.import_module(module)
        finally:
            gc.enable()

    def install(self) -> None:
        """Install this snapshot as an import hook, unless a snapshot is installed already."""
        if not any(isinstance(finder, CodeSnapshot) for finder in sys.meta_path):
            sys.meta_path.insert(0, self)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        """Return the import spec of a module in the snapshot, or None for any other module."""
        if not (module := self._modules.get(name)):
            if name in self._folders and name in self._modules:
                # This package has no `__init__.py`, and its folder may no longer exist.
                return PathFinder.find_spec(name, path) or ModuleSpec(name, None, is_package=True)
            return None
        loader = _FixedLoader(name, module)
        return importlib.util.spec_from_file_location(name, module.path, loader=loader)

    def _parent_packages(self) -> set[str]:
        return {p for name, module in self._modules.items() if module for p in _parents(name)}

    def _reachable(self, name: str) -> dict[str, _Module | None]:
        """Return the module and all that it imports, directly or not. Libraries map to None."""
        found: dict[str, _Module | None] = {}
        queue = [name]
        while queue:
            if (name := queue.pop()) not in found:
                module = found[name] = self._module(name)
                if module:
                    queue += module.imports
        return dict(sorted(found.items()))

    def _module(self, name: str) -> _Module | None:
        if name not in self._modules:
            spec = self._project_spec(name)
            origin = spec.origin if spec else None
            if origin and origin.endswith(".py"):
                self._modules[name] = self._read(name, origin)
            else:
                self._modules[name] = None
        return self._modules[name]

    def _project_spec(self, name: str) -> ModuleSpec | None:
        """Locate a project module without importing anything. Return None for other modules."""
        top, *rest = name.split(".")
        if top == "trialtree" or top in sys.stdlib_module_names:
            return None
        # importlib.util.find_spec trusts sys.modules, where lazy packages leave no spec.
        spec = next(filter(None, (finder.find_spec(top, None) for finder in sys.meta_path)), None)
        if spec is None or (top not in self._packages and _is_installed(spec)):
            return None
        for part in rest:
            if spec is None or spec.submodule_search_locations is None:
                return None
            spec = PathFinder.find_spec(part, list(spec.submodule_search_locations))
        return spec

    def _read(self, name: str, path: str) -> _Module:
        text = importlib.util.decode_source(Path(path).read_bytes())
        return _parsed(name, path, text, self._project_spec)


def _parents(name: str) -> Iterator[str]:
    while name := name.rpartition(".")[0]:
        yield name


def _parsed(name: str, path: str, text: str, is_project: Callable[[str], object]) -> _Module:
    tree = ast.parse(text, path)
    package = name if Path(path).name == "__init__.py" else name.rpartition(".")[0]
    imports = frozenset(_imports(tree, package, is_project))
    return _Module(path, text, _syntax(tree), imports)


def _imports(tree: ast.AST, package: str, is_project: Callable[[str], object]) -> Iterator[str]:
    """Yield the modules that `tree` imports, including those imported inside functions."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                child = f"{base}.{alias.name}"
                yield child if is_project(child) else base


def _syntax(tree: ast.AST) -> str:
    return codec.digest(ast.dump(_WithoutDocstrings().visit(tree)))


class _WithoutDocstrings(ast.NodeTransformer):
    """A transformer that drops all docstrings, and any `pass` that a docstring could replace."""

    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node

    def visit_Pass(self, node: ast.Pass) -> None:
        return None


class _FixedLoader(SourceFileLoader):
    """A loader that runs the snapshot's text instead of the file's."""

    def __init__(self, name: str, module: _Module) -> None:
        super().__init__(name, module.path)
        self.text = module.text

    def get_source(self, fullname: str | None) -> str:
        return self.text

    def get_code(self, fullname: str | None) -> CodeType:
        # Tracebacks and `inspect` read source through linecache, which never reloads
        # an entry that has no modification time.
        linecache.cache[self.path] = (len(self.text), None, self.text.splitlines(True), self.path)
        return compile(self.text, self.path, "exec", dont_inherit=True)


def _is_installed(spec: ModuleSpec) -> bool:
    """Return whether the module belongs to an installed library."""
    where = spec.origin or next(iter(spec.submodule_search_locations or ()), "")
    roots = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    # Another environment's libraries may be on the path too, as is common on clusters.
    in_site_packages = not {"site-packages", "dist-packages"}.isdisjoint(Path(where).parts)
    return in_site_packages or any(Path(where).is_relative_to(root) for root in roots)


def _versions(top: str) -> dict[str, str]:
    """Return the version of each distribution that provides a top-level module."""
    if top in sys.stdlib_module_names:
        return {}
    try:
        return {top: importlib.metadata.version(top)}
    except importlib.metadata.PackageNotFoundError:
        names = sorted(_distributions().get(top, ()))
        return {name: importlib.metadata.version(name) for name in names}


_distributions = cache(importlib.metadata.packages_distributions)
