"""Reading the options of scripts that evaluate each value as a Python literal.

Fire does so for a function's parameters, and nanoGPT's `configurator.py` for global variables.
"""

import ast
import re

from trialtree.planning.scripts import fields
from trialtree.planning.scripts.fields import Field
from trialtree.planning.scripts.interface import (
    Interface,
    Option,
    chosen_command,
    passable_literal,
)
from trialtree.planning.scripts.source import Source, keywords, name_of


def read(source: Source) -> Interface | None:
    """Return the options of such a script, or None for any other."""
    return _for_fire(source) or _for_globals(source)


def _for_fire(source: Source) -> Interface | None:
    if not (calls := source.calls("Fire")):
        return None
    found = Interface()
    target = keywords(calls[0], "component").get("component")
    module, node = source.definition(name_of(target))
    functions = [node]
    if not isinstance(node, ast.FunctionDef):
        if isinstance(target, ast.Dict):
            pairs = zip(target.keys, target.values, strict=True)
            named = {source.text(key): source.definition(name_of(v))[1] for key, v in pairs}
        else:
            body = node.body if node else source.tree.body if target is None else []
            named = {n.name: n for n in body if isinstance(n, ast.FunctionDef)}
        if not (commands := [name for name in named if not name.startswith("_")]):
            return None
        is_class = node and not isinstance(target, ast.Call)
        functions = [named.get("__init__") if is_class else None]
        functions.append(named[chosen_command(commands, found)])
    for function in functions:
        if isinstance(function, ast.FunctionDef):
            own = fields.of_function(module, function)
            found.options += [_option(field).with_either_dash() for field in own]
            if function.args.kwarg:
                found.is_open = True
                found.notes.append(
                    f"{function.name} takes further settings, as **{function.args.kwarg.arg}."
                )
    return found


def _for_globals(source: Source) -> Interface | None:
    variables = []
    for statement in source.tree.body:
        if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
            variables.append(Field(source, statement.targets[0].id, None, statement.value))
        elif isinstance(statement, ast.Expr) and re.match(
            "exec.*configurator", ast.unparse(statement)
        ):
            own = [field for field in variables if not field.name.startswith(("_", "config"))]
            return Interface([_option(field) for field in own])
    return None


def _option(field: Field) -> Option:
    written = field.default
    default = passable_literal(written)
    return Option(
        f"--{field.name}", default, required=written is ..., written=written, type=field.type
    )
