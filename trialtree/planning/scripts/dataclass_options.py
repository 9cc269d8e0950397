"""Reading the options that a library makes of a script's dataclasses or of a function.

The libraries are `HfArgumentParser`, tyro, draccus, pyrallis, simple_parsing and jsonargparse.
A script may also loop over the fields itself.
"""

import ast
from collections.abc import Iterator
from dataclasses import replace

from trialtree.planning.scripts import argparse_options, fields
from trialtree.planning.scripts.fields import Field
from trialtree.planning.scripts.interface import Interface, Option, passable, passable_items
from trialtree.planning.scripts.source import UNKNOWN, Source, keywords, name_of

HF = "transformers"
_ENTRIES = {
    "tyro": ("cli",),
    "draccus": ("parse",),
    "pyrallis": ("parse",),
    "simple_parsing": ("parse", "add_arguments"),
    "jsonargparse": ("CLI", "auto_cli"),
}
"""The calls whose first argument is the class or function, by library."""
_TRAINER = [
    Option("--seed", type="int"),
    Option("--output_dir", type="str"),
    Option("--do_train", type="bool"),
    Option("--do_eval", type="bool"),
    Option("--learning_rate", type="float"),
    Option("--num_train_epochs", type="float"),
    Option("--per_device_train_batch_size", type="int"),
    Option("--weight_decay", type="float"),
]
"""The commonest fields of `TrainingArguments`, whose defaults depend on its version."""
_LIGHTNING = ("seed_everything", "trainer.default_root_dir", "trainer.max_epochs", "config")


def read(source: Source) -> Interface | None:
    """Return the options of the classes or the function that such a library gets, or None."""
    if calls := source.calls("HfArgumentParser", "TrlParser"):
        return _for_hugging_face(source, calls[0])
    if source.calls("LightningCLI"):
        note = "Any argument of the model, data or trainer can be added to config, as model.KEY."
        options = [Option(f"--{name}") for name in _LIGHTNING]
        return Interface(options, [note], subcommand="fit", is_open=True)
    for library in filter(source.uses, _ENTRIES):
        options = []
        for name, keeps_defaults in _targets(source, library):
            module, node = source.definition(name)
            if isinstance(node, ast.FunctionDef):
                own = fields.of_function(module, node)
            else:
                own = fields.of_class(source, name)
            options += options_of(own, library, "--", keeps_defaults)
        if options:
            found = argparse_options.read(source) or Interface()
            if library in ("draccus", "pyrallis"):
                options.append(Option("--config_path", written=None))
            return replace(found, options=found.options + options, is_open=True)
    return _for_loop(source)


def options_of(
    own: list[Field], library: str, prefix: str, keeps_defaults: bool = True
) -> Iterator[Option]:
    """Yield an option for each field, and for each field of a dataclass among them."""
    for field in own:
        inner = fields.of_class(field.source, field.type) if library != HF else []
        if inner and prefix.count(".") < 5:
            below = prefix if library == "simple_parsing" else f"{prefix}{field.name}."
            keeps = keeps_defaults and field.keeps_inner_defaults
            yield from options_of(inner, library, below, keeps)
        elif keeps_defaults:
            yield _option(field, library, prefix)
        else:
            option = _option(field, library, prefix)
            yield replace(option, default=UNKNOWN, written=UNKNOWN, required=False)


def _option(field: Field, library: str, prefix: str) -> Option:
    written = field.default
    option = Option(
        prefix + field.name,
        passable(written, field.type),
        required=written is ... and not (library == HF and field.type == "bool"),
        help=field.help,
        written=written,
        type=field.type,
    )
    if field.type in ("list", "tuple"):
        takes_words = library in (HF, "tyro", "simple_parsing")
        default = passable_items(written, field.item_type)
        option = replace(option, default=default, kind="list" if takes_words else "value")
    if library == "tyro" and field.type == "bool" and name_of(field.annotation) == "bool":
        if written is not ...:
            option = replace(option, kind="switch", on=option.flag, off=f"{prefix}no_{field.name}")
    elif library == "jsonargparse" and option.required and prefix == "--":
        return replace(option, flag=field.name, kind="positional")
    return option.with_either_dash() if library in (HF, "tyro") else option


def _targets(source: Source, library: str) -> Iterator[tuple[str, bool]]:
    """Yield the name of each class or function, and whether its own defaults are in force."""
    for call in source.calls(*_ENTRIES[library]):
        given = keywords(call, "config_class")
        if target := given.get("config_class"):
            yield name_of(target), not given.keys() & {"default", "config_path"}
    for function in source.functions.values():
        for decorator in function.decorator_list:
            if name_of(decorator) == "wrap":
                for field in fields.of_function(source, function)[:1]:
                    yield field.type, not (getattr(decorator, "args", []) or keywords(decorator))


def _for_loop(source: Source) -> Interface | None:
    """Return the options of a loop that calls `add_argument` for each field of a dataclass."""
    for loop in (node for node in source.nodes if isinstance(node, ast.For)):
        body = "\n".join(map(ast.unparse, loop.body))
        names = [node.id for node in ast.walk(loop.iter) if isinstance(node, ast.Name)]
        names += [name_of(value) for name in names for value in source.assigned(name)]
        own = next(filter(None, (fields.of_class(source, name) for name in names)), None)
        if not own or "add_argument(" not in body:
            continue
        found = argparse_options.read(source) or Interface()
        found.notes = [note for note in found.notes if "is computed" not in note]
        for field in own:
            name = field.name.replace("_", "-") if "replace('_', '-')" in body else field.name
            option = replace(_option(field, "", "--"), flag=f"--{name}")
            if field.type == "bool" and "type=" in body and "bool" not in body.lower():
                option = replace(option, kind="switch", on=f"--{name}=True", off=f"--{name}=")
            elif field.type not in ("int", "float", "str") or "type=" not in body:
                option = replace(option, default=UNKNOWN)  # The loop's own code decides its form.
            found.options.append(option)
        return found
    return None


def _for_hugging_face(source: Source, call: ast.Call) -> Interface:
    found = argparse_options.read(source) or Interface()
    found.is_open = True
    for given in call.args[:1] or list(keywords(call).values())[:1]:
        assigned = source.assigned(given.id) if isinstance(given, ast.Name) else []
        for item in getattr([*assigned, given][0], "elts", [given]):
            for name in _library_classes(source, name_of(item), ()):
                if name.endswith(("TrainingArguments", "SFTConfig", "DPOConfig", "GRPOConfig")):
                    found.options += [option.with_either_dash() for option in _TRAINER]
                found.notes.append(f"Any field of {name} can be added to config.")
            found.options += options_of(fields.of_class(source, name_of(item)), HF, "--")
    is_read = any(isinstance(n, ast.Attribute) and n.attr == "do_train" for n in source.nodes)
    if is_read and not source.assigned("do_train"):
        found.options += [Option(f"--{n}", True, type="bool") for n in ("do_train", "do_eval")]
    if name_of(call) == "TrlParser":
        found.options.append(Option("--config", written=None))
    return found


def _library_classes(source: Source, name: str, seen: tuple[str, ...]) -> Iterator[str]:
    """Yield a class and its bases, as far as they are not the user's own."""
    module, node = source.definition(name)
    if not isinstance(node, ast.ClassDef) or name in seen:
        yield name
        return
    for base in node.bases:
        yield from _library_classes(module, name_of(base), (*seen, name))
