"""Readers for the shipped tasks in LAMOL's and ACM's SQuAD-style files. Text is kept unchanged."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from trainables.common.examples import Example, lowered
from trainables.data import files, formats, squad, wikisql
from trainables.data.corpus import Corpus, Reader, Split
from trainables.data.files import DataFile
from trainables.metrics import sql
from trialtree import InputError, Setup

STEMS = {
    "e2e": "e2enlg",
    "res": "rnnlg.rest",
    "hotel": "rnnlg.hotel",
    "tv": "rnnlg.tv",
    "laptop": "rnnlg.laptop",
    "sql": "wikisql",
    "woz": "woz.en",
    "cnn": "cnn_dailymail",
    "sst": "sst",
    "srl": "srl",
}
"""The prefix of each task's file names."""

_COLUMNS = re.compile(r"the table has columns (.*?) and key words ")


class _Table(BaseModel):
    header: list[str]


class _GoldQuery(BaseModel):
    answer: str
    table: _Table
    sql: wikisql.Query


def corpus(name: str, setup: Setup) -> Corpus | None:
    """Return the task's corpus in LAMOL's format, or `None` if none of its files is present."""
    found = _squad() if name == "squad" else _converted(name, setup)
    present = any(files.find(file, setup) for split in found.files.values() for file in split)
    return found if present else None


def read(paths: list[Path], split: Split) -> Iterator[Example]:
    """Yield one training row per answer, as ACM does, or one evaluation row with all answers."""
    for row in _questions(paths[0]):
        answers = row.answers or [""]
        if split == "train":
            for answer in answers:
                yield _example(row, [answer], {})
        else:
            yield _example(row, answers, {})


def read_woz(paths: list[Path], split: Split) -> Iterator[Example]:
    """Read WOZ turns, and number their dialogues.

    The files identify the dialogue only for test turns. Any other turn counts as a dialogue of its
    own.
    """
    if split != "test":
        for number, example in enumerate(read(paths, split)):
            yield {**example, "meta": {"dialogue": number}}
        return
    gold = list(formats.json_list(paths[1], tuple[str, str]))
    dialogues: dict[str, int] = {}
    for row, (turn, answer) in zip(_aligned(paths, [a for _, a in gold]), gold, strict=True):
        dialogue = dialogues.setdefault(turn.rpartition("_")[0], len(dialogues))
        yield _example(row, [answer.lower()], {"dialogue": dialogue})


def read_sql(paths: list[Path], split: Split) -> Iterator[Example]:
    """Read WikiSQL questions, with the columns and logical forms that evaluation needs.

    The files give the table only for test questions. For validation questions, the columns are
    parsed from the context.
    """
    if split == "train":
        yield from read(paths, split)
    elif split == "valid":
        for number, example in enumerate(read(paths, split), 1):
            yield {
                **example,
                "meta": _meta_from_context(example, f"{paths[0]}, question {number}"),
            }
    else:
        gold = list(formats.json_list(paths[1], _GoldQuery))
        rows = zip(_aligned(paths, [query.answer for query in gold]), gold, strict=True)
        for number, (row, query) in enumerate(rows, 1):
            place = f"{paths[1]}, item {number}"
            full = wikisql.from_query("", query.table.header, query.sql, place)
            yield _example(row, row.answers, full["meta"])


def _meta_from_context(row: Example, place: str) -> dict[str, Any]:
    """Parse a row's columns from its context, and its logical form from its answer."""
    listed = _COLUMNS.match(lowered(row["context"]))
    if not listed:
        raise InputError(f"{place}: the context must start with 'the table has columns'.")
    query, parts = row["answers"][0].lower(), listed[1].split(", ")
    # A header may contain ", " itself, so any run of two or more parts could be one header.
    runs = (", ".join(parts[i:j]) for j in range(len(parts) + 1) for i in range(j - 1))
    columns = wikisql.headers(listed[1], [run for run in runs if run in query])
    # A query that can't be parsed is still matched word for word.
    form = sql.parse(query, columns) or sql.form("", query, [])
    return {"columns": columns, "form": form._asdict()}


def _aligned(paths: list[Path], answers: list[str]) -> list[squad.Question]:
    """Return the test questions sorted by id, and check that the answers file matches them."""
    rows = sorted(_questions(paths[0]), key=lambda row: _id_sort_key(row.id))
    agreeing = sum(
        _letters("".join(row.answers[:1])) == _letters(answer)
        for row, answer in zip(rows, answers, strict=False)
    )
    # Allow some mismatches, because the text in the questions file has been tokenised.
    if len(rows) != len(answers) or agreeing < 0.9 * len(rows):
        raise InputError(
            f"{paths[1]} does not belong to {paths[0]}: it has {len(answers):,} answers for "
            f"{len(rows):,} questions, and {agreeing:,} agree in the order of the questions' ids."
        )
    return rows


def _id_sort_key(identifier: int | str) -> tuple[int, str]:
    return (int(identifier), "") if str(identifier).isdecimal() else (0, str(identifier))


def _letters(text: str) -> str:
    return re.sub(r"\W", "", text.lower())


def _questions(path: Path) -> Iterator[squad.Question]:
    return squad.questions(formats.json_value(path), path)


def _example(row: squad.Question, answers: list[str], meta: dict[str, Any]) -> Example:
    answers = [answer.strip() for answer in answers]
    return Example(
        context=row.context.strip(), question=row.question.strip(), answers=answers, meta=meta
    )


def _file(name: str) -> tuple[DataFile]:
    return (DataFile(name, "the data archive of LAMOL or ACM"),)


def _squad() -> Corpus:
    train, dev = _file("squad-train-v1.1.json"), _file("squad-dev-v1.1.json")
    note = f"squad is read from LAMOL's files, squad-*-v1.1.json. {squad.SQUAD.note}"
    return replace(squad.SQUAD, files={"train": train, "valid": train, "test": dev}, note=note)


def _converted(name: str, setup: Setup) -> Corpus:
    """Return the corpus of a task that LAMOL or ACM converted to SQuAD's format."""
    stem = STEMS[name]
    train, dev, test = (_file(f"{stem}_to_squad-{p}-v2.0.json") for p in ("train", "dev", "test"))
    special: dict[str, Reader] = {"woz": read_woz, "sql": read_sql}
    note = f"{name} is read from LAMOL's or ACM's files, {stem}_to_squad-*-v2.0.json."
    has_dev = files.find(dev[0], setup) is not None
    if not has_dev:
        note += " There is no dev file, so a tenth of the training inputs is held out to validate."
    if name == "woz":
        note += " They name no dialogues for validation, so its turns are scored one by one."
    answers = _file(f"{stem}_answers.json") if name in special else ()
    return Corpus(
        {"train": train, "valid": dev if has_dev else train, "test": test + answers},
        special.get(name, read),
        note=note,
        held_out=() if has_dev else ("valid",),
    )
