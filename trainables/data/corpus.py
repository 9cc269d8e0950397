"""What a task's data is made of: files for each split, and the function that reads them."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Literal

from trainables.common.examples import Example
from trainables.data.files import DataFile

Split = Literal["train", "valid", "test"]
SPLITS: tuple[Split, ...] = ("train", "valid", "test")

Reader = Callable[[list[Path], Split], Iterator[Example]]


@dataclass(frozen=True)
class Corpus:
    files: Mapping[Split, tuple[DataFile, ...]]
    read: Reader
    """Turns a split's files into its examples, in file order."""
    note: str | None = None
    """What a reader of the scores must know, such as that this is only a part of the data."""
    held_out: tuple[Split, ...] = ()
    """The splits that name the training files too. Each gets a tenth of the groups in them."""
    group: Callable[[Example], Hashable] = itemgetter("context")
    """Rows of one group stay in one split."""
