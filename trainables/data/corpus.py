"""What a task's data is made of: files for each split, and the function that reads them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from trainables.data.examples import Example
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
    """Labels a corpus that is only a part of the task's data."""
    dealt: bool = False
    """Whether the splits name the same rows, which are dealt out 8:1:1."""
