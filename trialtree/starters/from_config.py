"""The part of a draft that comes from a script's own config file."""

import os
from dataclasses import dataclass
from pathlib import Path

from trialtree.planning.scripts.interface import Option
from trialtree.planning.scripts.source import UNKNOWN, Source
from trialtree.starters.draft import Draft, can_be_key
from trialtree.starters.names import is_output, is_seed, output_word, takes_config
from trialtree.starters.yaml_text import Line
from trialtree.sweep_file.config_file import SUFFIXES, ConfigFile

_USUAL_PLACES = ("config.*", "config/*", "configs/*", "conf/*")


@dataclass(frozen=True)
class Base:
    """A script's config file."""

    file: ConfigFile
    placeholder: str
    option: Option | None
    """The option that takes it. Without one, it is the command's last argument."""


def find(
    draft: Draft, options: list[Option], source: Source | None, folder: Path, named: Path | None
) -> Base | None:
    """Return the file that the user has named, or else the one that the script would read."""
    option = next(filter(takes_config, options), None)
    by_position = source and not options and source.mentions("argv")
    loads = source and any(map(source.uses, ("yaml", "tomllib", "toml", "tomli", "omegaconf")))
    paths = [named] if named else []
    if not paths and option and isinstance(option.written, str) and option.written:
        paths = [path for path in [folder / option.written] if path.is_file()]
    elif not paths and ((option and option.required) or (by_position and loads)):
        paths = [p for place in _USUAL_PLACES for p in folder.glob(place) if p.suffix in SUFFIXES]
    if len(paths) != 1:
        if option or (by_position and loads):
            draft.notes.append(
                "To vary the keys of the script's config file, run init again with --config FILE."
            )
        return None
    if source and not option and not source.mentions("argv"):
        draft.notes.append(
            f"No option for a config file was found in {source.path.name}. It must read the path "
            "that it is given, and not a fixed one, or no setting will reach it."
        )
    placeholder = f"{{config:{os.path.relpath(paths[0], folder)}}}"
    return Base(ConfigFile(paths[0]), placeholder, option)


def add(draft: Draft, base: Base, options: list[Option], given: dict[str, str]) -> dict[str, str]:
    """List the file's keys in the draft. Return the values of the options that it settles."""
    settled = {base.option.flag: base.placeholder} if base.option else {}
    by_name = {option.name.replace("-", "_"): option for option in options}
    for key, value in base.file.values().items():
        option = by_name.get(key.replace("-", "_"))
        if is_seed(key) and type(value) in (int, type(None)):
            draft.own_config[key] = "{seed}"
        elif is_output(key) and isinstance(value, str | None):
            draft.own_config[key] = output_word(key, value)
        elif not can_be_key(key) or draft.refuses(key, value):
            continue
        elif option and option.flag not in given and _may_override(option, value):
            # Some scripts prefer the option and some the file, so both get the value.
            draft.settings[key] = Line(value, option.help)
            draft.own_config[key] = f"{{{key}}}"
            draft.words += option.words(key)
            settled[option.flag] = ""
        else:
            # The file keeps deciding each value until the user sets it here.
            draft.settings[key] = Line(value, is_example=True)
            settled |= {option.flag: ""} if option and option.flag not in given else {}
    return settled


def _may_override(option: Option, value: object) -> bool:
    """Return whether the option has a default of its own, which may count before the file's."""
    fits = isinstance(value, bool) == (option.kind == "switch" or option.type == "bool")
    return option.default is not UNKNOWN and value is not None and fits and not option.is_fixed
