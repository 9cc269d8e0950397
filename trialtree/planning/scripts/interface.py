"""What a script accepts on its command line, whichever library parses it."""

import ast
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from trialtree.planning.scripts.source import UNKNOWN

TEXT_TYPES = ("str", "Path", "Literal", "Choice")
Kind = Literal["value", "switch", "list", "repeated", "positional"]


@dataclass(frozen=True)
class Option:
    """One option or positional argument of a script."""

    flag: str
    """As it is typed: `--lr`, `-n`, or just the name of a positional argument or a Hydra key."""
    default: Any = UNKNOWN
    """The default, if passing it is sure to be the same as leaving the option out."""
    kind: Kind = "value"
    """A list takes several values after its flag, and a repeated option one after each."""
    required: bool = False
    help: str = ""
    written: Any = UNKNOWN
    """The default as the script has it, even if it can't be passed."""
    type: str = ""
    """The name of the type that the script converts its value to, if that is known."""
    on: str = ""
    """The argument that makes a switch true, if there is one."""
    off: str = ""
    """The argument that makes it false."""
    aliases: tuple[str, ...] = ()
    """The other flags that set it."""

    @property
    def name(self) -> str:
        """The flag without its leading hyphens. A switch is named after what the script sees."""
        return self.flag.lstrip("-")

    @property
    def flags(self) -> set[str]:
        """Every flag that sets it."""
        words = (self.on, self.off) if self.kind == "switch" else (self.flag,)
        return {word.partition("=")[0] for word in (*words, *self.aliases) if word}

    @property
    def is_fixed(self) -> bool:
        """Whether it is a switch that no argument moves from its default."""
        return self.kind == "switch" and not (self.off if self.default is True else self.on)

    def words(self, key: str) -> list[str]:
        """Return the words of a step that pass it the setting `key`."""
        if self.kind == "switch":
            is_plain = (self.on, self.off) == (f"--{key}", "")
            return [f"{{{key}:flag}}" if is_plain else f"{{{key}?{self.on}:{self.off}}}"]
        several = self.kind in ("list", "repeated") or isinstance(self.default, list)
        is_json = self.kind == "value"
        return self.given(f"{{{key}:list}}" if several and not is_json else f"{{{key}}}")

    def given(self, template: str) -> list[str]:
        """Return the words of a step that pass it this text."""
        flag = self.flag.replace("{", "{{").replace("}", "}}")
        if self.kind == "positional":
            return [template]
        is_short = flag.startswith("-") and not flag.startswith("--")
        if self.kind == "repeated" and is_short:
            return [flag + template]
        return [flag, template] if is_short or self.kind == "list" else [f"{flag}={template}"]

    def with_either_dash(self) -> "Option":
        """Return the option of a parser to which `_` and `-` in a flag are the same."""
        others = {"--" + flag[2:].replace("_", "-") for flag in self.flags if flag[:2] == "--"}
        return replace(self, aliases=(*self.aliases, *sorted(others - self.flags)))


@dataclass
class Interface:
    """A script's options, and what a reader of them should know."""

    options: list[Option] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    subcommand: str = ""
    """The word that must come before the options, if the script has several commands."""
    is_dotlist: bool = False
    """Whether it takes `key=value`, without hyphens."""
    is_hydra: bool = False
    is_mixed: bool = False
    """Whether the options of several subcommands are listed together."""
    is_open: bool = False
    """Whether it may have further options."""
    roots: set[str] | None = None
    """Every name with which the key of any option may start, if those are known."""
    drops_unknown: bool = False
    """Whether it ignores an unknown option without a word."""

    def named(self, key: str) -> Option | None:
        """Return the option that a setting of this name is meant for."""
        exact = [o for o in self.options if key == o.name or f"--{key}" in o.flags]
        alike = [o for o in self.options if key.replace("-", "_") == o.name.replace("-", "_")]
        return next(iter(exact + alike), None)

    def flagged(self, flag: str) -> Option | None:
        """Return the option that a flag sets."""
        return next((option for option in self.options if flag in option.flags), None)


def passable(default: Any, type_name: str) -> Any:
    """Return the default if its text, read as the named type, gives it back. Or else `UNKNOWN`."""
    is_number = type(default) in (int, float) and abs(default) < float("inf")
    if type_name == "int" and is_number and default == int(default):
        return int(default)
    if type_name == "float" and is_number:
        return float(default)
    if type_name == "bool" and isinstance(default, bool):
        return default
    return default if isinstance(default, str) and type_name in TEXT_TYPES else UNKNOWN


def passable_items(default: Any, type_name: str) -> Any:
    """Return a default of several values as a list, if each is `passable`. Or else `UNKNOWN`."""
    items = default if isinstance(default, list | tuple) and default else [UNKNOWN]
    items = [passable(item, type_name) for item in items]
    return UNKNOWN if UNKNOWN in items else items


def passable_literal(default: Any) -> Any:
    """Return the default if a parser that evaluates Python's literals gives it back."""
    if isinstance(default, list):
        return default if all(type(item) in (int, float, str) for item in default) else UNKNOWN
    if isinstance(default, str):
        try:
            ast.literal_eval(default)
        except (ValueError, SyntaxError):
            return UNKNOWN if set(default) & set(",[{#") else default
        return UNKNOWN
    return passable(default, type(default).__name__)


def chosen_command(names: list[str], found: Interface) -> str:
    """Choose the subcommand that most likely trains, and note the choice in `found`."""
    usual = [name for name in ("train", "fit", "finetune", "main", "run") if name in names]
    found.subcommand = [*usual, *names][0]
    if len(names) > 1:
        found.notes.append(
            f"The script has the commands {', '.join(names)}. This file runs {found.subcommand}."
        )
    return found.subcommand
