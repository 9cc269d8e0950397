"""Draws the figures that a sweep file declares, or default figures if it declares none."""

import re
from collections.abc import Iterator

from trialtree.errors import InputError
from trialtree.report.document import Block, Picture
from trialtree.report.figures import curves, heatmaps
from trialtree.report.figures.style import saved, style
from trialtree.report.results import Results
from trialtree.sweep_file.report_spec import Figure
from trialtree.sweep_file.titles import profile_of

KINDS = {
    "curve": curves.curve,
    "sensitivity": curves.sensitivity,
    "matrix": heatmaps.matrix,
    "reuse": heatmaps.reuse,
}


def figures(results: Results, form: str) -> Iterator[Block]:
    """Yield each figure in the file type `form`, or a sentence on why it could not be drawn."""
    declared = {title: figure for title, figure in results.spec.figures.items() if figure}
    for number, (title, wanted) in enumerate((declared or _default_figures(results)).items(), 1):
        try:
            with style():
                figure, remark = KINDS[wanted.kind](results, wanted)
                data = saved(figure, form, profile_of(results.sweep.record))
        except InputError as error:
            yield f"{title}: not drawn, because {error}"
            continue
        name = "-".join([str(number), *re.findall("[a-z0-9]+", title.lower())])[:60]
        yield Picture(f"figures/{name}.{form}", f"{title} ({remark}).", data)


def _default_figures(results: Results) -> dict[str, Figure]:
    """Return figures of the first metric by step, and by each numeric axis of the grid."""
    metrics = results.metrics(results.table)
    if not metrics:
        return {}
    metric = metrics[0].key
    name = results.shown(metric)
    found = {}
    steps = {p.step for run in results.runs for p in run.record.points if p.name == metric}
    if len(steps) > 1:
        found[f"{name} by step"] = Figure(kind="curve", of=metric)
    for axis in results.grid:
        values = [results.declared[axis][label] for label in results.axes[axis]]
        if len(values) > 1 and all(type(value) in (int, float) for value in values):
            found[f"{name} by {axis}"] = Figure(kind="sensitivity", of=metric, x=axis)
    return found
