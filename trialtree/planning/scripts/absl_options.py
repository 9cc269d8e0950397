"""Reading the flags that a script defines with absl."""

import ast

from trialtree.planning.scripts.interface import Interface, Option, passable, passable_items
from trialtree.planning.scripts.source import UNKNOWN, Source, keywords, name_of

_TYPES = {"string": "str", "enum": "str", "integer": "int", "float": "float"}
_TYPES |= {"bool": "bool", "boolean": "bool"}


def read(source: Source) -> Interface | None:
    """Return the flags of the file and of the modules that it imports, which absl also parses."""
    found = Interface(is_open=True)
    modules = [source, *source.neighbours]
    required = {
        node.value
        for module in modules
        for call in module.calls("mark_flag_as_required", "mark_flags_as_required")
        for node in ast.walk(call)
        if isinstance(node, ast.Constant)
    }
    for module in modules:
        for call in module.nodes:
            if not isinstance(call, ast.Call) or not name_of(call).startswith("DEFINE_"):
                continue
            kind = name_of(call).removeprefix("DEFINE_")
            given = keywords(call, "name", "default", *["values"] * ("enum" in kind), "help")
            if not (name := module.text(given.get("name"))) or kind == "alias":
                continue
            if kind.startswith("config_"):
                found.notes.append(f"Any field of {name} can be added to config, as {name}.KEY.")
            is_required = name in required or module.value(given.get("required")) is True
            found.options.append(_option(module, name, kind, given, is_required))
    return found if found.options else None


def _option(
    source: Source, name: str, kind: str, given: dict[str, ast.expr], required: bool
) -> Option:
    written, is_repeated = source.value(given.get("default")), kind.startswith("multi_")
    type_name = _TYPES.get(kind.removeprefix("multi_"), "")
    default = (passable_items if is_repeated else passable)(written, type_name)
    if kind == "list":  # Its items are separated by commas.
        items = passable_items(written, "str")
        type_name, default = (
            "str",
            passable(written, "str") if items is UNKNOWN else ",".join(items),
        )
    return Option(
        f"--{name}",
        default,
        "repeated" if is_repeated else "value",
        required,
        source.text(given.get("help")),
        written,
        type_name,
    )
