"""The description of a task's data: its files, and the function that reads them."""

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
    """The files of each split of a data set, and how to read and split them."""

    files: Mapping[Split, tuple[DataFile, ...]]
    read: Reader
    """The function that turns a split's files into its examples, in file order."""
    note: str | None = None
    """A caveat to report with the scores, for example that the data is only partial."""
    held_out: tuple[Split, ...] = ()
    """The splits that share the training files. Each gets a tenth of the groups in them."""
    group: Callable[[Example], Hashable] = itemgetter("context")
    """The function that returns a row's group. The rows of a group stay in the same split."""
