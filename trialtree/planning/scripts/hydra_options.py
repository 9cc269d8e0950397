"""Reading the settings of a script that takes `key=value`, through Hydra or OmegaConf."""

import ast
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from trialtree.errors import InputError
from trialtree.planning.scripts import dataclass_options, fields
from trialtree.planning.scripts.interface import Interface, Option
from trialtree.planning.scripts.source import UNKNOWN, Source, keywords, name_of
from trialtree.sweep_file import strict_yaml, templates
from trialtree.sweep_file.config_file import ConfigFile


def read(source: Source) -> Interface | None:
    """Return the keys and groups of the config that `hydra.main` names, or None without it."""
    calls = [call for call in source.calls("main") if call.args or call.keywords]
    if not calls or not source.uses("hydra"):
        return _for_omegaconf(source)
    given = keywords(calls[0], "config_path", "config_name")
    folder = source.path.parent / source.text(given.get("config_path"))
    name = source.text(given.get("config_name")).removesuffix(".yaml") or "config"
    found = Interface(is_hydra=True, is_dotlist=True, is_open=True)
    try:
        config = strict_yaml.load(folder / f"{name}.yaml")
    except InputError:
        config = None
    for call in source.calls("store") if config is None else ():
        stored = keywords(call, "name", "node")
        if source.text(stored.get("name")) == name:  # The config is a dataclass.
            own = fields.of_class(source, name_of(stored.get("node")))
            found.options += dataclass_options.options_of(own, "hydra", "")
            return found
    if not isinstance(config, dict):
        found.notes.append(f"{name}.yaml could not be read, so add its keys to config yourself.")
        return found
    found.roots = _roots(folder, source)
    defaults = config.pop("defaults", None) or []
    config.pop("hydra", None)
    # Whatever is listed after `_self_` may override this file's values.
    has_last_word = "_self_" not in defaults[:-1]
    for entry in defaults:
        for group, choice in entry.items() if isinstance(entry, dict) else ():
            if group.isidentifier() and group not in config:
                found.options.append(_option(group, choice, True, _choices(folder / group)))
    for key, value in templates.flattened(config):
        if value != {} and not key.rpartition(".")[2].startswith("_"):
            found.options.append(_option(key, value, has_last_word))
    return found


def _roots(folder: Path, source: Source) -> set[str] | None:
    """Return the groups and top-level keys of a config folder, unless keys come from elsewhere."""
    if any(module.calls("store") for module in (source, *source.neighbours)):
        return None
    roots: set[str] = set()
    for path in folder.rglob("*.yaml"):
        text = path.read_text(errors="replace")
        if "searchpath" in text:
            return None
        # A group's keys lie below its name, unless a package such as `_global_` moves them.
        is_moved = "@" in text or path.parent == folder
        roots |= {
            *path.parent.relative_to(folder).parts[:1],
            *re.findall(r"[\w-]+", text * is_moved),
        }
    return roots | {"hydra"}


def _for_omegaconf(source: Source) -> Interface | None:
    """Return the keys into which a script merges `OmegaConf.from_cli()`, or None without that."""
    calls = [call for call in source.calls("from_cli") if "OmegaConf" in ast.unparse(call)]
    if not calls or source.calls("add_argument"):
        return None
    found = Interface(is_dotlist=True, is_open=True)
    for call in (call for call in source.calls("structured", "load") if call.args):
        own = fields.of_class(source, name_of(call.args[0]))
        found.options += dataclass_options.options_of(own, "omegaconf", "")
        if (name := source.text(call.args[0])).endswith((".yaml", ".yml")):
            with suppress(InputError):
                values = ConfigFile(source.path.parent / name).values()
                found.options += [_option(key, value, True) for key, value in values.items()]
    return found


def _option(key: str, value: Any, is_final: bool, help_text: str = "") -> Option:
    is_plain = isinstance(value, str | int | float) and "${" not in str(value) and value != "???"
    return Option(
        key,
        value if is_plain and is_final else UNKNOWN,
        required=value == "???" and is_final,
        help=help_text,
        written=value,
        type=type(value).__name__ if is_plain else "",
    )


def _choices(folder: Path) -> str:
    names = sorted(path.stem for path in folder.glob("*.yaml"))
    return f"One of: {', '.join(names)}." if names else ""
