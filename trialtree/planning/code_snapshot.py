"""The code that a stage depends on: its fingerprint, and a copy that stays fixed for a sweep."""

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

# Libraries that compute for another, so that a stage depends on them without importing them.
_COMPUTES_WITH = {
    "adapters": ("transformers", "tokenizers", "torch"),
    "deepspeed": ("torch",),
    "rouge_score": ("nltk",),
    "transformers": ("tokenizers", "torch"),
}

Texts = Mapping[str, Mapping[str, str]]
"""The `path` and `text` of modules, by name."""


@dataclass(frozen=True)
class _Module:
    path: str
    text: str
    syntax: str
    imports: frozenset[str]


class CodeSnapshot:
    """The project's modules as they were when first read.

    A module is the project's if it is no installed library, or is part of `trainables` or of the
    trainable's own package. Installed as an import hook, this makes a process run the very text
    that was hashed, so files can be edited while a sweep runs.

    Modules among the `stored` texts are taken from there, whatever their files now hold.
    """

    def __init__(self, root: str, stored: Texts | None = None) -> None:
        self._packages = {root.partition(".")[0], "trainables"}
        self._modules: dict[str, _Module | None] = {}
        self._versions: dict[str, dict[str, str]] = {}
        self._fingerprints: dict[str, str] = {}
        self._folders: set[str] = set()
        """The packages that hold any of the modules."""
        names = {name for module in stored or () for name in (module, *_parents(module))}
        for name, module in (stored or {}).items():
            self._modules[name] = _parsed(name, module["path"], module["text"], names.__contains__)
        self.add(root)

    def add(self, root: str) -> str:
        """Fix the text of all that importing the module runs, and return its fingerprint."""
        if root not in self._fingerprints:
            self.fingerprint(root)
            while packages := self._enclosing() - self._folders:
                self._folders |= packages
                for package in packages:
                    self._reach(package)
        return self._fingerprints[root]

    def fingerprint(self, name: str) -> str:
        """A hash of the module's syntax, that of the project modules it imports, and libraries.

        A package's `__init__` counts only if something is imported from it. Otherwise one that
        exports the trainable would tie every stage to every other.
        """
        if name not in self._fingerprints:
            own = list(self.syntax(name).items())
            self._fingerprints[name] = codec.digest([own, self.libraries(name)])
        return self._fingerprints[name]

    def syntax(self, name: str) -> dict[str, str]:
        """The hash of each project module that the module reaches."""
        return {n: module.syntax for n, module in self._reach(name).items() if module}

    def libraries(self, name: str) -> dict[str, str]:
        """The version of each library that the module reaches."""
        tops = {n.partition(".")[0] for n, module in self._reach(name).items() if not module}
        tops |= {other for top in tops for other in _COMPUTES_WITH.get(top, ())}
        versions: dict[str, str] = {}
        for top in sorted(tops - self._packages - {"trialtree", "typing_extensions"}):
            if top not in self._versions:
                self._versions[top] = _versions(top)
            versions |= self._versions[top]
        return versions

    def texts(self) -> dict[str, dict[str, str]]:
        """The `path` and `text` of each project module that was read."""
        modules = sorted((name, module) for name, module in self._modules.items() if module)
        return {name: {"path": module.path, "text": module.text} for name, module in modules}

    def agrees_with(self, earlier: Texts) -> bool:
        """Whether the modules that both have are the same, but for comments and layout."""
        return all(
            ours.text == theirs["text"] or ours.syntax == _syntax(ast.parse(theirs["text"]))
            for name, theirs in earlier.items()
            if (ours := self._modules.get(name))
        )

    def preload(self, name: str) -> None:
        """Import all that the module reaches, so that no stage is charged for the time."""
        gc.disable()  # It would take a sixth of the time, and find next to nothing.
        try:
            for module in self._reach(name):
                # An optional import may fail. One that is needed fails again within the stage.
                with suppress(Exception):
                    importlib.import_module(module)
        finally:
            gc.enable()

    def install(self) -> None:
        """From now on, import the project's modules from this copy."""
        if not any(isinstance(finder, CodeSnapshot) for finder in sys.meta_path):
            sys.meta_path.insert(0, self)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        if not (module := self._modules.get(name)):
            if name in self._folders and name in self._modules:
                # A package without an `__init__`, whose folder may be gone.
                return PathFinder.find_spec(name, path) or ModuleSpec(name, None, is_package=True)
            return None
        loader = _FixedLoader(name, module)
        return importlib.util.spec_from_file_location(name, module.path, loader=loader)

    def _enclosing(self) -> set[str]:
        return {p for name, module in self._modules.items() if module for p in _parents(name)}

    def _reach(self, name: str) -> dict[str, _Module | None]:
        found: dict[str, _Module | None] = {}
        queue = [name]
        while queue:
            if (name := queue.pop()) not in found:
                module = found[name] = self._module(name)
                queue += module.imports if module else ()
        return dict(sorted(found.items()))

    def _module(self, name: str) -> _Module | None:
        if name not in self._modules:
            spec = self._own_spec(name)
            origin = spec.origin if spec else None
            is_source = origin and origin.endswith(".py")
            self._modules[name] = self._read(name, origin) if origin and is_source else None
        return self._modules[name]

    def _own_spec(self, name: str) -> ModuleSpec | None:
        """Where a project module lies, found without importing anything."""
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
        return _parsed(name, path, text, self._own_spec)


def _parents(name: str) -> Iterator[str]:
    while name := name.rpartition(".")[0]:
        yield name


def _parsed(name: str, path: str, text: str, is_own: Callable[[str], object]) -> _Module:
    tree = ast.parse(text, path)
    package = name if Path(path).name == "__init__.py" else name.rpartition(".")[0]
    imports = frozenset(_imports(tree, package, is_own))
    return _Module(path, text, _syntax(tree), imports)


def _imports(tree: ast.AST, package: str, is_own: Callable[[str], object]) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                child = f"{base}.{alias.name}"
                yield child if is_own(child) else base


def _syntax(tree: ast.AST) -> str:
    return codec.digest(ast.dump(_WithoutProse().visit(tree)))


class _WithoutProse(ast.NodeTransformer):
    """Drops docstrings, those of fields too, and the `pass` that may stand in for one."""

    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node

    def visit_Pass(self, node: ast.Pass) -> None:
        return None


class _FixedLoader(SourceFileLoader):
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
    where = spec.origin or next(iter(spec.submodule_search_locations or ()), "")
    roots = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    # Another environment's libraries may be on the path too, as a cluster's modules often are.
    borrowed = not {"site-packages", "dist-packages"}.isdisjoint(Path(where).parts)
    return borrowed or any(Path(where).is_relative_to(root) for root in roots)


def _versions(top: str) -> dict[str, str]:
    if top in sys.stdlib_module_names:
        return {}
    try:
        return {top: importlib.metadata.version(top)}
    except importlib.metadata.PackageNotFoundError:
        names = sorted(_distributions().get(top, ()))
        return {name: importlib.metadata.version(name) for name in names}


_distributions = cache(importlib.metadata.packages_distributions)
