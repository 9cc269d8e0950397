"""The figure of a series of edits: each try's score, and the line of those that were better."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from trialtree.report.figures.style import colour, saved, style
from trialtree.store.records import Try

_MARKS = {"better": (2, "^"), "worse": (3, "v"), "no_gain": (9, "o"), "undecided": (1, "s")}


def drawn(tries: Sequence[Try]) -> bytes:
    """Return the figure as a PNG file. It shows the latest try's metric, and no test score."""
    scored = [each for each in tries if each.score is not None and not each.is_final]
    metric = scored[-1].metric if scored else ""
    scored = [each for each in scored if each.metric == metric]
    with style():
        figure = Figure(figsize=(6, 3.2), layout="constrained")
        axes = figure.subplots()
        for verdict, (index, marker) in _MARKS.items():
            own = [each for each in scored if (each.verdict or "undecided") == verdict]
            points = [each.number for each in own], [float(each.score or 0) for each in own]
            if own:
                axes.plot(*points, marker, color=colour(index), label=verdict)
                axes.legend(frameon=False)
            if verdict == "better":
                axes.step(*points, where="post", color=colour(index))
        axes.set(xlabel="try", ylabel=metric, title=f"Edits of {tries[0].sweep}")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        return saved(figure)
