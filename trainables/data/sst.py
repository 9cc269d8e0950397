"""The binary Stanford Sentiment Treebank task, in decaNLP's wording: label a review's polarity."""

from collections.abc import Iterator
from pathlib import Path

from trainables.common.examples import Example, lowered
from trainables.data import formats
from trainables.data.corpus import Corpus, Split
from trainables.data.files import DataFile, github
from trialtree import InputError

QUESTION = "is this review negative or positive?"
LABELS = {"0": "negative", "1": "positive"}


def read(paths: list[Path], split: Split) -> Iterator[Example]:
    """Read an SST file, and turn the labels 0 and 1 into `negative` and `positive`."""
    for number, (label, review) in enumerate(formats.csv_rows(paths[0], ("label", "sentence")), 1):
        answer = LABELS.get(label.strip())
        if answer is None:
            raise InputError(f"{paths[0]}, row {number}: the label is {label!r}, not 0 or 1.")
        context = lowered(review)
        yield Example(context=context, question=QUESTION, answers=[answer], meta={})


def _file(part: str, sha256: str) -> tuple[DataFile]:
    name, commit = f"{part}_binary_sent.csv", "0032e4b87903713ad4242599f5dda2eb7b8c40fd"
    url = github("openai/generating-reviews-discovering-sentiment", commit, f"data/{name}")
    return (DataFile(f"sst/{name}", url, sha256),)


SST = Corpus(
    {
        "train": _file(
            "train", "6003623bcb35aad3a446a265b8931b7ccab61fcc10f2e9c1fec916ff67c7be35"
        ),
        "valid": _file("dev", "f34c4987fea208fefc2d62a1b42c83a766cbfc7ce58c2a878ef953cf91f01729"),
        "test": _file("test", "519cea7ed4d22fe7ec4eccbb3d5ba6d88902a3b15ce129f476aa8364463a9fc7"),
    },
    read,
)
