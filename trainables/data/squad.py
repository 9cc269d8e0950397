"""The SQuAD 1.1 task in lower case, and SQuAD's file format, which other tasks use too."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from trainables.common.examples import Example, lowered
from trainables.data import formats
from trainables.data.corpus import SPLITS, Corpus, Split
from trainables.data.files import DataFile, github


class _Answer(BaseModel):
    text: str


class _QA(BaseModel):
    id: int | str = 0
    question: str
    answers: list[_Answer]


class _Paragraph(BaseModel):
    context: str
    qas: list[_QA]


class _Article(BaseModel):
    paragraphs: list[_Paragraph]


class _File(BaseModel):
    data: list[_Article]


class Question(NamedTuple):
    """One question of a SQuAD-style file, with its context and the index of its article."""

    article: int
    id: int | str
    context: str
    question: str
    answers: list[str]
    """The texts of the answers. The list is empty if the question has no answer."""


def questions(document: Any, path: Path) -> Iterator[Question]:
    """Yield the questions of a parsed SQuAD-style file, in order."""
    for number, article in enumerate(formats.shaped(document, _File, str(path)).data):
        for paragraph in article.paragraphs:
            for qa in paragraph.qas:
                answers = [answer.text for answer in qa.answers]
                yield Question(number, qa.id, paragraph.context, qa.question, answers)


def read(paths: list[Path], split: Split) -> Iterator[Example]:
    """Read a SQuAD file in lower case. A training row keeps only its first answer."""
    for row in questions(formats.json_value(paths[0]), paths[0]):
        answers = [lowered(answer) for answer in row.answers] or [""]
        yield Example(
            context=lowered(row.context),
            question=lowered(row.question),
            answers=answers[:1] if split == "train" else answers,
            meta={"article": row.article},
        )


def article(row: Example) -> int:
    """Return the index of the article that a row comes from."""
    return row["meta"]["article"]


def _file(part: str, sha256: str) -> tuple[DataFile]:
    name, commit = f"{part}-v1.1.json", "eee5fdbf62f8613a7812b03419e6b29617b74fd1"
    url = github("rajpurkar/SQuAD-explorer", commit, f"dataset/{name}")
    return (DataFile(f"squad/{name}", url, sha256),)


_TRAIN = _file("train", "3527663986b8295af4f7fcdff1ba1ff3f72d07d61a20f487cb238a6ef92fd955")
_DEV = _file("dev", "95aa6a52d5d6a735563366753ca50492a658031da74f301ac5238b03966972c9")

SQUAD = Corpus(
    {"train": _TRAIN, "valid": _TRAIN, "test": _DEV},
    read,
    note="squad is tested on SQuAD's dev set, and validated on a tenth of the training articles.",
    held_out=("valid",),
    group=article,
)
PARTIAL = Corpus(
    dict.fromkeys(SPLITS, _DEV),
    read,
    note="squad uses partial data: the articles of SQuAD's dev set, split 8:1:1 into training, "
    "validation and test. Its scores are not comparable with published ones.",
    held_out=("test", "valid"),
    group=article,
)
