"""A sweep's table: the mean and spread over seeds, as Markdown."""

import statistics
from collections.abc import Sequence

from trialtree.plan import label, labelled
from trialtree.records import TrialRecord
from trialtree.sweepfile import Table


def render(title: str, records: Sequence[TrialRecord], spec: Table, notes: Sequence[str]) -> str:
    """Variants are rows. The grid's points are columns for one metric, and rows for several."""
    metrics = list(spec.metrics or dict.fromkeys(m for r in records for m in r.metrics))
    grid = [axis for axis in records[0].axes if axis not in ("variant", "seed")]
    across = len(metrics) == 1 and bool(grid)
    row_axes = ["variant"] if across else [*grid, "variant"]
    cells: dict[tuple[str, ...], dict[str, list[tuple[TrialRecord, str]]]] = {}
    for record in records:
        row = cells.setdefault(tuple(label(record.axes[axis]) for axis in row_axes), {})
        point = ", ".join(labelled(axis, record.axes[axis]) for axis in grid)
        for metric in metrics or ["result"]:
            row.setdefault(point if across else metric, []).append((record, metric))
    columns = list(dict.fromkeys(heading for row in cells.values() for heading in row))
    points = list(dict.fromkeys(key[:-1] for key in cells))
    rows = [
        [*key, *(_cell(cells[key].get(column, [])) for column in columns)]
        for key in sorted(cells, key=lambda key: points.index(key[:-1]))
    ]
    seeds = len({record.axes["seed"] for record in records})
    spread = "one seed" if seeds == 1 else f"mean ± standard deviation over {seeds} seeds"
    parts = [
        f"{title}: {f'{metrics[0]}, ' if across else ''}{spread}",
        _markdown([*row_axes, *columns], rows, len(row_axes)),
    ]
    if published := spec.published:
        headings = list(dict.fromkeys(h for row in published.rows.values() for h in row))
        figures = [
            [name, *("-" if row.get(h) is None else f"{row[h]:g}" for h in headings)]
            for name, row in published.rows.items()
        ]
        parts += [
            f"Published, not measured here: {published.source}",
            _markdown(["published", *headings], figures, 1),
        ]
    if notes:
        parts.append("\n".join(f"- {note}" for note in notes))
    return "\n\n".join(parts)


def _cell(trials: list[tuple[TrialRecord, str]]) -> str:
    """Trials without a value are counted in the cell, never averaged away."""
    values = [v for record, metric in trials if (v := record.metrics.get(metric)) is not None]
    failed = sum(record.status == "failed" for record, _ in trials)
    if not values:
        return "failed" if failed else "missing"
    mean = statistics.fmean(values)
    form = ".2f" if abs(mean) >= 1 or mean == 0 else ".3g"
    text = f"{mean:{form}}"
    if len(values) > 1:
        text += f" ± {statistics.stdev(values):{form}}"
    if lacking := len(trials) - len(values):
        text += f" ({lacking} of {len(trials)} {'failed' if failed == lacking else 'missing'})"
    return text


def _markdown(header: list[str], rows: list[list[str]], labels: int) -> str:
    lines = [[cell.replace("|", "\\|") for cell in line] for line in [header, *rows]]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * w if i < labels else "-" * (w - 1) + ":" for i, w in enumerate(widths)])
    return "\n".join(
        "| "
        + " | ".join(
            cell.ljust(width) if i < labels else cell.rjust(width)
            for i, (cell, width) in enumerate(zip(line, widths, strict=True))
        )
        + " |"
        for line in lines
    )
