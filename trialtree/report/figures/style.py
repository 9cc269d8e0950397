"""The style, colours and export settings that all figures share."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure

PALETTE = (
    *("#3b6ea5", "#e08a1e", "#3f9b5f", "#c0392b", "#8464b3"),
    *("#8c6240", "#d670ad", "#2aa5b5", "#a3a21f", "#555555"),
)


@contextmanager
def style() -> Iterator[None]:
    """Apply the report's Matplotlib settings within the context.

    A `$` in a user's text is not parsed as maths. Warnings, such as those about glyphs that the
    font lacks, are suppressed.
    """
    settings: Any = {
        "text.parse_math": False,
        "font.size": 9,
        "axes.titlesize": 9,
        "pdf.fonttype": 42,
    }
    with matplotlib.rc_context(settings), warnings.catch_warnings(action="ignore"):
        yield


def colour(index: int) -> str:
    """Return the palette's colour at `index`, wrapping around at the end."""
    return PALETTE[index % len(PALETTE)]


def saved(figure: Figure, form: str = "png", profile: str = "paper") -> bytes:
    """Return the figure as the contents of a file of type `form`.

    The file has no creation date, so equal figures give equal bytes. Any profile other than
    `paper` is named in a corner of the figure.
    """
    if profile not in ("", "paper"):
        figure.text(0.995, 0.005, f"{profile} run", ha="right", va="bottom", size=7, color="grey")
    metadata = {"CreationDate": None} if form == "pdf" else None
    data = io.BytesIO()
    figure.savefig(data, format=form, dpi=130, metadata=metadata)
    return data.getvalue()
