"""The syntax of a script and of the modules beside it. Nothing here runs or imports them."""

import ast
import operator
import os
import re
import warnings
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from trialtree.errors import InputError

UNKNOWN: Any = object()
"""The value of an expression that only running the script would reveal."""
_ARITHMETIC: dict[type, Any] = {ast.Mult: operator.mul, ast.Div: operator.truediv}


class Source:
    """A parsed Python file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with warnings.catch_warnings(action="ignore"):
                self.tree = ast.parse(path.read_bytes())
        except OSError as error:
            raise InputError(f"can't read {path}: {error.strerror}.") from error
        except (SyntaxError, ValueError, RecursionError) as error:
            line = f", line {number}" if (number := getattr(error, "lineno", None)) else ""
            raise InputError(f"{path}{line}: not valid Python: {error.args[0]}.") from error

    @cached_property
    def nodes(self) -> list[Any]:
        """The file's statements and expressions, in the order in which they are written."""
        placed: list[Any] = [node for node in ast.walk(self.tree) if hasattr(node, "lineno")]
        return sorted(placed, key=lambda node: (node.lineno, node.col_offset))

    @cached_property
    def imports(self) -> set[str]:
        """The dotted names that the file imports, with `a` and `a.b` for `from a import b`."""
        names = set()
        for node in self.nodes:
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                start = [node.module] if node.module else []
                names |= {*start, *(".".join([*start, alias.name]) for alias in node.names)}
        return names

    @cached_property
    def neighbours(self) -> list["Source"]:
        """The user's modules that the file imports, without their main blocks."""
        # A script may be run from a folder above its own, or as a module of its package.
        folders = [self.path.parent, *self.path.absolute().parents[1:3]]
        found = []
        for name in sorted(self.imports):
            bases = [folder.joinpath(*name.split(".")) for folder in folders]
            paths = [p for base in bases for p in (Path(f"{base}.py"), base / "__init__.py")]
            if (path := next(filter(os.path.isfile, paths), None)) and path != self.path:
                with suppress(InputError):
                    module = Source(path)
                    module.tree.body = [n for n in module.tree.body if not _is_main_block(n)]
                    found.append(module)
        return found

    @cached_property
    def functions(self) -> dict[str, ast.FunctionDef]:
        """The functions that the file defines, by name."""
        return {node.name: node for node in self.nodes if isinstance(node, ast.FunctionDef)}

    @cached_property
    def called_functions(self) -> list["Source"]:
        """Its neighbours, each cut down to its constants and the functions that the file calls."""
        called = {name_of(node) for node in self.nodes if isinstance(node, ast.Call)}
        called -= self.functions.keys()
        found = []
        for module in self.neighbours:
            part = Source(module.path)
            part.tree.body = [n for n in part.tree.body if _is_constant(n)]
            part.tree.body += [f for name, f in module.functions.items() if name in called]
            found.append(part)
        return found

    def definition(self, name: str) -> tuple["Source", ast.ClassDef | ast.FunctionDef | None]:
        """Return the class or function of this name in the file or a neighbour, and its file."""
        for module in (self, *self.neighbours):
            for node in module.nodes:
                if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == name:
                    return module, node
        return self, None

    def mentions(self, name: str) -> bool:
        """Return whether the code or a string has this name, with `_` and `-` taken as alike."""
        return name.replace("-", "_") in self._words

    @cached_property
    def _words(self) -> set[str]:
        return set(re.findall(r"[^\W_]\w*|__\w+__", ast.unparse(self.tree).replace("-", "_")))

    @property
    def has_relative_imports(self) -> bool:
        """Whether the file can only be run as a module of its package."""
        return any(isinstance(node, ast.ImportFrom) and node.level for node in self.nodes)

    def uses(self, package: str) -> bool:
        """Return whether the file imports anything from a package."""
        return any(name.partition(".")[0] == package for name in self.imports)

    def calls(self, *names: str) -> list[ast.Call]:
        """Return the calls of the functions and methods with these names."""
        return [n for n in self.nodes if isinstance(n, ast.Call) and name_of(n) in names]

    def assigned(self, name: str) -> list[ast.expr]:
        """Return the expressions that are assigned to a variable anywhere in the file."""
        return [
            node.value
            for node in self.nodes
            if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign) and node.value
            for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
            if isinstance(target, ast.Name) and target.id == name
        ]

    def value(self, node: ast.expr | None, absent: Any = None) -> Any:
        """Return the value of a literal, a `Path` or product of them, or a constant in capitals.

        Any other expression gives `UNKNOWN`, and None gives `absent`.
        """
        if node is None:
            return absent
        if isinstance(node, ast.Name) and node.id.isupper():
            values = self.assigned(node.id)
            is_plain = len(values) == 1 and not isinstance(values[0], ast.BinOp)
            node = values[0] if is_plain else node
        if isinstance(node, ast.Call) and name_of(node) == "Path" and len(node.args) == 1:
            node = node.args[0]
        if isinstance(node, ast.BinOp) and (apply := _ARITHMETIC.get(type(node.op))):
            sides = self.value(node.left), self.value(node.right)
            is_known = all(type(side) in (int, float) and side for side in sides)
            return apply(*sides) if is_known else UNKNOWN
        try:
            return ast.literal_eval(node)
        except (ValueError, TypeError):
            return UNKNOWN

    def text(self, node: ast.expr | None) -> str:
        """Return the value of a literal string, or else an empty string."""
        return value if isinstance(value := self.value(node), str) else ""


def name_of(node: ast.expr | None) -> str:
    """Return the last name in an expression: `field` for `dataclasses.field(default=1)`."""
    if isinstance(node, ast.Call):
        return name_of(node.func)
    if isinstance(node, ast.Subscript):
        return name_of(node.value)
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def keywords(node: ast.expr | None, *order: str) -> dict[str, ast.expr]:
    """Return a call's keyword arguments, and its first others under the names in `order`."""
    leading = dict(zip(order, getattr(node, "args", []), strict=False))
    return leading | {k.arg: k.value for k in getattr(node, "keywords", []) if k.arg}


def _is_constant(node: ast.stmt) -> bool:
    return isinstance(node, ast.Assign) and not isinstance(node.value, ast.Call)


def _is_main_block(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and "__main__" in ast.unparse(node.test)
