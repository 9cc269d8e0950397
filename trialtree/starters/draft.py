"""A sweep file in the making: its command, its settings, and notes for its reader."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from trialtree.core import redaction
from trialtree.errors import InputError
from trialtree.starters.yaml_text import Line, block, comment, inline, printable
from trialtree.sweep_file import templates

_RESERVED = (templates.OUT, templates.SEED, templates.ARGS)


@dataclass
class Draft:
    """The parts of a sweep file."""

    description: str
    words: list[str] = field(default_factory=list)
    """The command's words, with placeholders."""
    settings: dict[str, Line] = field(default_factory=dict)
    """The config, by dotted key."""
    env: dict[str, str] = field(default_factory=dict)
    own_config: dict[str, str] = field(default_factory=dict)
    """The values with placeholders that go into the command's config file."""
    unused: list[str] = field(default_factory=list)
    """The words that would pass each option for which no value is known."""
    sections: dict[str, Any] = field(default_factory=dict)
    """The keys that follow the config."""
    notes: list[str] = field(default_factory=list)
    """What needs the user's attention."""
    advice: list[str] = field(default_factory=list)
    """The closing comment, line by line."""

    def refuses(self, key: str, value: Any) -> bool:
        """Return whether a value looks like a credential, and note that it was left out if so."""
        try:
            redaction.refuse_credentials(value, "", key)
        except InputError:
            self.notes.append(
                f"{key} looks like a credential and was left out, because settings are stored and "
                "logged. Let the script read it from an environment variable."
            )
            return True
        return False

    def key_for(self, name: str) -> str:
        """Return an unused key that a placeholder can name, which is `name` itself if possible."""
        key = name if can_be_key(name) else re.sub(r"[^\w-]+", "_", name) + "_"
        while any(f"{key}.".startswith(f"{k}.") or k.startswith(f"{key}.") for k in self.settings):
            key = key.replace(".", "_") if "." in key else f"{key}_"
        return key

    def names(self, placeholder: str) -> bool:
        """Return whether the command or its config file gets a placeholder."""
        texts = (*self.words, *self.env.values(), *self.own_config.values())
        return any(str(p) == placeholder for text in texts for p in templates.placeholders(text))

    def finish(self) -> None:
        """Add the notes that concern the whole draft."""
        missing = [k for k, line in self.settings.items() if templates.MISSING in str(line.value)]
        missing += ["the command"] * any(templates.MISSING in word for word in self.words)
        if missing:
            self.notes.append(f"Replace {templates.MISSING} in {listing(missing)}.")
        self.notes = list(dict.fromkeys(map(printable, self.notes)))

    def text(self, folder: str) -> str:
        """Return the file's text. The command starts in `folder`, relative to the file's own."""
        lines = [line for note in self.notes for line in comment(note, "# NOTE: ", "#   ")]
        lines += block({"description": self.description} | ({"folder": folder} if folder else {}))
        if more := {k: v for k, v in (("env", self.env), ("config", self.own_config)) if v}:
            lines += ["command:", f"  run: {_command(self.words)}"]
            lines += block(more, "  ")
        else:
            lines.append(f"command: {_command(self.words)}")
        if self.unused:
            words = f"To use more options, give them values and add: {' '.join(self.unused)}"
            lines += comment(words, "# ", "#   ")
        # A line that is commented out must work without the lines around it.
        is_flat = any(line.is_example for line in self.settings.values())
        settings = self.settings if is_flat else templates.nested(self.settings)
        lines += ["config:", *block(settings, "  ")] if settings else []
        lines += block(self.sections)
        lines += [f"# {line}".rstrip() if line else "" for line in self.advice]
        return "\n".join(lines) + "\n"


def can_be_key(name: str) -> bool:
    """Return whether a setting can have this name, and a placeholder can refer to it."""
    return name not in _RESERVED and bool(re.fullmatch(r"[\w-]+(\.[\w-]+)*", name))


def literal(word: str) -> str:
    """Return a word of a command in which braces stand for themselves."""
    return word.replace("{", "{{").replace("}", "}}")


def listing(names: Iterable[str]) -> str:
    """Return names as `a, b and c`."""
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def _command(words: list[str]) -> str:
    """Return a command as it would be typed, or as a list if any word would need quotes."""
    bare = [re.sub(r"\{[^{}\s'\"\\#]*\}|[{}]", "x", word) for word in words]
    is_simple = all(shlex.quote(word) == word and not word.endswith(":") for word in bare)
    return " ".join(words) if is_simple and words[0][0].isalpha() and words[1:] else inline(words)
