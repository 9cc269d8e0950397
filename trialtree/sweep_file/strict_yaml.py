"""Reading YAML within limits, and refusing what YAML would silently misread."""

import copy
import re
from pathlib import Path
from typing import Any

import yaml

from trialtree.core.text import decode_text
from trialtree.errors import InputError
from trialtree.sweep_file import limits, unquoted
from trialtree.sweep_file.unquoted import TAG, Location

_TAGGED_TYPES = {"int": int, "float": float, "bool": bool, "null": type(None)}
_COMMENT = (
    "'{}' would be a comment. If it is part of the value, put the value in quotes. If not, start "
    "it with two spaces, # and a space"
)


def read(text: str | bytes, where: str, at: Location = ()) -> Any:
    """Return the data for the place `at` in a sweep file. It may hold `Unquoted` values.

    Text that is invalid, doubtful or too large raises `InputError`, starting with `where`.
    """
    reader = _Reader(text, where)
    data = reader.document(at)
    if reader.doubts:
        raise InputError("\n".join(reader.doubts))
    return data


def parse(text: str | bytes, where: str) -> Any:
    """Return the data in other YAML text, with each value read in the likeliest way."""
    return unquoted.plain(_Reader(text, where).document(()))


def load(path: Path) -> Any:
    """Return the data of another tool's file, with each value read in the likeliest way."""
    try:
        return parse(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}.") from error


class _Reader:
    """Builds data from the parser's events, so that it can stop as soon as a limit is passed."""

    def __init__(self, text: str | bytes, where: str) -> None:
        if len(text) > limits.MAX_BYTES:
            raise InputError(
                f"{where} is larger than the limit of {limits.MAX_BYTES:,} bytes. Keep data in a "
                "file of its own, and give its path."
            )
        data = text.encode(errors="surrogatepass") if isinstance(text, str) else text
        text = decode_text(data, where)
        # Unlike PyYAML's own parser, libyaml takes tabs, and `?` within brackets.
        self._events, self._where = yaml.parse(text, yaml.CSafeLoader), where
        self._lines = re.split("\r\n|[\r\n\x85\u2028\u2029]", text)
        self._anchors: dict[str, Any] = {}
        self._values = self._characters = 0
        self.doubts: list[str] = []

    def document(self, at: Location) -> Any:
        found: list[Any] = []
        try:
            for event in self._events:
                if isinstance(event, yaml.DocumentStartEvent):
                    if found:
                        raise self._error(event, "a second document starts here. Remove the ---")
                    found.append(self._value(next(self._events), at))
        except yaml.MarkedYAMLError as error:
            line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
            problem = f"{error.problem}.{self._hint(str(error.problem))}"
            raise InputError(f"{self._where}{line}: not valid YAML: {problem}") from error
        except yaml.YAMLError as error:
            raise InputError(f"{self._where} has a control character. Remove it.") from error
        return found[0] if found else None

    def _value(self, event: Any, at: Location) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(
                    event,
                    f"*{event.anchor} must come after the whole value that &{event.anchor} "
                    "marks. If it is text, put it in quotes",
                )
            self._count(self._anchors[event.anchor], event, len(at))
            return copy.deepcopy(self._anchors[event.anchor])
        self._count(getattr(event, "value", None), event, len(at))
        tag = (event.tag or "").removeprefix(TAG)
        if isinstance(event, yaml.ScalarEvent) and tag in ("", "!", "str", *_TAGGED_TYPES):
            value = self._scalar(event, tag, at)
        elif isinstance(event, yaml.SequenceStartEvent) and tag in ("", "seq"):
            value = self._list(event, at)
        elif isinstance(event, yaml.MappingStartEvent) and tag in ("", "map"):
            value = self._mapping(at)
        else:
            tag = event.tag.replace(TAG, "!!")
            raise self._error(event, f"the tag {tag} is not supported. If it is text, use quotes")
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _count(self, value: Any, event: Any, depth: int) -> None:
        """Count a value and all that it holds towards the limits."""
        self._values += 1
        self._characters += len(value) if isinstance(value, str) else 0
        if depth > limits.MAX_DEPTH:
            raise self._error(event, f"nesting passes the limit of {limits.MAX_DEPTH} levels")
        if self._values > limits.MAX_VALUES or self._characters > limits.MAX_CHARACTERS:
            raise self._error(
                event,
                f"the limit of {limits.MAX_VALUES:,} values or {limits.MAX_CHARACTERS:,} "
                "characters is passed here. Each alias counts as all that it stands for",
            )
        if isinstance(value, dict | list):
            for item in [*value, *value.values()] if isinstance(value, dict) else value:
                self._count(item, event, depth + 1)

    def _scalar(self, event: Any, tag: str, at: Location) -> Any:
        text, after = event.value, self._following(event)
        if tag in _TAGGED_TYPES:
            value = unquoted.value_of(text)
            value = float(value) if tag == "float" and type(value) is int else value
            if type(value) is not _TAGGED_TYPES[tag]:
                raise self._error(event, f"'{text}' is not a valid !!{tag}")
            return value
        if event.style == '"' and re.search(r"\\[0abvf]", self._typed(event).replace("\\\\", "")):
            self._doubt(event, "a backslash would become a control character. Use single quotes")
        if tag or event.style:
            return text
        value = unquoted.read(text, self._place(event))
        is_prose = " " in text and at != ("description",) and not _is_in_step(at)
        is_cut = re.match(r" +#\S" if isinstance(value, str | None) else r" #\d", after)
        if is_cut or (is_prose and after.startswith(" #")):
            self._doubt(event, _COMMENT.format(after.strip()))
        return value

    def _list(self, start: Any, at: Location) -> list[Any]:
        items: list[Any] = []
        joined, spaced = [], False
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.append(self._value(event, (*at, len(items))))
            if start.flow_style and isinstance(event, yaml.ScalarEvent) and not event.style:
                spaced |= (after := self._following(event)).startswith(", ")
                if number := re.match(r"[-+]?(0|[1-9]\d*),\d+", event.value + after):
                    joined.append(number[0])
        for pair in joined:
            is_one = len(items) == 2 and re.fullmatch(r"\d{1,2},\d\d0|0,[2-9]\d*", pair)
            if spaced or is_one or re.search(r",0\d", pair):
                advice = "Write numbers as 1000 or 0.5, and put a space after each comma of a list"
                self._doubt(start, f"{pair} would be two numbers. {advice}")
                break
        return items

    def _mapping(self, at: Location) -> dict[str, Any]:
        """Return a mapping, whose keys are always text, with any `<<` keys merged into it."""
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        without_colon = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key = self._key(event, at)
            value = self._value(next(self._events), (*at, key))
            if key == "<<" and not getattr(event, "style", None):
                for source in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise self._error(event, "<< needs a mapping, or a list of mappings")
                    merged |= source
                continue
            if key in own:
                raise self._error(event, f"the key '{key}' appears twice")
            own[key] = value
            if value is None and re.match(r"\s*[,}]", self._following(event)):
                without_colon[key] = event
        only_names = len(without_colon) == len(own) > 1  # As in `variants: {a, b}`.
        is_placeholder = len(own) == 1 and (own.keys() & {"out", "seed"} or _is_in_step(at))
        for key, event in without_colon.items():
            if ":" in key or not (only_names or is_placeholder):
                self._doubt(
                    event,
                    f"'{key}' would be a key without a value. Put a colon and a space after a "
                    "key, and put text that has commas or braces in quotes",
                )
        return merged | own

    def _key(self, event: Any, at: Location) -> str:
        key = self._value(event, (*at, ""))
        if isinstance(key, dict | list):
            raise self._error(
                event, "a key can't be a list or a mapping. If this is text, put it in quotes"
            )
        return str(getattr(event, "value", key))

    def _following(self, event: Any) -> str:
        """Return the start of what follows an event on its line."""
        line, column = event.end_mark.line, event.end_mark.column
        return self._lines[line][column : column + 80] if line < len(self._lines) else ""

    def _typed(self, event: Any) -> str:
        """Return the text of an event as it stands in the file."""
        start, end = event.start_mark, event.end_mark
        *lines, last = self._lines[start.line : end.line + 1]
        return "\n".join([*lines, last[: end.column]])[start.column :]

    def _place(self, event: Any) -> str:
        return f"{self._where}, line {event.start_mark.line + 1}"

    def _doubt(self, event: Any, doubt: str) -> None:
        self.doubts.append(str(self._error(event, doubt)))

    def _error(self, event: Any, problem: str) -> InputError:
        return InputError(f"{self._place(event)}: {problem}.")

    def _hint(self, problem: str) -> str:
        """Return advice for a common mistake that may have caused the problem, or ""."""
        for number, line in enumerate(self._lines, 1):
            if found := re.search(r"^ *\t|(^ *|:)\xa0", line):
                other = "tab" if "\t" in found[0] else "no-break space"
                return f" Line {number} has a {other} where YAML needs a plain space."
        if "unexpected ':'" in problem:
            return " Put a space after a key's colon."
        return " Text that contains ': ' needs quotes." * bool(re.search("mapping v|','", problem))


def _is_in_step(at: Location) -> bool:
    at = at[2:] if at[:1] == ("profiles",) else at
    return at[:1] in [("command",), ("steps",)]
