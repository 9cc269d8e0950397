"""Splits a module's source into top-level statements, and notes what each one defines and uses."""

import ast
import copy
import importlib.util
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from trialtree.values import codec

Chain = tuple[str, ...]
"""A dotted name, such as `("torch", "nn", "Linear")`. It starts with "" after an expression."""

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_NEVER_ON_IMPORT = re.compile(
    r"__name__ == '__main__'|'__main__' == __name__|(\w+\.)?TYPE_CHECKING"
)


@dataclass
class Actions:
    """What a piece of code does when it runs, leaving out the functions that it only defines."""

    calls: set[Chain] = field(default_factory=set)
    """The functions that it calls, including decorators."""
    changes: set[Chain] = field(default_factory=set)
    """The objects that it modifies by assignment, and the globals that it rebinds."""


@dataclass(eq=False)
class Statement:
    """One top-level statement, or one name of a top-level import."""

    kind: str
    """`import`, `function`, `class`, `action` (its value is dropped, as in `f()`) or `other`."""
    lines: range
    digest: str
    """A hash of the syntax, without docstrings."""
    docstrings: list[str] = field(default_factory=list)
    binds: set[str] = field(default_factory=set)
    """The module's globals that it defines."""
    uses: set[Chain] = field(default_factory=set)
    """The dotted names that it reads, other than local variables."""
    aliases: set[tuple[str, Chain]] = field(default_factory=set)
    """The name (or `*`) and the target of each import in it."""
    loads: set[str] = field(default_factory=set)
    """The modules that it may import when it runs."""
    lazy_loads: set[str] = field(default_factory=set)
    """The modules that its functions may import."""
    words: set[str] = field(default_factory=set)
    """The attributes and globals that it names. A call without arguments also gives `name()`."""
    strings: set[str] = field(default_factory=set)
    """Its string constants that are dotted names, by which it may set an attribute."""
    mocks: set[Chain] = field(default_factory=set)
    """The attributes that it replaces by name, as in `mock.patch("math.pi", 3)`."""
    bases: set[Chain] = field(default_factory=set)
    on_import: Actions = field(default_factory=Actions)
    on_call: Actions = field(default_factory=Actions)
    """What its outermost functions do when they are called."""
    nested: Actions = field(default_factory=Actions)
    """What the functions inside those do."""

    @cached_property
    def changes(self) -> set[Chain]:
        """Everything that it may modify by assignment, whenever that happens."""
        return self.on_import.changes | self.on_call.changes | self.nested.changes


@lru_cache(maxsize=4096)
def statements(text: str, path: str, package: str) -> tuple[Statement, ...]:
    """Return the statements that importing a module of `package` runs. Don't modify them."""
    found = []
    for index, node in enumerate(_on_import(ast.parse(text, path).body)):
        first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        lines = range(first, (node.end_lineno or first) + 1)
        if isinstance(node, ast.Import | ast.ImportFrom):
            for name, target, loads in _imports(node, package):
                digest = codec.digest([name, target])
                found.append(Statement("import", lines, digest, binds={name}, loads=loads))
                found[-1].aliases.add((name, target))
        elif not _is_inert(node):
            docstrings: list[str] = []
            digest = codec.digest(_canonical(node, docstrings))
            found.append(Statement(_kind(node), lines, digest, docstrings))
            found[-1].binds |= _stored_names([node])
            _Reader(found[-1], package).visit(node, frozenset(), 0)
        elif index == 0 and isinstance(node, ast.Expr):
            found.append(Statement("other", lines, ascii(ast.literal_eval(node.value))))
            found[-1].binds.add("__doc__")
    return tuple(found)


def _on_import(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for node in body:
        if isinstance(node, ast.If) and _NEVER_ON_IMPORT.fullmatch(ast.unparse(node.test)):
            yield from _on_import(node.orelse)
        else:
            yield node


def _kind(node: ast.stmt) -> str:
    if isinstance(node, _DEFINITIONS):
        return "class" if isinstance(node, ast.ClassDef) else "function"
    return "action" if isinstance(node, ast.Expr | ast.AugAssign | ast.Delete) else "other"


def _is_inert(node: Any) -> bool:
    return isinstance(node, ast.Pass) or (
        isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    )


def _canonical(node: Any, docstrings: list[str]) -> Any:
    """Return the syntax as JSON data that is the same in every version of Python."""
    if isinstance(node, list):
        return [_canonical(item, docstrings) for item in node if not _is_inert(item)]
    if not isinstance(node, ast.AST):
        return node if isinstance(node, str) else ascii(node)
    if isinstance(node, ast.Constant):
        return ["Constant", ascii(node.value)]
    if isinstance(node, ast.JoinedStr):
        # Versions split an f-string's literal text differently, so it is listed by character.
        return [
            piece
            for part in node.values
            for piece in (
                str(part.value) if isinstance(part, ast.Constant) else [_canonical(part, [])]
            )
        ]
    if isinstance(node, _DEFINITIONS):
        docstrings.append(ast.get_docstring(node, clean=False) or "")
        node = copy.copy(node)
        node.decorator_list = list(map(_without_limits, node.decorator_list))
    # Later versions add fields, which are empty in code that earlier versions accept.
    fields = ((k, _canonical(v, docstrings)) for k, v in ast.iter_fields(node) if v is not None)
    return [type(node).__name__, {key: value for key, value in fields if value != []}]


def _without_limits(decorator: ast.expr) -> ast.expr:
    """Leave out the `timeout` and `memory` of `@stage`, which can't change a result."""
    if isinstance(decorator, ast.Call) and _chain(decorator.func)[-1] == "stage":
        kept = [word for word in decorator.keywords if word.arg not in ("timeout", "memory")]
        if kept != decorator.keywords and not decorator.args:
            return ast.Call(decorator.func, [], kept) if kept else decorator.func
    return decorator


def _imports(
    node: ast.Import | ast.ImportFrom, package: str
) -> Iterator[tuple[str, Chain, set[str]]]:
    """Yield the bound name, its target and the modules loaded, for each name of an import."""
    for alias in node.names:
        if isinstance(node, ast.Import):
            parts = tuple(alias.name.split("."))
            yield alias.asname or parts[0], parts if alias.asname else parts[:1], {alias.name}
            continue
        try:
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        except ImportError:  # The import fails, as in a script's fallback for being run directly.
            continue
        full = base if alias.name == "*" else f"{base}.{alias.name}"
        yield alias.asname or alias.name, tuple(full.split(".")), {base, full}


def _chain(node: ast.AST) -> Chain:
    if isinstance(node, ast.Attribute):
        return (*_chain(node.value), node.attr)
    if isinstance(node, ast.Call) and _chain(node.func) == ("type",) and node.args:
        return (*_chain(node.args[0]), "__class__")
    return (node.id,) if isinstance(node, ast.Name) else ("",)


def _stored_names(nodes: Iterable[ast.AST]) -> set[str]:
    """Return the names that the nodes assign in their own scope, unless declared global."""
    names: set[str] = set()
    declared: set[str] = set()
    queue = list(nodes)
    while queue:
        node = queue.pop()
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.Global):
            declared.update(node.names)
        elif isinstance(node, _DEFINITIONS):
            names.add(node.name)
        elif not isinstance(node, ast.Lambda | ast.comprehension):
            queue += ast.iter_child_nodes(node)
    return names - declared


class _Reader:
    """Fills in a `Statement` from its syntax tree."""

    def __init__(self, statement: Statement, package: str) -> None:
        self.statement, self.package = statement, package
        self.globals: set[str] = set()

    def visit(self, node: ast.AST, local: frozenset[str], depth: int) -> None:
        """Visit a node that is inside `depth` functions, whose variables are `local`."""
        statement = self.statement
        actions = (statement.on_import, statement.on_call, statement.nested)[min(depth, 2)]

        def seen(expression: ast.AST) -> Chain:
            chain = _chain(expression)
            if chain[:2] == ("self", "__class__"):  # That class is the project's own.
                return ("", *chain[2:])
            return ("", *chain[1:]) if chain[0] in local else chain

        children: Iterable[ast.AST] = ast.iter_child_nodes(node)
        if isinstance(node, ast.Name | ast.Attribute):
            chain = seen(node)
            base: ast.AST = node
            statement.words.update(chain)
            while isinstance(base, ast.Attribute):
                base = base.value
            children = [] if isinstance(base, ast.Name) else [base]
            loaded = isinstance(node.ctx, ast.Load)
            rebinds = len(chain) == 1 and chain[0] in self.globals
            if not loaded and (len(chain) > 1 or rebinds):
                actions.changes.add(chain)
            if chain[0] and (loaded or len(chain) > 1 or rebinds):
                statement.uses.add(chain)
        elif isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load):
            actions.changes.add(seen(node.value))
        elif isinstance(node, ast.AugAssign) and not depth:
            actions.changes.add(seen(node.target))
        elif isinstance(node, ast.Call):
            actions.calls.add(chain := seen(node.func))
            if not (node.args or node.keywords):
                statement.words.add(f"{chain[-1]}()")
            elif chain in (("setattr",), ("delattr",)) and node.args:
                actions.changes.add(seen(node.args[0]))
            elif chain[-1] == "setdefault":
                statement.words.add(f"{chain[-2:][0]}.setdefault")
            elif chain[-1] == "patch" and node.args and isinstance(node.args[0], ast.Constant):
                statement.mocks.add(tuple(str(node.args[0].value).split(".")))
        elif isinstance(node, ast.Constant):
            if isinstance(node.value, str) and re.fullmatch(r"[\w.]{1,200}", node.value):
                statement.strings.add(node.value)
        elif isinstance(node, ast.Global):
            self.globals.update(node.names)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            for name, target, loads in _imports(node, self.package):
                statement.aliases.add((name, target))
                (statement.lazy_loads if depth else statement.loads).update(loads)
                if not depth:
                    statement.binds.add(name)
        elif isinstance(node, _COMPREHENSIONS):
            self.visit(node.generators[0].iter, local, depth)
            local |= _stored_names(generator.target for generator in node.generators)
        elif isinstance(node, ast.ClassDef):
            statement.bases.update(map(seen, node.bases))
        if isinstance(node, _DEFINITIONS):
            statement.words.add(node.name)
            for decorator in node.decorator_list:
                if isinstance(decorator, ast.Call):  # `@make(x)` calls what `make` returns.
                    actions.calls.add((*seen(decorator.func), "()"))
                else:
                    actions.calls.add(seen(decorator))
        for annotation in (getattr(node, "annotation", None), getattr(node, "returns", None)):
            for part in ast.walk(annotation) if annotation else ():
                if isinstance(part, ast.Constant) and isinstance(part.value, str):
                    names = re.findall(r"[\w.]+", part.value)
                    statement.uses.update(tuple(name.split(".")) for name in names)
        if isinstance(node, _FUNCTIONS):
            body = node.body if isinstance(node.body, list) else [node.body]
            parameters = {part.arg for part in ast.walk(node.args) if isinstance(part, ast.arg)}
            declared = {
                name for part in body if isinstance(part, ast.Global) for name in part.names
            }
            inner = (local - declared) | parameters | _stored_names(body)
            for part in body:
                self.visit(part, inner, depth + 1)
            children = [child for child in children if child not in body]
        for child in children:
            self.visit(child, local, depth)
