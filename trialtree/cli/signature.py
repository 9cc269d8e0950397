"""Derives a command's arguments and options from the fields of its request."""

import ast
import inspect
import sys
from copy import copy
from dataclasses import MISSING, fields
from functools import cache
from itertools import pairwise
from types import GenericAlias
from typing import Annotated, Any, get_args, get_origin

from typer import Option
from typer.models import OptionInfo

from trialtree.commands.requests import Request


def parameters_of(kind: Any) -> list[inspect.Parameter]:
    """Return the parameters from which Typer builds the options of a class of requests."""
    helps: dict[str, str] = {}
    parameters = []
    for base in reversed(kind.__mro__[:-1]):
        helps |= _docstrings(base.__module__).get(base.__name__, {})
    for field in fields(kind):
        is_annotated = get_origin(field.type) is Annotated
        hint, info = get_args(field.type) if is_annotated else (field.type, Option())
        name, info, default = field.name, copy(info), field.default
        info.help = helps.get(field.name, info.help)
        if default is True:
            name, default = f"no_{name}", False
        if isinstance(info, OptionInfo) and info.default is ...:
            info.default = f"--{name.replace('_', '-')}"  # A flag then has no --no- form.
        if get_origin(hint) is tuple:
            hint, default = GenericAlias(list, get_args(hint)[0]) | None, None
        parameters.append(
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=inspect.Parameter.empty if default is MISSING else default,
                annotation=Annotated[hint, info],
            )
        )
    return parameters


def request_of(kind: type[Request], values: dict[str, Any]) -> Request:
    """Return the request for the values that Typer has parsed."""
    given: dict[str, Any] = {}
    for name, value in values.items():
        if name.startswith("no_"):
            given[name.removeprefix("no_")] = not value
        elif value is not None:
            given[name] = tuple(value) if isinstance(value, list) else value
    return kind(**given)


@cache
def _docstrings(module: str) -> dict[str, dict[str, str]]:
    """Return the docstrings of the fields of a module's classes, which Python does not keep."""
    found: dict[str, dict[str, str]] = {}
    for node in ast.parse(inspect.getsource(sys.modules[module])).body:
        for pair in pairwise(node.body if isinstance(node, ast.ClassDef) else ()):
            match node, *pair:
                case (
                    ast.ClassDef(owner),
                    ast.AnnAssign(ast.Name(name)),
                    ast.Expr(ast.Constant(str(text))),
                ):
                    found.setdefault(owner, {})[name] = " ".join(text.split())
    return found
