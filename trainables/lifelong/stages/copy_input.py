"""The baseline that answers with its input, which gives a floor for the scores."""

from trainables.common.examples import Example
from trialtree import Blob, stage


@stage
def copy_input(rows: Blob[list[Example]]) -> Blob[str]:
    """Return each row's context as its answer, one per line."""
    return Blob("".join(" ".join(row["context"].split()) + "\n" for row in rows.load()))
