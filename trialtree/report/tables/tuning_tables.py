"""What a report says about a search's winners: their settings, their budgets and their gains."""

from collections.abc import Iterator, Mapping, Sequence

from trialtree.core import splits
from trialtree.core.trial import label
from trialtree.report.document import Cell, Table, cells
from trialtree.report.numbers import number, precision
from trialtree.report.results import Results, Run, summarise
from trialtree.report.stats import estimates
from trialtree.report.stats.comparison import compare
from trialtree.report.stats.estimates import Estimate
from trialtree.report.tables.score_table import Pivot
from trialtree.report.winners import tested_metrics
from trialtree.sweep_file.nested import lookup
from trialtree.sweep_file.report_spec import axis_name
from trialtree.sweep_file.tuning_spec import TUNED, Choice, Tuning, in_role

HEADINGS = ["settings", "points"]
DEFAULT_WON = "the default won"


def add_choices(pivot: Pivot, table: Table, tuning: Tuning) -> None:
    """Add each winner's values and number of points to the main table, beside its scores."""
    results = pivot.results
    winners = [c for c in tuning.choices if c.role == TUNED and _runs(results, c)]
    separate = set(map(axis_name, tuning.per))
    is_transposed = "variant" in pivot.columns or (
        "variant" not in pivot.rows
        and not separate & {*pivot.rows}
        and separate & {*pivot.columns}
    )
    axes, keys = (
        (pivot.columns, pivot.column_keys) if is_transposed else (pivot.rows, pivot.row_keys)
    )
    added = [_choice_cells(results, winners, dict(zip(axes, key, strict=True))) for key in keys]
    if is_transposed:
        table.sections[len(table.rows)] = "Tuning"
        for heading, row in zip(HEADINGS, zip(*added, strict=True), strict=True):
            table.rows.append([*cells([heading, *[""] * (table.labels - 1)]), *row])
    else:
        table.header += HEADINGS
        for index, own in enumerate(table.rows):
            own += added[index] if index < len(added) else _choice_cells(results, [], {})
    each = f", separately for each {' and '.join(tuning.per)}" if tuning.per else ""
    table.notes.append(
        f"The settings are the best of that many points on validation data{each}. The scores are "
        "from seeds that the search never used."
    )
    if len(budgets := {choice.points for choice in winners}) > 1:
        table.notes.append(
            f"The budgets are unequal, from {min(budgets)} to {max(budgets)} points, which can "
            "favour whatever had more."
        )
    table.notes += tuning.notes


def gains(results: Results, tuning: Tuning) -> Table | None:
    """Return the table of each confirmed point's difference from the config's own values."""
    whole, found, untuned = results.whole, [], []
    for metric in dict.fromkeys(_objectives(results, tuning)):
        for choice in tuning.choices:
            before = _runs(whole, choice.model_copy(update={"variant": choice.of}))
            if not (before and (runs := _runs(whole, choice))):
                continue
            c = compare(whole, runs, "variant", choice.of, metric)
            name = results.shown(choice.of)
            name = name if choice.role == TUNED else in_role(name, choice.role)
            is_default = choice.variant == choice.of or bool(choice.at and not choice.settings)
            basis = Cell(str(c.seeds), values={"": c.seeds})
            names = [name, results.heading(_at(choice))]
            test, obstacle = (None, DEFAULT_WON) if is_default else (c.test, c.obstacle)
            found.append(
                Estimate(results.shown(metric), names, c.runs, basis, c.mean, test, obstacle)
            )
            summary = summarise((r for r in c.runs if r.place["variant"] == choice.of), metric)
            untuned.append(summary.mean if summary else None)
    if all(estimate.mean is None for estimate in found):
        return None
    header = [results.shown("variant"), "at", "difference", "seeds"]
    table = estimates.table("tuning", "What tuning gained", header, found)
    table.header.insert(table.labels, "untuned")
    for row, mean in zip(table.rows, untuned, strict=True):
        text = "-" if mean is None else number(mean, precision([mean]))
        row.insert(table.labels, Cell(text, values={"": mean}))
    table.notes.append(
        "Each row compares a variant's chosen settings with the config's own values, paired by "
        f"seed. Other commands name their trials '{in_role('VARIANT', TUNED)}' and 'VARIANT'."
    )
    return table


def _objectives(results: Results, tuning: Tuning) -> Iterator[str]:
    """Yield the metric that the report tests, and then the other objectives on test data."""
    yield from (metric.key for metric in tested_metrics(results)[:1])
    for objective in tuning.objectives if tuning.objectives[1:] else ():
        yield splits.counterpart(objective, results.returned) or objective


def _at(choice: Choice) -> dict[str, str]:
    return {axis_name(axis): label(value) for axis, value in choice.at.items()}


def _place(choice: Choice) -> dict[str, str]:
    return {"variant": choice.variant} | _at(choice)


def _runs(results: Results, choice: Choice) -> list[Run]:
    place = _place(choice).items()
    return [run for run in results.runs if place <= run.place.items()]


def _choice_cells(
    results: Results, winners: Sequence[Choice], place: Mapping[str, str]
) -> list[Cell]:
    """Return the settings and points of a row or column, which may span several winners."""
    own = [c for c in winners if all(place.get(a, v) == v for a, v in _place(c).items())]
    if not own:
        return [Cell("-", values={"": None}) for _ in HEADINGS]

    def each(texts: list[str]) -> str:
        if len(set(texts)) == 1:
            return texts[0]
        places = [_place(choice) for choice in own]
        varied = [axis for axis in places[0] if len({p.get(axis) for p in places}) > 1]
        headings = (results.heading({a: p[a] for a in varied if a in p}) for p in places)
        return "; ".join(f"{at}: {text}" for at, text in zip(headings, texts, strict=True))

    points = each([str(choice.points) for choice in own])
    return [
        Cell(each([_values(results, choice) for choice in own])),
        Cell(points, values={"": int(points) if points.isdigit() else points}),
    ]


def _values(results: Results, choice: Choice) -> str:
    """Return the searched values that a choice's trials ran with."""
    config = next((run.record.config for run in _runs(results, choice) if run.record.config), {})
    values = {name: lookup(config, name.split("."), ...) for name in choice.parameters}
    texts = [f"{results.shown(name)}={label(v)}" for name, v in values.items() if v is not ...]
    return ", ".join(texts) or "-"
