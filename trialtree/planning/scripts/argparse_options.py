"""Reading the options that a script declares with argparse."""

import ast
from dataclasses import replace

from trialtree.planning.scripts.interface import Interface, Option, passable, passable_items
from trialtree.planning.scripts.source import UNKNOWN, Source, keywords, name_of

_ENTANGLING = ("add_subparsers", "add_mutually_exclusive_group", "set_defaults")
"""With these, passing an option's default may differ from leaving the option out."""


def read(source: Source) -> Interface | None:
    """Return the options of the file's `add_argument` calls, or None if it has none."""
    modules = [source, *source.called_functions]
    calls = [(module, call) for module in modules for call in module.calls("add_argument")]
    if not calls:
        return None
    found = Interface(is_mixed=any(module.calls("add_subparsers") for module in modules))
    entangled = [call for module in modules for call in module.calls(*_ENTANGLING)]
    if entangled:
        found.notes.append(
            f"{source.path.name} calls {name_of(entangled[0])}, so its defaults were not copied. "
            "Give a value to each setting that you need, and put any subcommand in the command."
        )
    options: dict[str, Option] = {}
    for module, call in calls:
        flags = [module.text(argument) for argument in call.args]
        if not flags or not all(flags):
            found.is_open = True
            found.notes.append(
                f"The name of the option on line {call.lineno} of {module.path.name} is computed, "
                "so add it to config yourself if you need it."
            )
        elif option := _option(module, call, flags):
            options[option.flag] = _joined(options.get(option.flag), option)
    later = {
        k: m.value(v)
        for m in modules
        for c in m.calls("set_defaults")
        for k, v in keywords(c).items()
    }
    for option in options.values():
        written = later.get(option.name.replace("-", "_"), option.written)
        if option.kind == "switch":
            default = written if written is UNKNOWN else bool(written)
            default = UNKNOWN if written is None and option.off else default
        else:
            default = UNKNOWN if entangled else option.default
        found.options.append(replace(option, default=default, written=written))
    found.is_open |= _is_open(modules)
    found.drops_unknown = _drops_unknown(modules)
    return found


def _joined(first: Option | None, second: Option) -> Option:
    """Return one switch for a pair such as `--amp` and `--no-amp`. The first default counts."""
    if not first or (first.kind, second.kind) != ("switch", "switch"):
        return second
    return replace(first, on=first.on or second.on, off=first.off or second.off)


def _option(source: Source, call: ast.Call, flags: list[str]) -> Option | None:
    given = keywords(call)
    flag = next((flag for flag in flags if flag.startswith("--")), flags[0])
    action = source.text(given.get("action")) or name_of(given.get("action"))
    default, count = source.value(given.get("default")), source.value(given.get("nargs"))
    type_name = name_of(given["type"]) if "type" in given else "str"
    is_told = "type" in given or isinstance(default, str)
    option = Option(
        flag,
        help=source.text(given.get("help")),
        written=default,
        type=type_name if is_told else "",
        aliases=tuple(other for other in flags if other != flag),
    )
    if action in ("help", "version"):
        return None
    switch = replace(option, kind="switch", on=flag)
    if action in ("store_true", "store_false"):
        is_on = action == "store_true"
        dest = source.text(given.get("dest"))
        return replace(
            switch,
            flag=f"--{dest}" if dest else flag,
            on=flag * is_on,
            off=flag * (not is_on),
            written=default if "default" in given else not is_on,
        )
    if action == "BooleanOptionalAction":
        return replace(switch, off=f"--no-{flag[2:]}")
    if action in ("store_const", "append_const", "count"):
        return replace(switch, written=False)
    takes_one, stores = count in (None, "?"), action in ("", "store")
    if type_name == "bool" and takes_one and stores and flag.startswith("--"):
        # Python's `bool` makes any text true, except the empty one.
        return replace(switch, on=f"{flag}=True", off=f"{flag}=")
    if stores and type_name != "bool":
        # A converter such as `str2bool` reads True and False as meant.
        converter = ast.unparse(given["type"]) if "type" in given else ""
        is_boolean = isinstance(default, bool) and "bool" in converter.lower()
        value = passable(default, "bool" if is_boolean else type_name)
        option = replace(
            option, default=value if takes_one else passable_items(default, type_name)
        )
    if not flag.startswith("-"):
        return replace(option, kind="positional", required=count not in ("?", "*"))
    option = replace(option, required=source.value(given.get("required")) is True)
    if not takes_one:
        return replace(option, kind="list")
    return replace(option, kind="repeated" if action == "append" else "value")


def _is_open(modules: list[Source]) -> bool:
    """Return whether code that was not read may add options, or parse the other arguments."""
    calls = [node for module in modules for node in module.nodes if isinstance(node, ast.Call)]
    made = [call for call in calls if name_of(call) == "ArgumentParser"]
    if len(made) != 1 or "parents" in keywords(made[0]):
        return True
    adders = (call for call in calls if name_of(call) == "add_argument")
    parsers = {name_of(getattr(call.func, "value", None)) for call in adders}
    known = {name for module in modules for name in module.functions}
    for call in (call for call in calls if name_of(call) not in known):
        given = (*call.args, *keywords(call).values())
        if any(isinstance(node, ast.Name) and node.id in parsers for node in given):
            return True
    keeps_rest = any(m.calls("parse_known_args") for m in modules) and not _drops_unknown(modules)
    takes_rest = any(m.mentions("REMAINDER") or m.mentions("argv") for m in modules)
    return keeps_rest or takes_rest


def _drops_unknown(modules: list[Source]) -> bool:
    """Return whether the script parses once, and throws away the arguments that remain."""
    parses = [c for module in modules for c in module.calls("parse_args", "parse_known_args")]
    if [name_of(call) for call in parses] != ["parse_known_args"]:
        return False
    nodes = [node for module in modules for node in module.nodes]
    for node in (node for node in nodes if getattr(node, "value", None) is parses[0]):
        if isinstance(node, ast.Subscript):
            return ast.unparse(node.slice) == "0"
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Tuple):
            rest = name_of(node.targets[0].elts[-1])
            loads = (n for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load))
            return rest == "_" or all(name.id != rest for name in loads)
    return False
