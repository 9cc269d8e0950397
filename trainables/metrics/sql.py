"""From the text of a WikiSQL query to its logical form, with columns snapped to headers."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

AGGREGATES = ("max", "min", "count", "sum", "avg")

_QUERY = re.compile(r"select (.+?) from table(?: where (.+))?")
_OPERATOR = re.compile(r"[=<>]")
_AND = re.compile(r"(?<= )and(?= )")


class Form(NamedTuple):
    """Columns are held by name, since no text tells two equal headers apart."""

    aggregate: str
    column: str
    conditions: tuple[tuple[str, ...], ...]


def form(aggregate: str, column: str, conditions: Sequence[Sequence[str]]) -> Form:
    """A form in which case and spaces make no difference."""
    return Form(
        squash(aggregate), squash(column), tuple(tuple(map(squash, c)) for c in conditions)
    )


def squash(text: str) -> str:
    return "".join(text.lower().split())


def parse(query: str, columns: Sequence[str]) -> Form | None:
    """The form of `select [agg] column from table [where column op value and ...]`, or `None`."""
    parts = _QUERY.fullmatch(" ".join(query.lower().split()))
    if not parts or not columns:
        return None
    # Of equally close headers, the longest wins.
    headers = sorted((name.lower() for name in columns), key=len, reverse=True)
    first, _, rest = parts[1].partition(" ")
    (plain, column), (aggregated, inner) = snap(parts[1], headers), snap(rest, headers)
    aggregate = ""
    if rest and aggregated > plain:
        if first not in AGGREGATES:
            return None
        aggregate, column = first, inner
    conditions = _conditions(parts[2], headers) if parts[2] else []
    return None if conditions is None else form(aggregate, column, conditions)


def snap(name: str, headers: Sequence[str]) -> tuple[tuple[float, int, int], str]:
    """The header closest to `name`, after how close it is."""
    name = name.strip()
    for header in headers:
        if squash(header) == squash(name):
            return closeness(header, header), header
    return max(((closeness(header, name), header) for header in headers), key=lambda pair: pair[0])


def closeness(header: str, name: str) -> tuple[float, int, int]:
    """The longest common subsequence as a share of the longer text, then two tie-breaks."""
    lengths = [0] * (len(name) + 1)
    for letter in header:
        above, lengths = lengths, [0]
        for j, other in enumerate(name):
            lengths.append(above[j] + 1 if letter == other else max(above[j + 1], lengths[j]))
    run = SequenceMatcher(None, header, name, autojunk=False).find_longest_match().size
    return lengths[-1] / max(len(header), len(name), 1), run, -min(len(header), len(name))


def _conditions(text: str, headers: Sequence[str]) -> list[tuple[str, str, str]] | None:
    conditions = []
    while operator := _operator(text, headers):
        _, column = snap(text[: operator.start()], headers)
        value, text = _value(text[operator.end() :], headers)
        conditions.append((column, operator[0], value))
    return conditions or None


def _operator(text: str, headers: Sequence[str]) -> re.Match[str] | None:
    """The operator of the condition that `text` starts with. A header may hold one too."""
    found = list(_OPERATOR.finditer(text))
    names = {squash(header) for header in headers}
    exact = [match for match in found if squash(text[: match.start()]) in names]
    return exact[-1] if exact else next(iter(found), None)


def _value(text: str, headers: Sequence[str]) -> tuple[str, str]:
    """The value that `text` starts with, and the conditions after it.

    Values and headers may hold "and". Of those before the next operator, the one that joins two
    conditions is the one that leaves the likeliest header.
    """
    joints = list(_AND.finditer(text))
    following = _OPERATOR.search(text, joints[0].end()) if joints else None
    if not following:
        return text, ""

    def fit(joint: re.Match[str]) -> tuple[float, int, int]:
        rest = text[joint.end() :]
        operator = _operator(rest, headers)
        return snap(rest[: operator.start() if operator else None], headers)[0]

    best = max((joint for joint in joints if joint.end() <= following.start()), key=fit)
    return text[: best.start()], text[best.end() :]
