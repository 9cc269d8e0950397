"""A YAML 1.2 reader that limits its input, and reports what YAML would silently misread."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.scanner import Scanner

from trialtree.errors import InputError
from trialtree.sweep_file import limits, scalars
from trialtree.sweep_file.scalars import TAG, Ambiguous

_TAGGED_TYPES = {"int": int, "float": float, "bool": bool, "null": type(None)}


@dataclass(frozen=True)
class Document:
    """The data in a YAML text, which may hold `Ambiguous` values, and notes on doubtful lines."""

    data: Any
    notes: list[str]


def read(text: str | bytes, where: str) -> Document:
    """Read YAML text. Invalid or oversized text raises `InputError`, starting with `where`."""
    if len(text) > limits.MAX_BYTES:
        raise InputError(
            f"{where} is larger than the limit of {limits.MAX_BYTES:,} bytes. Keep data in a "
            "file of its own, and give its path."
        )
    try:
        return _Reader(text, where).document()
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(
            f"{where}{line}: not valid YAML: {error.problem}.{_hint(error)}"
        ) from error
    except ReaderError as error:
        raise InputError(
            f"{where} is not UTF-8 text, or has a control character. Save it as UTF-8."
        ) from error
    except (AssertionError, ValueError, OverflowError) as error:
        # As for %YAML 1.3 or "\UFFFFFFFF".
        raise InputError(f"{where}: not valid YAML: {error}.") from error


def parse(text: str | bytes, where: str) -> Any:
    """Return the data in YAML text as plain values, for which no setting's type is consulted."""
    return scalars.plain(read(text, where).data)


def load(path: Path) -> Any:
    """Return the data of another tool's file, with each value read in the likeliest way."""
    try:
        data = read(path.read_bytes(), str(path)).data
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}.") from error
    for _, ambiguous in scalars.find(data):
        ambiguous.start()
    return scalars.plain(data)


class _Scanner(Scanner):
    """A scanner that ends a key at the colon in `{a:[1], b:}`, where the library does not."""

    def scan_plain(self) -> Any:
        is_key = self.flow_context[-1:] == ["{"] and self.flow_level in self.possible_simple_keys
        token, reader = super().scan_plain(), self.reader
        if is_key and token.value.endswith(":") and token.end_mark.index == reader.index:
            token.value = token.value[:-1].rstrip()
            reader.pointer -= 1
            reader.index -= 1
            reader.column -= 1
            token.end_mark = reader.get_mark()
        return token


class _Reader:
    """Builds data from the parser's events, so that it can stop as soon as a limit is passed."""

    def __init__(self, text: str | bytes, where: str) -> None:
        parser = YAML(typ="safe", pure=True)
        parser.Scanner = _Scanner
        self._events, self._where = parser.parse(text), where
        self._anchors: dict[str, Any] = {}
        self._notes: list[str] = []
        self._values = self._characters = 0

    def document(self) -> Document:
        found: list[Any] = []
        for event in self._events:
            if isinstance(event, events.DocumentStartEvent):
                if found:
                    raise self._error(event, "a second document starts here. Remove the ---")
                found.append(self._value(next(self._events), 0))
        return Document(found[0] if found else None, self._notes)

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(
                    event,
                    f"*{event.anchor} must come after the whole value that &{event.anchor} "
                    "marks. If it is text, put it in quotes",
                )
            self._count(self._anchors[event.anchor], event, depth)
            return scalars.copied(self._anchors[event.anchor])
        self._count(getattr(event, "value", None), event, depth)
        tag = (event.tag or "").removeprefix(TAG)
        if isinstance(event, events.ScalarEvent):
            value = self._scalar(event, tag)
        elif isinstance(event, events.SequenceStartEvent) and tag in ("", "seq"):
            value = self._list(event, depth)
        elif isinstance(event, events.MappingStartEvent) and tag in ("", "map", "set"):
            value = self._mapping(depth, is_set=tag == "set")
        else:
            raise self._unknown_tag(event)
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

    def _scalar(self, event: Any, tag: str) -> Any:
        text = self._text(event)
        if tag in _TAGGED_TYPES:
            value = scalars.read_unquoted(text, self._place(event))
            value = value.readings[0] if isinstance(value, Ambiguous) else value
            value = float(value) if tag == "float" and type(value) is int else value
            if type(value) is not _TAGGED_TYPES[tag]:
                raise self._error(event, f"'{text}' is not a valid !!{tag}")
            return value
        if tag not in ("", "!", "str", "timestamp"):
            raise self._unknown_tag(event)
        if event.style == '"' and (control := re.search(r"[\0\a\b\v\f]", text)):
            self._note(
                event,
                f"a backslash in double quotes was read as the character {control[0]!r}. Use "
                "single quotes to keep backslashes",
            )
        if tag or event.style:
            return text
        if len(text) > 1000 and re.fullmatch(r"[-+]?(0x[0-9a-fA-F_]+|(0[bo])?[0-9_]+)", text):
            raise self._error(event, "this number has over 1,000 digits. Put it in quotes")
        value = scalars.read_unquoted(text, self._place(event))
        self._check_comment(event, value)
        return value

    def _text(self, event: Any) -> str:
        """Return a scalar's text, joining the surrogate pairs in which JSON writes emoji."""
        try:
            return str(event.value.encode("utf-16", "surrogatepass").decode("utf-16"))
        except UnicodeError as error:
            raise self._error(event, "this text is not valid Unicode") from error

    def _check_comment(self, event: Any, value: Any) -> None:
        """Refuse or note a comment that may have been meant as part of the value before it."""
        after, text = _following(event), event.value
        if not text:  # The parser's position for an empty value is unreliable. See `_mapping`.
            return
        if re.match(r" #\d", after):
            raise self._error(
                event, f"the text after '{text}' would be a comment. Put the value in quotes"
            )
        in_a_sentence = " " in text and after.startswith(" #")
        if in_a_sentence or (isinstance(value, str) and re.match(r" +#\S", after)):
            self._note_comment(event, after.strip())

    def _note_comment(self, event: Any, comment: str) -> None:
        self._note(
            event,
            f"'{comment}' was read as a comment. If it is part of the value, put the value in "
            "quotes. If not, start it with two spaces, # and a space",
        )

    def _list(self, start: Any, depth: int) -> list[Any]:
        items, joined, spaced = [], [], False
        while not isinstance(event := next(self._events), events.SequenceEndEvent):
            items.append(self._value(event, depth + 1))
            if start.flow_style and isinstance(event, events.ScalarEvent) and not event.style:
                typed = event.value + _following(event)
                spaced |= typed.startswith(", ", len(event.value))
                if number := re.match(r"[-+]?(0|[1-9]\d*),(\d+)", typed):
                    joined.append((event, number))
        for event, number in joined:
            advice = "Write numbers as 1000 or 0.5, and put a space after each comma of a list"
            if re.fullmatch(r"0\d+", number[2]):
                raise self._error(event, f"{number[0]} would be two numbers. {advice}")
            if spaced or (
                len(items) == 2 and re.fullmatch(r"\d{1,2},\d\d0|0,[2-9]\d*", number[0])
            ):
                self._note(event, f"{number[0]} was read as two numbers. {advice}")
                break
        return items

    def _mapping(self, depth: int, *, is_set: bool) -> dict[str, Any] | list[str]:
        """Return a mapping, whose keys are always text, with any `<<` keys merged into it."""
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        without_colon = []
        while not isinstance(event := next(self._events), events.MappingEndEvent):
            key = self._key(event, depth + 1)
            value = self._value(next(self._events), depth + 1)
            if key == "<<" and not getattr(event, "style", None):
                for source in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise self._error(event, "<< needs a mapping, or a list of mappings")
                    merged |= source
                continue
            if key in own:
                raise self._error(event, f"the key '{key}' appears twice")
            own[key] = value
            if value is None and (comment := re.match(r" *: +(#\S.*)", _following(event))):
                self._note_comment(event, comment[1])
            if value is None and re.match(r"\s*[,}]", _following(event)):
                without_colon.append((event, key))
        if is_set:
            return list(own)
        only_names = len(without_colon) == len(own) > 1  # As in `variants: {a, b}`.
        if list(own) in (["out"], ["seed"]):  # It is a step's placeholder.
            return merged | own
        for event, key in without_colon:
            if ":" in key or not only_names:
                self._note(
                    event,
                    f"'{key}' was read as a key without a value. Put a colon and a space after "
                    "a key, and put text that has commas or braces in quotes",
                )
        return merged | own

    def _key(self, event: Any, depth: int) -> str:
        if isinstance(event, events.ScalarEvent):
            self._count(event.value, event, depth)
            if event.anchor:
                self._anchors[event.anchor] = self._text(event)
            return self._text(event)
        key = self._value(event, depth)
        if isinstance(key, dict | list):
            raise self._error(
                event, "a key can't be a list or a mapping. If this is text, put it in quotes"
            )
        return str(key)

    def _place(self, event: Any) -> str:
        return f"{self._where}, line {event.start_mark.line + 1}"

    def _note(self, event: Any, doubt: str) -> None:
        self._notes.append(f"{self._place(event)}: {doubt}.")

    def _error(self, event: Any, problem: str) -> InputError:
        return InputError(f"{self._place(event)}: {problem}.")

    def _unknown_tag(self, event: Any) -> InputError:
        tag = event.tag.replace(TAG, "!!")
        return self._error(event, f"the tag {tag} is not supported. If it is text, use quotes")


def _following(event: Any) -> str:
    """Return the start of what follows an event on its line."""
    mark = event.end_mark
    return re.split(r"[\r\n\0]", mark.buffer[mark.pointer : mark.pointer + 80], maxsplit=1)[0]


def _hint(error: MarkedYAMLError) -> str:
    """Return advice for a common mistake that may have caused the error, or ""."""
    text = getattr(error.problem_mark, "buffer", None) or ""
    if space := re.search(r"(^ *|:)\xa0", text, re.MULTILINE):
        line = text.count("\n", 0, space.end()) + 1
        return f" Line {line} has a no-break space where YAML needs a plain one."
    if any(cause in str(error.problem) for cause in ("but got ':'", "mapping values are not")):
        return " Text that contains ': ' needs quotes."
    return ""
