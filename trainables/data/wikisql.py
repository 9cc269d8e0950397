"""The WikiSQL task, in decaNLP's wording: turn a table's columns and a question into a query."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from trainables.common.examples import Example, lowered
from trainables.data import formats
from trainables.data.corpus import Corpus, Split
from trainables.data.files import DataFile, github
from trialtree import InputError

T = TypeVar("T")

QUESTION = "what is the translation from english to sql?"
AGGREGATES = ("", "MAX", "MIN", "COUNT", "SUM", "AVG")
OPERATORS = ("=", ">", "<", "OP")
KEY_WORDS = (
    "MAX, MIN, COUNT, SUM, AVG, =, >, <, OP, SELECT, WHERE, AND, COL, TABLE, CAPTION, PAGE, "
    "SECTION, OP, COND, QUESTION, AGG, AGGOPS, CONDOPS"
)

_RECORD = re.compile(
    r"table: (?P<table>.+)\ncolumns: (?P<columns>.+)\nQ: (?P<question>.+)\n"
    r"A: SELECT (?P<select>.+?) FROM (?P=table)(?: WHERE (?P<where>.+))?"
)
# Quotes inside a value aren't escaped, so a value ends only where its condition can.
_CONDITION = re.compile(r"(.+?) ([=<>]) (?:'(.*?)'|([-+.\de]+))(?: AND |$)")


class _Table(BaseModel):
    id: str
    header: list[str]


class Query(BaseModel):
    """A query in WikiSQL's format, with columns, aggregates and operators given by index."""

    sel: int
    agg: int
    conds: list[tuple[int, int, str | int | float]]


class _Question(BaseModel):
    table_id: str
    question: str
    sql: Query


class _Record(BaseModel):
    text: str


def read(paths: list[Path], split: Split) -> Iterator[Example]:
    """Read the official release, whose queries refer to columns in a separate file of tables."""
    questions, tables = paths
    known = {table.id: table.header for _, table in formats.json_lines(tables, _Table)}
    for place, row in formats.json_lines(questions, _Question):
        if row.table_id not in known:
            raise InputError(f"{place}: the table {row.table_id} is not in {tables}.")
        yield from_query(row.question, known[row.table_id], row.sql, place)


def from_query(question: str, columns: list[str], query: Query, place: str) -> Example:
    """Build an example from a question, its table's columns and its query."""
    conditions = [
        (_at(columns, c, "column", place), _at(OPERATORS, o, "operator", place), str(value))
        for c, o, value in query.conds
    ]
    aggregate = _at(AGGREGATES, query.agg, "aggregate", place)
    column = _at(columns, query.sel, "column", place)
    return _example(question, columns, aggregate, column, conditions)


def read_with_columns(paths: list[Path], split: Split) -> Iterator[Example]:
    """Read Apple's conversion, in which one text has the headers, question and quoted query."""
    for place, record in formats.json_lines(paths[0], _Record):
        parts = _RECORD.fullmatch(record.text.strip())
        if not parts:
            raise InputError(f"{place}: expected the lines table:, columns:, Q: and A: SELECT.")
        where = parts["where"] or ""
        found = list(_CONDITION.finditer(where))
        if "".join(match[0] for match in found) != where:
            raise InputError(f"{place}: cannot read the conditions {where!r}.")
        conditions = [(match[1], match[2], match[4] or match[3]) for match in found]
        aggregate, _, column = parts["select"].partition(" ")
        if aggregate not in AGGREGATES or f", {parts['select']}, " in f", {parts['columns']}, ":
            aggregate, column = "", parts["select"]
        used = [column, *(name for name, _, _ in conditions)]
        columns = headers(parts["columns"], used)
        if unknown := [name for name in used if name not in columns]:
            raise InputError(f"{place}: the table has no column {unknown[0]!r}.")
        yield _example(parts["question"], columns, aggregate, column, conditions)


def headers(joined: str, used: list[str]) -> list[str]:
    """Split a `, `-separated list of headers.

    A header may contain `, ` itself. Those in `used`, which the query names, are kept intact.
    """
    intact = [re.escape(name) for name in sorted(used, key=len, reverse=True)]
    return re.findall(f"({'|'.join([*intact, '.*?'])}), ", f"{joined}, ")


def _at(choices: Sequence[T], index: int, what: str, place: str) -> T:
    if not 0 <= index < len(choices):
        raise InputError(f"{place}: {what} {index} is not in the range 0 to {len(choices) - 1}.")
    return choices[index]


def _example(
    question: str,
    columns: list[str],
    aggregate: str,
    column: str,
    conditions: Sequence[tuple[str, str, str]],
) -> Example:
    context = f"The table has columns {', '.join(columns)} and key words {KEY_WORDS}-- {question}"
    query = f"SELECT {aggregate} {column} FROM table"
    if conditions:
        query += " WHERE " + " AND ".join(" ".join(condition) for condition in conditions)
    form = {
        "aggregate": lowered(aggregate),
        "column": lowered(column),
        "conditions": [[lowered(part) for part in condition] for condition in conditions],
    }
    return Example(
        context=lowered(context),
        question=QUESTION,
        answers=[lowered(query)],
        meta={"columns": [lowered(name) for name in columns], "form": form},
    )


def _official(part: str) -> tuple[DataFile, ...]:
    url = github("salesforce/WikiSQL", "7857cfd8aefcc9823245c370f9e39ecd55745ea6", "data.tar.bz2")
    sha256 = "755c728ab188e364575705c8641f3fafd86fb089cb8b08e8c03f01832aae0881"
    names = (f"{part}.jsonl", f"{part}.tables.jsonl")
    return tuple(DataFile(f"wikisql/{name}", url, sha256, f"data/{name}") for name in names)


def _converted(split: Split, sha256: str) -> tuple[DataFile]:
    commit = "7ddca42f4dc83ea70f4c53d1b6a917d335ab435d"
    url = github("ml-explore/mlx-examples", commit, f"lora/data/{split}.jsonl")
    return (DataFile(f"wikisql/with_columns/{split}.jsonl", url, sha256),)


WIKISQL = Corpus(
    {"train": _official("train"), "valid": _official("dev"), "test": _official("test")}, read
)
PARTIAL = Corpus(
    {
        "train": _converted(
            "train", "1b386f32e45417a55497e780fcb4e518d1b220531e9a2298ab536492871944d6"
        ),
        "valid": _converted(
            "valid", "f4db9a5879dbe4ad43cb47bef542f0d7e48bb71bca36ae981976928b081a339e"
        ),
        "test": _converted(
            "test", "4b722f6ac3ef5d52a34f34c48920bb5d81018af7c366c79f92769c2bfc7e168c"
        ),
    },
    read_with_columns,
    note="sql uses partial data: the leading rows of each WikiSQL split, in a third party's "
    "conversion. Its scores are not comparable with published ones.",
)
