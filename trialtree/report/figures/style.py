"""What all figures have in common."""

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
    """A `$` in a user's text is no formula, and a glyph that the font lacks is no fault."""
    settings: Any = {
        "text.parse_math": False,
        "font.size": 9,
        "axes.titlesize": 9,
        "pdf.fonttype": 42,
    }
    with matplotlib.rc_context(settings), warnings.catch_warnings(action="ignore"):
        yield


def colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def saved(figure: Figure, form: str = "png", profile: str = "paper") -> bytes:
    """Without a date, so that equal figures are equal files. A lesser profile is named on it."""
    if profile != "paper":
        figure.text(0.995, 0.005, f"{profile} run", ha="right", va="bottom", size=7, color="grey")
    metadata = {"CreationDate": None} if form == "pdf" else None
    figure.savefig(data := io.BytesIO(), format=form, dpi=130, metadata=metadata)
    return data.getvalue()
