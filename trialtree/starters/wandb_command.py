"""Turning the `command` of a W&B sweep, with its macros, into the words of a step."""

import re
from dataclasses import dataclass
from typing import Any

from trialtree.planning.scripts.interface import Option
from trialtree.starters.draft import Draft, literal
from trialtree.starters.names import is_output, output_word
from trialtree.starters.passing import fits_args
from trialtree.sweep_file.templates import MISSING

DEFAULT = ["${env}", "${interpreter}", "${program}", "${args}"]
_MACRO = re.compile(r"\$\{([^{}]*)\}")
_PREFIXES = {
    "args": "--",
    "args_no_boolean_flags": "--",
    "args_no_equals": "--",
    "args_no_hyphens": "",
    "args_append_hydra": "+",
    "args_override_hydra": "++",
}
_JSON = ("args_json", "args_json_file")


@dataclass(frozen=True)
class Parameter:
    """How one parameter of the W&B sweep reaches the script."""

    name: str
    text: str
    """Its value in the command, such as `{lr}`, `{seed}` or `{out}`."""
    is_boolean: bool = False
    option: Option | None = None
    """The script's option for it, if that could be read."""

    @property
    def in_args(self) -> bool:
        """Whether `{args}` would pass it under its own name."""
        return self.name not in ("seed", "out") and self.text == f"{{{self.name}}}"


def words_of(
    draft: Draft, command: list[Any], program: str, given: list[Parameter], reads_wandb: bool
) -> list[str]:
    """Return the step's words, and add any notes that they need to the draft.

    With `reads_wandb`, the script takes its settings from `wandb.config`.
    """
    words: list[str] = []
    for item in map(str, command):
        macro = whole[1] if (whole := _MACRO.fullmatch(item)) else ""
        if macro in _PREFIXES:
            words += _arguments(macro, given)
        elif macro in _JSON:
            words.append("{args:json}")
            _note_json(draft, macro, given)
        elif macro != "env":  # A step's program is looked up on the path in any case.
            parts = _MACRO.split(item)
            parts[::2] = map(literal, parts[::2])
            parts[1::2] = [_text_of(draft, name, program) for name in parts[1::2]]
            words.append("".join(parts))
    is_passed = any(str(item)[2:-1] in (*_PREFIXES, *_JSON) for item in command)
    if given and not is_passed and reads_wandb:
        # Only a step that names the seed gets it, and a strict parser would refuse an argument.
        draft.env = {"TRIAL_SEED": "{seed}"} if any(p.text == "{seed}" for p in given) else {}
    elif given and not is_passed:
        words += _arguments("args", given)
        draft.notes.append("The command passed no parameters, so they were added as --key=value.")
    return _checked_values(draft, words)


def _arguments(macro: str, given: list[Parameter]) -> list[str]:
    prefix, words = _PREFIXES[macro], []
    rest = {"args": "{args}", "args_no_boolean_flags": "{args}", "args_no_hyphens": "{args:hydra}"}
    for parameter in given:
        option = parameter.option
        if prefix == "--" and option and not fits_args(option, parameter.name):
            key = parameter.text[1:-1]
            is_setting = parameter.text != "{seed}" and "{out}" not in parameter.text
            words += option.words(key) if is_setting else option.given(parameter.text)
        elif (
            macro == "args_no_boolean_flags"
            and not option
            and parameter.is_boolean
            and parameter.in_args
        ):
            words.append(f"{{{parameter.name}:flag}}")
        elif macro == "args_no_equals":
            words += [literal(prefix + parameter.name), parameter.text]
        elif macro not in rest or not parameter.in_args:
            words.append(f"{literal(prefix + parameter.name)}={parameter.text}")
    return words + ([rest[macro]] if macro in rest else [])


def _note_json(draft: Draft, macro: str, given: list[Parameter]) -> None:
    if macro == "args_json":
        draft.notes.append(
            "${args_json} gave JSON text, but {args:json} gives the path of a JSON file. Let the "
            "script read that file."
        )
    draft.notes += [
        f"{parameter.name} can't be in the JSON file under that name, so pass {parameter.text} "
        "to the script in another way."
        for parameter in given
        if not parameter.in_args
    ]


def _text_of(draft: Draft, macro: str, program: str) -> str:
    """Return the text for a macro that may be part of a word."""
    if macro in ("interpreter", "program"):
        return "python" if macro == "interpreter" else literal(program)
    # The value of `envvar:NAME` is not copied, because it may be private.
    draft.notes.append(f"${{{macro}}} can't be carried over.")
    return MISSING


def _checked_values(draft: Draft, words: list[str]) -> list[str]:
    """Replace a fixed output folder, which all trials would write to, and any credential."""
    for i, word in enumerate(words):
        name, equals, value = word.partition("=")
        start = name + equals if equals else ""
        if not equals:
            follows_flag = i and re.fullmatch("-[^=]+", words[i - 1]) and not word.startswith("-")
            name, value = words[i - 1] if follows_flag else "An argument", word
        name = name.lstrip("-+")
        if "{" in value or value == MISSING:
            continue
        if is_output(name):
            words[i] = start + output_word(name, value)
            draft.notes.append(f"{name} is now each trial's own folder, in place of {value}.")
        elif draft.refuses(name, value):
            words[i] = start + MISSING
    return words
