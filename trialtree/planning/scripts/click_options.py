"""Reading the options that a script declares with click or typer."""

import ast
import re
from dataclasses import replace

from trialtree.planning.scripts import fields
from trialtree.planning.scripts.fields import Field
from trialtree.planning.scripts.interface import (
    Interface,
    Option,
    chosen_command,
    passable,
    passable_items,
)
from trialtree.planning.scripts.source import UNKNOWN, Source, keywords, name_of

_CLICK_TYPES = {"INT": "int", "IntRange": "int", "FLOAT": "float", "FloatRange": "float"}
_CLICK_TYPES |= {"STRING": "str", "BOOL": "bool"}


def read(source: Source) -> Interface | None:
    """Return the options of the script's command, or None if it uses neither library."""
    is_typer = source.uses("typer")
    if not is_typer and not source.uses("click") and not source.uses("rich_click"):
        return None
    commands = {
        _command_name(source, function, decorator, is_typer): function
        for function in source.functions.values()
        for decorator in function.decorator_list
        if name_of(decorator) == "command"
    }
    for call in source.calls("run") if is_typer else ():
        if (
            call.args
            and name_of(call.args[0]) in source.functions
            and "typer" in ast.unparse(call)
        ):
            commands = {"": source.functions[name_of(call.args[0])]}
    if not commands:
        return None
    found = Interface()
    decorators = {name_of(d) for f in source.functions.values() for d in f.decorator_list}
    has_group = decorators & {"group", "callback"} or len(commands) > 1
    function = commands[chosen_command([*commands], found) if has_group else next(iter(commands))]
    # Further options may come from a group, or from decorators of the user's own.
    others = {name_of(d) for d in function.decorator_list} - {"command", "option", "argument"}
    found.is_open = bool(has_group or others) or source.mentions("ignore_unknown_options")
    if is_typer:
        own = [f for f in fields.of_function(source, function) if f.type != "Context"]
        found.options = [_from_typer(field) for field in own]
        return found
    for decorator in function.decorator_list:
        if name_of(decorator) in ("option", "argument") and isinstance(decorator, ast.Call):
            found.options += filter(None, [_from_click(source, decorator)])
    return found


def _command_name(
    source: Source, function: ast.FunctionDef, decorator: ast.expr, is_typer: bool
) -> str:
    given = source.text(keywords(decorator, "name").get("name"))
    name = function.name.lower().replace("_", "-")
    return given or (name if is_typer else re.sub("-(command|cmd)$", "", name))


def _from_click(source: Source, call: ast.Call) -> Option | None:
    given, names = keywords(call), [source.text(argument) for argument in call.args]
    if not names or not all(names):
        return None
    written = source.value(given.get("default"))
    first = written[0] if isinstance(written, list | tuple) and written else written
    type_name = "" if first in (None, UNKNOWN) else type(first).__name__
    type_name = name_of(given["type"]) if "type" in given else type_name
    type_name = _CLICK_TYPES.get(type_name, type_name)
    is_argument = name_of(call) == "argument"
    required = source.value(given.get("required"), is_argument and "default" not in given)
    option = Option(
        names[0],
        passable(written, type_name),
        "positional" if is_argument else "value",
        required is True or ("prompt" in given and written is None),
        source.text(given.get("help")),
        written,
        type_name,
    )
    if is_argument:
        return option
    option = _declared(option, names)
    if option.off or any(source.value(given.get(key)) for key in ("is_flag", "count")):
        return _switch(option, written if "default" in given else False)
    if "flag_value" in given:
        return _switch(option, False)
    items = passable_items(written, type_name)
    if source.value(given.get("multiple")):
        return replace(option, kind="repeated", default=items)
    return replace(option, kind="list", default=items) if "nargs" in given else option


def _from_typer(field: Field) -> Option:
    source, written = field.source, field.default
    inner = getattr(getattr(field.annotation, "slice", None), "elts", [])[1:]
    calls = [node for node in (*inner, field.node) if name_of(node) in ("Option", "Argument")]
    info = next((call for call in calls if isinstance(call, ast.Call)), None)
    names = list(info.args) if info else []
    if info and info is field.node:  # Outside `Annotated`, the default comes first.
        default = names.pop(0) if names else keywords(info).get("default")
        written = source.value(default, UNKNOWN if "default_factory" in keywords(info) else ...)
    option = Option(
        field.name,
        passable(written, field.type),
        "positional",
        written is ...,
        source.text(keywords(info).get("help")),
        written,
        field.type,
    )
    if name_of(info) == "Argument" or (not info and written is ...):
        return option
    flag = field.name.lower().replace("_", "-")
    usual = f"--{flag}/--no-{flag}" if field.type == "bool" else f"--{flag}"
    declared = [text for text in map(source.text, names) if text.startswith("-")]
    option = _declared(replace(option, kind="value"), declared or [usual])
    if field.type == "bool":
        return _switch(option, written, flips=False)
    if field.type in ("list", "tuple"):
        option = replace(option, default=passable_items(written, field.item_type))
        return replace(option, kind="repeated" if field.type == "list" else "list")
    return option


def _declared(option: Option, names: list[str]) -> Option:
    """Return the option with its flags, from declarations such as `-l` and `--amp/--no-amp`."""
    pairs = [[word.strip() for word in name.split("/")] for name in names if name[0] == "-"]
    flag, *off = max(pairs or [[f"--{names[0]}"]], key=lambda pair: pair[0].startswith("--"))
    aliases = tuple(word for pair in pairs for word in pair if word not in (flag, *off))
    return replace(option, flag=flag, off="".join(off), aliases=aliases)


def _switch(option: Option, default: object, flips: bool = True) -> Option:
    """Return the option as a switch. In click, a lone flag gives the opposite of its default."""
    if default is True and not option.off and flips:
        return replace(option, kind="switch", default=True, off=option.flag)
    default = False if default is None and not option.off else passable(default, "bool")
    return replace(option, kind="switch", default=default, on=option.flag)
