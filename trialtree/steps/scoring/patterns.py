"""Finds metrics in printed lines with a step's `metrics` patterns.

A pattern is written for the numbers of a healthy run, while a run that diverges prints `nan`,
`1.2e+05` or `98,765.4`. If such a line were skipped, an earlier value would become the score. So
each pattern also has wider forms, which count for lines of a shape that it has matched before.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from trialtree.steps.scoring.points import NOT_FINITE, NUMBER, Point, finite, number

STEP, RUN = "step", "run"
"""The groups that say where a value belongs, and are no metrics."""
_TOKEN = re.compile(NUMBER)
_FOLD = re.compile(r"(?i)(?<![\w-])fold[\s:=#_\[-]{0,3}(\d+)")
_EPOCH = re.compile(r"(?i)\bepoch['\s:=#\[]{1,8}(\d+(?:\.\d+)?)")
_UPDATE = re.compile(r"(?i)\b(?:step|iter(?:ation)?)['\s:=#\[]{1,8}(\d+)")
_CLASS = r"\[\^?\]?(?:\\.|[^\]\\])*\]"
_SYNTAX = re.compile(rf"(?s)\\.|{_CLASS}|\(\?P<\w+>|\{{\d*,?\d*\}}|.")
_REPEAT = r"(?:[*+?]|\{\d*,?\d*\})"
_DIGIT = r"(?:\\d|\[(?:[-+.,eE]|\\[-+.])*(?:\\d|0-9)(?:[-+.,eE]|\\[-+.])*\])"
_UNNAMED_NUMBER = re.compile(rf"(?:-\?)?{_DIGIT}{_REPEAT}(?:(?:\\?\.\??|{_DIGIT}{_REPEAT}?))*")
_SPACES = re.compile(rf"(?:(?:(?<!\\) |\\ |\\s){_REPEAT}?)+$")


class _Pattern:
    """One pattern, and the shapes of the lines in which it has found numbers."""

    def __init__(self, text: str) -> None:
        self.names = [name for name in re.compile(text).groupindex if name not in (STEP, RUN)]
        self._groups = dict(_named_groups(text))
        self._text = text
        self.word = _longest_word(text)
        """A text that each matching line holds. It may be empty."""
        self._exact = self._widened(NOT_FINITE, pads=False)
        self._wider = [self._widened(NUMBER, pads=True), self._widened(rf"{NUMBER}|\S+", True)]
        self.shapes: set[tuple[str, bool, str]] = set()
        self.unread: dict[str, str] = {}
        """For each group, the first text in which it held no number."""

    def rows(self, line: str) -> list[tuple[re.Match[str], dict[str, float]]]:
        """Return each match in a line, with the values of its metrics."""
        for pattern in (self._exact, *(self._wider if self.shapes else ())):
            matches = ((m, dict(self._values(m))) for m in pattern.finditer(line))
            if rows := [(match, values) for match, values in matches if values]:
                return rows
        return []

    def text_of(self, match: re.Match[str], name: str) -> str:
        """Return a group's text. A number that the group has cut off is returned whole."""
        (start, end), line = match.span(name), match.string
        if start == end or name not in self._groups:
            return match[name] or ""
        first, last = self._groups[name]
        for token in _TOKEN.finditer(line):
            if token.start() <= start < end <= token.end():
                # What the pattern spells out beside the group is not part of the number.
                if self._text[first - 1 : first] in ("", "*", "+", "?"):
                    start = token.start()
                if not re.match(r",[^\s]|\\[.]|[A-Za-z_]", self._text[last:]):
                    end = token.end()
        return line[start:end]

    def _values(self, match: re.Match[str]) -> Iterator[tuple[str, float]]:
        for name in (name for name in self.names if match[name]):
            text, before = self.text_of(match, name), match.string[: match.start(name)]
            whole = name, True, _words(before)
            own = name, False, _words(before[match.start() :])
            value, is_exact = number(text), match.re is self._exact
            if value is not None and is_exact:
                self.shapes |= {whole, own}
                yield name, value
            elif value is not None and own in self.shapes:
                yield name, value
            elif whole in self.shapes or (is_exact and re.match(r"(\w*[(\[]+)?-?\d", text)):
                self.unread.setdefault(name, match[0])
                yield name, math.nan
            elif is_exact:
                self.unread.setdefault(name, match[0])

    def _widened(self, other: str, pads: bool) -> re.Pattern[str]:
        """Return the pattern with `other` as an alternative wherever it expects a number.

        With `pads`, any amount of space may precede it, as in a column of fixed width.
        """
        text, built, position = self._text, "", 0
        starts = {first: (name, last) for name, (first, last) in self._groups.items()}
        for token in _SYNTAX.finditer(text):
            if token.start() < position:
                continue
            name, position = starts.get(token.start(), ("", token.end()))
            unnamed = _UNNAMED_NUMBER.match(text, token.start())
            if name and name != RUN:
                piece = f"(?P<{name}>{text[token.end() : position - 1]}|{other})"
            elif unnamed:
                piece, position = f"(?:{unnamed[0]}|{other})", unnamed.end()
            else:
                built += text[token.start() : position]
                continue
            built = (_SPACES.sub("", built) + r"\s*" if pads else built) + piece
        try:
            return re.compile(built)
        except re.error:  # A look-behind must have a fixed width.
            return re.compile(f"{text}(?#wider)" if pads else text)


class Patterns:
    """Finds the metrics in the lines that one run of a program has printed."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns = list(map(_Pattern, patterns))
        self.names = [name for pattern in self._patterns for name in pattern.names]
        self._counts: Counter[str] = Counter()
        self._fold, self._restarts, self._epochs = "", 0, list[float]()

    def read(self, text: str) -> Iterator[Point]:
        """Yield the metrics in whole lines. Without a `step` group, matches are counted."""
        if not self._patterns:
            return
        # Most of a long log matches no pattern, and need not be read line by line.
        words = [pattern.word for pattern in self._patterns if pattern.word in text]
        lower = text.lower()
        if words or "fold" in lower or "epoch" in lower:
            for line, lowered in zip(text.split("\n")[:-1], lower.split("\n"), strict=False):
                if any(map(line.__contains__, words)):
                    yield from self._points(line)
                elif "epoch" in lowered or "fold" in lowered:
                    self._follow(line)

    def _points(self, line: str) -> Iterator[Point]:
        progress = self._follow(line)
        for pattern in self._patterns:
            for match, values in pattern.rows(line):
                groups = match.groupdict()
                step = _TOKEN.search(pattern.text_of(match, STEP)) if groups.get(STEP) else None
                at = finite(step[0]) if step else None
                for name, value in values.items():
                    self._counts[name] += 1
                    yield Point(
                        name,
                        self._counts[name] if at is None else at,
                        value,
                        run=groups.get(RUN) or f"{self._fold} {self._restarts}",
                        numbered=at is not None,
                        epoch=progress if at is None else None,
                    )

    def _follow(self, line: str) -> float | None:
        """Note the fold that a line names, or that the epochs start again. Return its progress."""
        if "best" in line.lower():  # It looks back.
            return None
        if (fold := _FOLD.search(line)) and fold[1] != self._fold:
            self._fold, self._epochs = fold[1], []
        if not (found := _EPOCH.search(line)):
            update = None if self._epochs else _UPDATE.search(line)
            return float(update[1]) if update else None
        epoch = float(found[1])
        first, latest = self._epochs or (epoch, epoch)
        self._restarts += epoch <= first <= latest - 1
        self._epochs = [first, epoch]
        return epoch

    def unmatched(self) -> Iterator[tuple[str, str]]:
        """Yield each metric that has got no number, with a note on it."""
        for name in dict.fromkeys(self.names):
            own = [pattern for pattern in self._patterns if name in pattern.names]
            if not any(shape[0] == name for pattern in own for shape in pattern.shapes):
                text = next((p.unread[name] for p in own if name in p.unread), None)
                what = f"found no number in {text!r:.100}" if text else "matched no printed line"
                yield name, f"the pattern for {name} {what}."


def _named_groups(text: str) -> Iterator[tuple[str, tuple[int, int]]]:
    """Yield the name of each named group, and its span in the pattern's text."""
    opened: list[re.Match[str]] = []
    for token in _SYNTAX.finditer(text):
        if token[0].startswith("("):
            opened.append(token)
        elif token[0] == ")" and opened and (start := opened.pop())[0] != "(":
            yield start[0][4:-1], (start.start(), token.end())


def _longest_word(text: str) -> str:
    """Return the longest run of letters that a pattern spells out and can't match without."""
    if re.compile(text).flags != re.UNICODE or re.search(r"\\[xuUN]", text):
        return ""
    depth, outer = 0, ""
    for token in _SYNTAX.findall(text):
        depth += token.startswith("(") - (token == ")")
        if token == "|" and not depth:
            return ""
        outer = outer[:-1] if re.fullmatch(_REPEAT, token) else outer
        outer += token if token.isalpha() and not depth else " "
    return max(outer.split(), key=len, default="")


def _words(text: str) -> str:
    """Return the shape of a text, which is its words without its numbers."""
    return " ".join(re.findall(r"[^\W\d_]+", _TOKEN.sub(" ", text)))
