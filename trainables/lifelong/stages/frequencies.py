"""A task's word frequencies, which are stored so that later tasks never need its data."""

from collections import Counter

from trainables.common.examples import Example
from trialtree import Blob, stage


@stage
def count_words(train: Blob[list[Example]]) -> Blob[dict[str, int]]:
    """Count the lower-cased words of a task's inputs and outputs.

    The question is left out, because it would make all tasks look alike.
    """
    counts = Counter(
        word
        for row in train.load()
        for text in (row["context"], *row["answers"])
        for word in text.lower().split()
    )
    return Blob(dict(sorted(counts.items())))
