"""A task's word frequencies, kept so that its data is never needed again."""

from collections import Counter

from trainables.common.examples import Example
from trialtree import Blob, stage


@stage
def count_words(train: Blob[list[Example]]) -> Blob[dict[str, int]]:
    """Lower-cased words of inputs and outputs. The instruction would make all tasks look alike."""
    counts = Counter(
        word
        for row in train.load()
        for text in (row["context"], *row["answers"])
        for word in text.lower().split()
    )
    return Blob(dict(sorted(counts.items())))
