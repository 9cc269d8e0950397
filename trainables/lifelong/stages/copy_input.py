"""A floor for the scores: answering with the input."""

from trainables.common.examples import Example
from trialtree import Blob, stage


@stage
def copy_input(rows: Blob[list[Example]]) -> Blob[str]:
    return Blob("".join(" ".join(row["context"].split()) + "\n" for row in rows.load()))
