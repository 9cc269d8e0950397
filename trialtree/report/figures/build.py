"""A sweep's figures: those that it declares, or else those that its trials allow."""

import re
from collections.abc import Iterator

from trialtree.core.errors import InputError
from trialtree.planning.report_spec import Figure
from trialtree.report.document import Block, Picture
from trialtree.report.figures import curves, heatmaps
from trialtree.report.figures.style import saved, style
from trialtree.report.results import Results

KINDS = {
    "curve": curves.curve,
    "sensitivity": curves.sensitivity,
    "matrix": heatmaps.matrix,
    "reuse": heatmaps.reuse,
}


def figures(results: Results, form: str) -> Iterator[Block]:
    """One that can't be drawn becomes a sentence that says why."""
    declared = {title: figure for title, figure in results.spec.figures.items() if figure}
    for number, (title, wanted) in enumerate((declared or _obvious(results)).items(), 1):
        try:
            with style():
                figure, remark = KINDS[wanted.kind](results, wanted)
                data = saved(figure, form, results.sweep.record.profile)
        except InputError as error:
            yield f"{title}: not drawn, as {error}"
            continue
        name = "-".join([str(number), *re.findall("[a-z0-9]+", title.lower())])[:60]
        yield Picture(f"figures/{name}.{form}", f"{title} ({remark}).", data)


def _obvious(results: Results) -> dict[str, Figure]:
    """The first metric over its steps, and over each numeric axis of the grid."""
    found = {}
    for metric, _ in results.metrics(results.table)[:1]:
        name = results.shown(metric)
        if (
            len({p.step for run in results.runs for p in run.record.points if p.name == metric})
            > 1
        ):
            found[f"{name} by step"] = Figure(kind="curve", of=metric)
        for axis in results.grid:
            values = [results.declared[axis][label] for label in results.axes[axis]]
            if len(values) > 1 and all(type(value) in (int, float) for value in values):
                found[f"{name} by {axis}"] = Figure(kind="sensitivity", of=metric, x=axis)
    return found
