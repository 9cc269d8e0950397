"""Parsing a WikiSQL query into its logical form, with column names matched to table headers."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

AGGREGATES = ("max", "min", "count", "sum", "avg")

_QUERY = re.compile(r"select (.+?) from table(?: where (.+))?")
_OPERATOR = re.compile(r"[=<>]")
_AND = re.compile(r"(?<= )and(?= )")


class Form(NamedTuple):
    """A query's logical form: its aggregate, its selected column and its ordered conditions.

    Columns are stored by name, because a query's text cannot distinguish two equal headers.
    """

    aggregate: str
    column: str
    conditions: tuple[tuple[str, ...], ...]


def form(aggregate: str, column: str, conditions: Sequence[Sequence[str]]) -> Form:
    """Build a logical form, normalised so that comparisons ignore case and spaces."""
    return Form(
        squash(aggregate), squash(column), tuple(tuple(map(squash, c)) for c in conditions)
    )


def squash(text: str) -> str:
    """Return `text` in lower case, with all white space removed."""
    return "".join(text.lower().split())


def parse(query: str, columns: Sequence[str]) -> Form | None:
    """Parse `select [agg] column from table [where column op value and ...]` into a form.

    Each column name is replaced by the closest of `columns`. Return `None` if the query does not
    have this shape or there are no columns.
    """
    parts = _QUERY.fullmatch(" ".join(query.lower().split()))
    if not parts or not columns:
        return None
    # Of equally close headers, the longest wins.
    headers = sorted((name.lower() for name in columns), key=len, reverse=True)
    first, _, rest = parts[1].partition(" ")
    # The first word is an aggregate if the text matches a header better without it.
    closeness_with_first, column = snap(parts[1], headers)
    closeness_without_first, aggregated_column = snap(rest, headers)
    aggregate = ""
    if rest and closeness_without_first > closeness_with_first:
        if first not in AGGREGATES:
            return None
        aggregate, column = first, aggregated_column
    conditions = _conditions(parts[2], headers) if parts[2] else []
    return None if conditions is None else form(aggregate, column, conditions)


def snap(name: str, headers: Sequence[str]) -> tuple[tuple[float, int, int], str]:
    """Find the header closest to `name`, and return its `closeness` and the header."""
    name = name.strip()
    for header in headers:
        if squash(header) == squash(name):
            return closeness(header, header), header
    return max(((closeness(header, name), header) for header in headers), key=lambda pair: pair[0])


def closeness(header: str, name: str) -> tuple[float, int, int]:
    """Return a sort key that is higher the more similar the two texts are.

    The key starts with the length of the longest common subsequence, as a fraction of the longer
    text. Ties go to the longer common substring, and then to the pair whose shorter text is
    shorter.
    """
    lengths = [0] * (len(name) + 1)
    for letter in header:
        above, lengths = lengths, [0]
        for j, other in enumerate(name):
            lengths.append(above[j] + 1 if letter == other else max(above[j + 1], lengths[j]))
    run = SequenceMatcher(None, header, name, autojunk=False).find_longest_match().size
    return lengths[-1] / max(len(header), len(name), 1), run, -min(len(header), len(name))


def _conditions(text: str, headers: Sequence[str]) -> list[tuple[str, str, str]] | None:
    """Parse a `where` clause into (column, operator, value) triples, or `None` if it has none."""
    conditions = []
    while operator := _operator(text, headers):
        _, column = snap(text[: operator.start()], headers)
        value, text = _value(text[operator.end() :], headers)
        conditions.append((column, operator[0], value))
    return conditions or None


def _operator(text: str, headers: Sequence[str]) -> re.Match[str] | None:
    """Find the operator of the first condition in `text`. A header may contain an operator too."""
    found = list(_OPERATOR.finditer(text))
    names = {squash(header) for header in headers}
    exact = [match for match in found if squash(text[: match.start()]) in names]
    return exact[-1] if exact else next(iter(found), None)


def _value(text: str, headers: Sequence[str]) -> tuple[str, str]:
    """Split `text` into the value that it starts with and the conditions that follow.

    Values and headers may contain "and". If there are several before the next operator, the
    separator is the one followed by the text that is closest to a header.
    """
    conjunctions = list(_AND.finditer(text))
    following = _OPERATOR.search(text, conjunctions[0].end()) if conjunctions else None
    if not following:
        return text, ""

    def header_closeness(match: re.Match[str]) -> tuple[float, int, int]:
        rest = text[match.end() :]
        operator = _operator(rest, headers)
        return snap(rest[: operator.start() if operator else None], headers)[0]

    candidates = [match for match in conjunctions if match.end() <= following.start()]
    best = max(candidates, key=header_closeness)
    return text[: best.start()], text[best.end() :]
