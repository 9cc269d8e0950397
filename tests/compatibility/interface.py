"""Describes all that users' programs can depend on, under whichever trialtree is on the path.

The description maps a name to a JSON value. A later version may add names, but not change any.
"""

import importlib.util
import inspect
import json
import pkgutil
from typing import get_args, get_origin, get_type_hints

import typer.main
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

import trialtree
from trialtree.cli import app

IMPORT_PATHS = """
trialtree.cli:main trialtree.__main__ trialtree.remote.services
trainables.lifelong:run trainables.commongen:run trainables.lifelong:Traits
trainables.lifelong.handler:generate trainables.lifelong.handler:export
trainables.commongen.handler:generate trainables.commongen.handler:export
trainables.catalog:NAMES trainables.catalog:OwnTask trainables.catalog:checkup
trainables.catalog:describe trainables.catalog:export_sheet trainables.catalog:score
trainables.loop:train trainables.loop:Step trainables.loop:Shard trainables.seeds:derive
trainables.settings:AdamW trainables.settings:Engine
""".split()  # noqa: SIM905


def describe():
    found = dict(_commands())
    for path in [*IMPORT_PATHS, *(f"trialtree:{name}" for name in trialtree.__all__)]:
        if ":" in path:
            found |= _object(path, pkgutil.resolve_name(path))
        else:
            found[path] = importlib.util.find_spec(path) is not None
    found |= _object("trialtree:checkpoint()", type(trialtree.checkpoint()))
    [sweep_file] = (c for c in trialtree.Config.__subclasses__() if c.__name__ == "SweepFile")
    found |= _keys("sweep file", sweep_file)
    for path in ("trainables.lifelong:run", "trainables.commongen:run"):
        found |= _keys(f"{path} config", get_type_hints(pkgutil.resolve_name(path))["config"])
    return json.loads(json.dumps(found, default=repr))


def _object(name, value):
    yield name, True
    if inspect.isroutine(value):
        yield from _signature(name, value)
    elif inspect.isclass(value):
        if issubclass(value, BaseModel):
            yield from _keys(name, value)
        elif not issubclass(value, BaseException):
            yield from _signature(name, value)
        for member in vars(value):
            if not member.startswith(("_", "model_")):
                yield from _object(f"{name}.{member}", getattr(value, member))


def _signature(name, function):
    parameters = list(inspect.signature(function).parameters.values())
    yield f"{name} requires", [p.name for p in parameters if p.default is p.empty]
    for position, p in enumerate(parameters):
        place = None if p.kind == p.KEYWORD_ONLY else position
        yield f"{name}({p.name})", [p.kind.name, place, repr(p.default)]


def _keys(prefix, model):
    yield (
        f"{prefix} requires",
        [n for n, field in model.model_fields.items() if field.is_required()],
    )
    for name, field in model.model_fields.items():
        key = f"{prefix}.{field.alias or name}"
        default = None if field.is_required() else field.get_default(call_default_factory=True)
        if isinstance(default, BaseModel):
            default = default.model_dump(exclude_unset=True)
        yield key, to_jsonable_python(default)
        yield from _nested(key, field.annotation)


def _nested(key, annotation):
    """The keys and the allowed words within a field's type."""
    if inspect.isclass(annotation) and not get_origin(annotation):
        if issubclass(annotation, BaseModel):
            yield from _keys(key, annotation)
    elif isinstance(annotation, str):
        yield f"{key} accepts {annotation}", True
    for argument in get_args(annotation):
        yield from _nested(key, argument)


def _commands():
    for name, command in typer.main.get_command(app).commands.items():
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        yield f"trialtree {name} requires", sum(p.required for p in command.params)
        for p in command.params:
            kind = p.type_descriptor.annotation
            about = [p.required, p.default, p.envvar, p.multiple, p.nargs, kind.__name__]
            for spelling in [f"argument {arguments.index(p)}"] if p in arguments else p.opts:
                yield f"trialtree {name} {spelling}", about
                for choice in getattr(kind, "__members__", {}).values():
                    yield f"trialtree {name} {spelling} {choice.value}", True


if __name__ == "__main__":
    print(json.dumps({"code": trialtree.__file__, "interface": describe()}))
