"""The fields of a dataclass and the parameters of a function, which parsers make options of."""

import ast
from dataclasses import dataclass
from typing import Any

from trialtree.planning.scripts.source import UNKNOWN, Source, keywords, name_of

_FIELD_MAKERS = ("field", "Field", "HfArg")


@dataclass(frozen=True)
class Field:
    """A field or parameter."""

    source: Source
    name: str
    annotation: ast.expr | None
    node: ast.expr | None
    """The expression after its equals sign."""
    docstring: str = ""

    @property
    def type(self) -> str:
        """The name of its type. Without an annotation, that is its default's type."""
        if self.annotation is None:
            return "" if self.default in (None, ..., UNKNOWN) else type(self.default).__name__
        name = name_of(_bare(self.annotation))
        return {"List": "list", "Sequence": "list", "Tuple": "tuple"}.get(name, name)

    @property
    def item_type(self) -> str:
        """The name of the type of a list's items, or of a tuple's if they all have one type."""
        inner = getattr(_bare(self.annotation), "slice", None)
        names = {name_of(item) for item in getattr(inner, "elts", [inner])} - {""}
        return names.pop() if len(names) == 1 else ""

    @property
    def default(self) -> Any:
        """Its default, which is `...` if it has none."""
        if name_of(self.node) not in _FIELD_MAKERS:
            return self.source.value(self.node, ...)
        given = keywords(self.node, "default")
        if factory := given.get("default_factory"):
            return self.source.value(factory.body) if isinstance(factory, ast.Lambda) else UNKNOWN
        return self.source.value(given.get("default"), ...)

    @property
    def keeps_inner_defaults(self) -> bool:
        """Whether its own default, if it is a dataclass, has the defaults of that class."""
        node = keywords(self.node).get("default_factory", self.node)
        node = node.body if isinstance(node, ast.Lambda) else node
        return not node or ast.unparse(node) in (self.type, f"{self.type}()")

    @property
    def help(self) -> str:
        """Its description."""
        given = keywords(self.node)
        metadata = self.source.value(given.get("metadata"))
        text = str(metadata.get("help", "")) if isinstance(metadata, dict) else ""
        return (
            text or self.source.text(given.get("help", given.get("description"))) or self.docstring
        )


def of_function(source: Source, function: ast.FunctionDef) -> list[Field]:
    """Return a function's parameters."""
    arguments = function.args
    ordered = [*arguments.posonlyargs, *arguments.args]
    defaults = [*[None] * (len(ordered) - len(arguments.defaults)), *arguments.defaults]
    pairs = zip(
        [*ordered, *arguments.kwonlyargs], [*defaults, *arguments.kw_defaults], strict=True
    )
    return [Field(source, a.arg, a.annotation, node) for a, node in pairs if a.arg != "self"]


def of_class(source: Source, name: str, seen: tuple[str, ...] = ()) -> list[Field]:
    """Return the fields of one of the user's classes, including those that it inherits."""
    module, node = source.definition(name)
    if not isinstance(node, ast.ClassDef) or name in seen:
        return []
    found = {f.name: f for b in node.bases for f in of_class(module, name_of(b), (*seen, name))}
    for statement, after in zip(node.body, [*node.body[1:], None], strict=True):
        if (
            isinstance(statement, ast.AnnAssign)
            and name_of(statement.annotation) != "ClassVar"
            and "init" not in keywords(statement.value)
        ):
            own = name_of(statement.target)
            docstring = module.text(after.value) if isinstance(after, ast.Expr) else ""
            found[own] = Field(module, own, statement.annotation, statement.value, docstring)
    return list(found.values())


def _bare(annotation: ast.expr | None) -> ast.expr | None:
    """Return an annotation without `Optional`, `| None` or `Annotated`."""
    if isinstance(annotation, ast.BinOp):
        sides = [
            side
            for side in (annotation.left, annotation.right)
            if name_of(side) or isinstance(side, ast.BinOp)
        ]
        return _bare(sides[0]) if len(sides) == 1 else None
    if isinstance(annotation, ast.Subscript) and name_of(annotation) in ("Optional", "Annotated"):
        inner = annotation.slice
        return _bare(inner.elts[0] if isinstance(inner, ast.Tuple) else inner)
    return annotation
