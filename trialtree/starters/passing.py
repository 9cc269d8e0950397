"""How a draft passes a script's options, whether it starts from the script or from a W&B sweep."""

from trialtree.planning.scripts.interface import Option
from trialtree.planning.scripts.source import UNKNOWN, Source
from trialtree.starters.draft import Draft, listing
from trialtree.starters.names import output_word, takes_output
from trialtree.starters.yaml_text import Line
from trialtree.sweep_file.templates import MISSING


def outputs(draft: Draft, options: list[Option], source: Source | None) -> dict[str, str]:
    """Return the value of each option that must point into the step's folder, by its flag."""
    found = {o.flag: output_word(o.name, o.written) for o in options if takes_output(o, source)}
    if guessed := [flag for flag in found if "out" not in flag.lower()]:
        draft.notes.append(
            f"The step's empty folder is passed to {listing(guessed)}. If the script reads from "
            "there, put the path that it needs in place of {out}."
        )
    return found


def fits_args(option: Option, key: str, hydra: bool = False) -> bool:
    """Return whether `{args}` passes the setting `key` in the form that the option takes."""
    return option.kind == "value" and (option.flag == key if hydra else f"--{key}" in option.flags)


def add_setting(
    draft: Draft, option: Option, *, hydra: bool = False, has_args: bool = True
) -> list[str]:
    """Add an option's setting to the draft, and return the words that pass it, if it needs any."""
    key, value = draft.key_for(option.name), option.default
    if option.required and value is UNKNOWN:
        value = [MISSING] if option.kind in ("list", "repeated") else MISSING
    if has_args and fits_args(option, key, hydra):
        draft.settings[key] = Line(value, option.help)
        return []
    if option.is_fixed:
        draft.notes.append(
            f"{option.flag} was left out, because the script sees {value} with or without it."
        )
    elif value is UNKNOWN or set(option.on + option.off) & set(":{}"):
        draft.unused.append(" ".join(option.words(key)))
    else:
        draft.settings[key] = Line(value, option.help)
        return option.words(key)
    return []
