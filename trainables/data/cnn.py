"""The CNN/DailyMail task, in decaNLP's wording: summarise an article as its highlights."""

import unicodedata
from collections.abc import Iterator
from pathlib import Path

from trainables.common.examples import Example, lowered
from trainables.data import formats
from trainables.data.corpus import SPLITS, Corpus, Split
from trainables.data.files import DataFile, github, open_bytes
from trialtree import InputError

QUESTION = "what is the summary?"
COLUMNS = ["article", "highlights"]
SENTENCE_ENDS = tuple(".!?'`\")’”")


def read_parquet(paths: list[Path], split: Split) -> Iterator[Example]:
    """Read the examples from the Parquet shards of the full data set."""
    import pyarrow
    import pyarrow.parquet

    for path in paths:
        try:
            with open_bytes(path) as stream:
                table = pyarrow.parquet.ParquetFile(stream)
                if not set(COLUMNS) <= set(table.schema_arrow.names):
                    raise InputError(f"{path}: expected the columns {' and '.join(COLUMNS)}.")
                batches = table.iter_batches(batch_size=1000, columns=COLUMNS)
                rows = (row for batch in batches for row in batch.to_pylist())
                for number, row in enumerate(rows, 1):
                    if invalid := [name for name in COLUMNS if not isinstance(row[name], str)]:
                        raise InputError(f"{path}, row {number}: {invalid[0]} is not text.")
                    yield _example(row["article"], row["highlights"])
        except (pyarrow.ArrowException, OSError) as error:
            raise InputError(f"{path}: not a readable Parquet file ({error}).") from None


def read_csv(paths: list[Path], split: Split) -> Iterator[Example]:
    """Read the examples from the CSV file of the partial data set."""
    for article, highlights in formats.csv_rows(paths[0], COLUMNS):
        yield _example(article, highlights)


def _example(article: str, highlights: str) -> Example:
    return Example(
        context=_joined(article), question=QUESTION, answers=[_joined(highlights)], meta={}
    )


def _joined(text: str) -> str:
    """Join the lines in lower case, adding a full stop to each that has no end punctuation."""
    lines = (line.strip() for line in text.split("\n"))
    sentences = (line if line.endswith(SENTENCE_ENDS) else f"{line}." for line in lines if line)
    return lowered(unicodedata.normalize("NFKC", " ".join(sentences)))


def _shards(part: str, *checksums: str | None) -> tuple[DataFile, ...]:
    """Return the Parquet shards of a split, one per checksum. `None` means it is not pinned."""
    revision = "96df5e686bee6baa90b8bee7c28b81fa3fa6223d"
    base = f"https://huggingface.co/datasets/abisee/cnn_dailymail/resolve/{revision}"
    shards = []
    for number, sha256 in enumerate(checksums):
        name = f"3.0.0/{part}-{number:05}-of-{len(checksums):05}.parquet"
        shards.append(DataFile(f"cnn_dailymail/{name}", f"{base}/{name}", sha256))
    return tuple(shards)


_SUBSET = DataFile(
    "cnn_dailymail/cnn_dailymail_validation_subset.csv",
    github(
        "hillaryke/rag-optimization-cnn-dailymail",
        "03d05440507618d6bec073b46543696e5a47df20",
        "data/collection/cnn_dailymail_validation_subset.csv",
    ),
    "fa0a78975e902c7e5bd59506bc5508f848add73bff87fef68670e934a742de67",
)

CNN = Corpus(
    {
        "train": _shards("train", None, None, None),
        "valid": _shards(
            "validation", "65a5ccce932b08f050114ce6e3c39355d563fa24f194052bb2f27d1c6c499c91"
        ),
        "test": _shards(
            "test", "04e322d2634a96dba76bf9a6294fbbe48e0b36abeae43f13d86ba2c3bebffe4e"
        ),
    },
    read_parquet,
)
PARTIAL = Corpus(
    dict.fromkeys(SPLITS, (_SUBSET,)),
    read_csv,
    note="cnn uses partial data: a subset of CNN/DailyMail's validation articles, split 8:1:1 "
    "into training, validation and test. Its scores are not comparable with published ones.",
    held_out=("test", "valid"),
)
