"""A sweep's tables: the mean and spread over seeds, as Markdown."""

import statistics
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from trialtree import paired
from trialtree.plan import label, labelled
from trialtree.records import TrialRecord
from trialtree.sweepfile import Table


def render(title: str, records: Sequence[TrialRecord], spec: Table, notes: Sequence[str]) -> str:
    """Variants are rows. The grid's points are columns for one metric, and rows for several."""
    returned = list(dict.fromkeys(metric for record in records for metric in record.metrics))
    metrics = list(spec.metrics or returned)
    across = len(metrics) == 1 and bool(_point(records[0]))
    seeds = len({record.axes["seed"] for record in records})
    spread = "one seed" if seeds == 1 else f"mean ± standard deviation over {seeds} seeds"
    parts = [
        f"{title}: {f'{metrics[0]}, ' if across else ''}{spread}",
        _table(records, metrics or ["result"], across),
    ]
    for name, points in spec.groups.items() if metrics else ():
        parts += _group(name, points, records, metrics[0])
    for heading, patterns in spec.details.items():
        found = [m for pattern in patterns for m in returned if fnmatchcase(m, pattern)]
        nothing = f"No trial has {', '.join(patterns)}."
        parts += [heading, _table(records, found, False, lacking="-") if found else nothing]
    if published := spec.published:
        headings = list(dict.fromkeys(h for row in published.rows.values() for h in row))
        figures = [
            [name, *("-" if row.get(h) is None else f"{row[h]:g}" for h in headings)]
            for name, row in published.rows.items()
        ]
        parts += [
            f"Published, not measured here: {published.source}",
            markdown(["published", *headings], figures, 1),
        ]
    if notes:
        parts.append("\n".join(f"- {note}" for note in notes))
    return "\n\n".join(parts)


def _point(record: TrialRecord) -> str:
    return ", ".join(labelled(axis, record.axes[axis]) for axis in _grid(record))


def _grid(record: TrialRecord) -> list[str]:
    return [axis for axis in record.axes if axis not in ("variant", "seed")]


def _table(
    records: Sequence[TrialRecord], metrics: list[str], across: bool, lacking: str = "missing"
) -> str:
    row_axes = ["variant"] if across else [*_grid(records[0]), "variant"]
    cells: dict[tuple[str, ...], dict[str, list[tuple[TrialRecord, str]]]] = {}
    for record in records:
        row = cells.setdefault(tuple(label(record.axes[axis]) for axis in row_axes), {})
        for metric in dict.fromkeys(metrics):
            row.setdefault(_point(record) if across else metric, []).append((record, metric))
    columns = list(dict.fromkeys(heading for row in cells.values() for heading in row))
    points = list(dict.fromkeys(key[:-1] for key in cells))
    rows = [
        [*key, *(_cell(cells[key].get(column, []), lacking) for column in columns)]
        for key in sorted(cells, key=lambda key: points.index(key[:-1]))
    ]
    return markdown([*row_axes, *columns], rows, len(row_axes))


def _group(
    name: str, points: list[str], records: Sequence[TrialRecord], metric: str
) -> Iterator[str]:
    """Each variant's mean over the points, and its paired difference from the first variant."""
    values: dict[str, dict[tuple[str, int], float]] = {}
    pairs: dict[tuple[str, int], None] = {}
    for record in records:
        if (point := _point(record)) in points:
            pair, theirs = (
                (point, record.axes["seed"]),
                values.setdefault(record.axes["variant"], {}),
            )
            pairs[pair] = None
            if (value := record.metrics.get(metric)) is not None:
                theirs[pair] = value
    if not values:
        yield f"{name}: no column of the table is one of {', '.join(points)}."
        return
    reference, whole = next(iter(values)), [v for v in values if len(values[v]) == len(pairs)]
    differences = {
        variant: [values[variant][pair] - values[reference][pair] for pair in pairs]
        for variant in whole
        if variant != reference and reference in whole
    }
    tested = {v: p for v, d in differences.items() if (p := paired.t_test(d)) is not None}
    corrected, rows = paired.holm(tested), []
    for variant, theirs in values.items():
        row = [variant, f"{len(pairs) - len(theirs)} of {len(pairs)} lacking", "-", "-", "-"]
        if variant in whole:
            seeds = {seed for _, seed in pairs}
            row[1] = mean(
                [
                    statistics.fmean(v for (_, s), v in theirs.items() if s == seed)
                    for seed in seeds
                ]
            )
        if variant in differences:
            row[2] = mean([statistics.fmean(differences[variant])], sign="+")
        if variant in tested:
            row[3:] = f"{tested[variant]:.2g}", f"{corrected[variant]:.2g}"
        rows.append(row)
    ran = list(dict.fromkeys(point for point, _ in pairs))
    share = (
        "" if len(ran) == len(set(points)) else f" ({len(ran)} of its {len(set(points))} points)"
    )
    test = (
        f"p: paired t-test on {len(pairs)} pairs" if len(pairs) > 1 else "One pair allows no test"
    )
    yield f"{name}: {metric} over {', '.join(ran)}{share}. {test}."
    yield markdown(["variant", "mean", f"less {reference}", "p", "p (Holm)"], rows, 1)


def mean(values: list[float], sign: str = "") -> str:
    mean = statistics.fmean(values)
    form = ",.0f" if abs(mean) >= 1000 else ".2f" if abs(mean) >= 1 or mean == 0 else ".3g"
    spread = f" ± {statistics.stdev(values):{form}}" if len(values) > 1 else ""
    return f"{mean:{sign}{form}}{spread}"


def _cell(trials: list[tuple[TrialRecord, str]], absent: str) -> str:
    """Trials without a value are counted in the cell, never averaged away."""
    values = [v for record, metric in trials if (v := record.metrics.get(metric)) is not None]
    failed = sum(record.status == "failed" for record, _ in trials)
    if not values:
        tried = any(metric in record.metrics for record, metric in trials)
        stopped = any(record.status == "stopped" for record, _ in trials)
        return "failed" if failed else "missing" if tried else "not run" if stopped else absent
    text = mean(values)
    if lacking := len(trials) - len(values):
        text += f" ({lacking} of {len(trials)} {'failed' if failed == lacking else 'missing'})"
    return text


def markdown(header: list[str], rows: list[list[str]], labels: int) -> str:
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
