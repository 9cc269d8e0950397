"""Follows names through the project's source, to find the code that a function can run.

The analysis errs towards including too much. Code that looks names up at run time, as with
`globals()` or `getattr(module, name)`, reaches the whole module.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from trialtree.reuse.effects import Effects
from trialtree.reuse.syntax import Chain, Statement
from trialtree.values import codec

MAX_CHAIN = 12
"""The longest dotted name that is followed. `from .f import f` would lengthen one for ever."""
_READS_ITS_MODULE = {("globals",), ("eval",), ("exec",)}
_READS_ANY_MODULE = {"__import__", "__subclasses__", "__init_subclass__", "__globals__"}
_READS_DOCSTRINGS = {"__doc__", "getdoc", "model_json_schema", "get_json_schema", "tools"}
_READS_SOURCE = {"getsource", "getsourcelines"}
_IGNORE_DOCSTRINGS = {"builtins", "torch", "transformers", "trialtree", *sys.stdlib_module_names}
"""The libraries that make no use of the docstring of a class derived from one of theirs."""


@dataclass(frozen=True)
class Reach:
    """The code that some functions and classes can run, including the effects of imports."""

    code: dict[str, str]
    """A hash of the reached statements of each module, by module name."""
    order: tuple[str, ...]
    """The modules whose import changes something outside them, in the order of import."""
    names: frozenset[tuple[str, str]]
    """The module and name of each global that the code uses."""
    loaded: frozenset[str]
    """The project modules that it may import."""
    whole: frozenset[str]
    """Those in which it may use or create any global."""
    libraries: frozenset[str]
    """The full names of the other modules that it uses."""
    words: frozenset[str]
    """The attributes and globals that it names."""
    patches: frozenset[tuple[str, int]]
    """The module and line of each statement that may change a library for good."""
    own_patches: bool
    """Whether any of those is reached from the references, and not only by an import."""
    at_run_time: "Uses"
    """What the code uses once the imports are over."""


@dataclass(frozen=True)
class Uses:
    """The globals, libraries and words of some code, as in `Reach`."""

    names: frozenset[tuple[str, str]]
    libraries: frozenset[str]
    words: frozenset[str]
    assigned: frozenset[str]
    """The globals and attributes that it assigns, or to whose items it assigns."""
    imported: frozenset[tuple[str, str]]
    """The globals that only an import defines."""


class Analysis:
    """The analysis of one project's source."""

    def __init__(
        self,
        statements: Callable[[str], tuple[Statement, ...] | None],
        text: Callable[[str], str],
        imported: Sequence[str],
    ) -> None:
        """`imported` lists the modules that importing the trainable runs, in order."""
        self.statements, self.text, self.imported = statements, text, imported
        self.effects = Effects(statements)
        self.has_effect = cache(self.effects.has_effect)
        self.patches_library = cache(self.effects.patches_library)

    def reach(self, references: Iterable[str]) -> Reach:
        """Return what the references reach. Each is `module`, `module:name` or `module:line`.

        A reference `-module:line` leaves out what that statement uses.
        """
        walk, references = _Walk(self), list(references)
        for module, _, name in (r[1:].partition(":") for r in references if r[0] == "-"):
            walk.opaque.update(s for s in self.statements(module) or () if int(name) in s.lines)
        for module in self.imported:
            walk.load(module)
        for module, _, name in (r.partition(":") for r in references if r[0] != "-"):
            walk.load(module)
            if name.isdecimal():
                for statement in self.statements(module) or ():
                    if int(name) in statement.lines:
                        walk.include(module, statement)
            elif name.startswith("<"):  # A lambda could be anywhere in its module.
                walk.resolve(tuple(module.split(".")))
            else:
                walk.resolve((*module.split("."), *filter(None, name.split(".")[:1])))
        return walk.finish()


class _Walk:
    """The state of one search through the project's statements."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.statements = analysis, analysis.statements
        self.included: dict[str, set[Statement]] = defaultdict(set)
        self.pending: list[tuple[str, Statement]] = []
        self.effects: list[tuple[str, Statement]] = []
        """The effects of imports that are not included yet."""
        self.followed: set[tuple[str, Chain]] = set()
        self.loaded: set[str] = set()
        self.whole: set[str] = set()
        self.libraries: set[str] = set()
        self.words: set[str] = set()
        self.reads_any_module = False
        self.opaque: set[Statement] = set()

    def load(self, module: str) -> None:
        """Include the effects of importing a module, its packages and all that it imports."""
        queue = [module]
        while queue:
            name = queue.pop()
            if name in self.loaded:
                continue
            queue += filter(None, [name.rpartition(".")[0]])
            if (statements := self.statements(name)) is not None:
                self.loaded.add(name)
                for statement in statements:
                    queue += statement.loads
                    if self.analysis.has_effect(name, statement):
                        self.effects.append((name, statement))

    def include(self, module: str, statement: Statement) -> None:
        if statement not in self.included[module] and statement not in self.opaque:
            self.included[module].add(statement)
            self.pending.append((module, statement))

    def resolve(self, chain: Chain) -> None:
        """Include what an absolute dotted name refers to."""
        self.reads_any_module |= chain[:2] == ("sys", "modules")
        if self.statements(chain[0]) is None:
            self.libraries.add(chain[0])
            return
        for length in range(1, len(chain) + 1):
            if self.statements(module := ".".join(chain[:length])) is None:
                return
            self.load(module)
            if length == len(chain) or chain[length] == "__dict__":
                self.include_whole(module)
            else:
                self.use(module, chain[length:MAX_CHAIN])

    def use(self, module: str, chain: Chain) -> None:
        """Include the statements that define a global of the module."""
        if not chain or (module, chain) in self.followed:
            return
        self.followed.add((module, chain))
        for statement in self.statements(module) or ():
            if statement.binds & {chain[0], "*", "__getattr__"}:
                self.include(module, statement)
                self.follow_imports(statement, chain)

    def follow_imports(self, statement: Statement, chain: Chain) -> None:
        for alias, target in statement.aliases:
            if alias == chain[0]:
                self.resolve(target + chain[1:])
            elif alias == "*":
                self.resolve(target + chain)
                self.resolve((*target, "__all__"))

    def include_whole(self, module: str) -> None:
        if module not in self.whole:
            self.whole.add(module)
            for statement in self.statements(module) or ():
                self.include(module, statement)
                for name in statement.binds:
                    self.use(module, (name,))
                for _, target in statement.aliases:
                    self.resolve(target)

    def finish(self) -> Reach:
        """Follow everything that has been included, and return the result."""
        self.expand_all()
        own_patches = bool(self.patches())
        # A decorator may have registered a definition, which then runs without being named.
        for module, statement in list(self.effects):
            if statement.kind in ("function", "class"):
                self.include(module, statement)
        self.expand_all()
        at_run_time = self.uses()
        while self.effects:
            self.include(*self.effects.pop())
            if not self.effects:
                self.expand_all()
        analysis = self.analysis
        included = {module: found for module, found in sorted(self.included.items()) if found}
        return Reach(
            code={module: codec.digest(list(self.hashes(module))) for module in included},
            order=tuple(m for m in analysis.imported if any(map(_acts, self.effects_of(m)))),
            names=frozenset((module, chain[0]) for module, chain in self.followed),
            loaded=frozenset(self.loaded),
            whole=frozenset(self.whole),
            libraries=frozenset(self.libraries),
            words=frozenset(self.words),
            patches=self.patches(),
            own_patches=own_patches,
            at_run_time=at_run_time,
        )

    def uses(self) -> Uses:
        found = [statement for statements in self.included.values() for statement in statements]
        assigned = {c[-1] for s in found for c in s.on_call.changes | s.nested.changes}
        assigned |= {word.split(".")[0] for word in self.words if word.endswith(".setdefault")}
        names = frozenset((module, chain[0]) for module, chain in self.followed)
        imported = frozenset(
            (module, name)
            for module, name in names
            if {s.kind for s in self.included[module] if name in s.binds} == {"import"}
        )
        libraries, words = frozenset(self.libraries), frozenset(self.words)
        return Uses(names, libraries, words, frozenset(assigned), imported)

    def patches(self) -> frozenset[tuple[str, int]]:
        return frozenset(
            (module, statement.lines.start)
            for module, found in self.included.items()
            for statement in found
            if self.analysis.patches_library(module, statement)
        )

    def expand_all(self) -> None:
        while self.pending:
            while self.pending:
                self.expand(*self.pending.pop())
            for module in sorted(self.loaded):
                if self.reads_any_module or module.rpartition(".")[0] in self.whole:
                    self.include_whole(module)

    def expand(self, module: str, statement: Statement) -> None:
        """Include what an included statement imports and uses."""
        self.words |= statement.words
        self.reads_any_module |= bool(statement.words & _READS_ANY_MODULE)
        for name in statement.loads | statement.lazy_loads:
            self.load(name)
            if self.statements(name.partition(".")[0]) is None:
                self.libraries.add(name)
        if statement.uses & _READS_ITS_MODULE or "vars()" in statement.words:
            self.include_whole(module)
        for chain in statement.uses:
            self.follow_imports(statement, chain)
            self.use(module, chain)

    def effects_of(self, module: str) -> list[Statement]:
        return [s for s in self.statements(module) or () if self.analysis.has_effect(module, s)]

    def hashes(self, module: str) -> Iterator[object]:
        """Yield the module's included statements, in an order that sorting imports preserves."""
        if self.words & _READS_SOURCE:
            yield self.analysis.text(module)
        effects, included = self.effects_of(module), self.included[module]
        imports = []
        for statement in self.statements(module) or ():
            if statement not in included:
                continue
            rivals = (s for s in included if s.binds & statement.binds)
            if statement.kind == "import" and all(s.digest == statement.digest for s in rivals):
                # `from settings import K` gives another value after `settings.K = 2`.
                [(_, target)] = statement.aliases
                own = self.statements(target[0]) is not None
                barriers = [s for s in effects if own and _acts(s)]
                barriers += [s for s in included if "*" in s.binds]
                earlier = sum(s.lines[0] < statement.lines[0] for s in barriers)
                imports.append((statement.digest, earlier))
            else:
                documented = self.reads_docstrings(module, statement)
                yield statement.digest, statement.docstrings if documented else []
        yield sorted(set(imports))

    def reads_docstrings(self, module: str, statement: Statement) -> bool:
        """Return whether the statement's docstrings may be data, as a prompt is."""
        bases = (self.analysis.effects.origin(module, statement, b) for b in statement.bases)
        return (
            bool(self.words & _READS_DOCSTRINGS)
            or self.analysis.has_effect(module, statement)
            or any(isinstance(b, str) and b.split(".")[0] not in _IGNORE_DOCSTRINGS for b in bases)
        )


def _acts(effect: Statement) -> bool:
    """Return whether an effect is the statement's purpose, as it is not in `x = load()`."""
    return effect.kind != "other" or not effect.binds or bool(effect.on_import.changes)
