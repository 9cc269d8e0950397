"""Assembles a sweep's report, using only what is in the store."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from trialtree.core.trial import distinct
from trialtree.errors import InputError
from trialtree.report import mlflow_links, reliability, unfinished, winners
from trialtree.report.combined import CombinedSweep, parts_of
from trialtree.report.document import Block, Picture, Report, Table
from trialtree.report.figures import sharing_tree
from trialtree.report.numbers import count
from trialtree.report.results import Results, grouped
from trialtree.report.stats import factorial
from trialtree.report.stats.by_seed import by_seed
from trialtree.report.stats.differences import differences
from trialtree.report.stats.verdicts import verdicts
from trialtree.report.tables import published, tuning_tables
from trialtree.report.tables.provenance import provenance
from trialtree.report.tables.samples import samples
from trialtree.report.tables.score_table import Pivot
from trialtree.report.trial_notes import trial_notes
from trialtree.store.sweep_reader import StoredSweep
from trialtree.sweep_file import direction, schema
from trialtree.sweep_file.report_spec import Layout
from trialtree.sweep_file.schema import SweepFile
from trialtree.sweep_file.titles import title_of
from trialtree.sweep_file.tuning_spec import TUNED, in_role
from trialtree.values import codec

FINDINGS = "findings.json"
"""The file that holds a search's report blocks and the id of its confirmation sweep."""


@dataclass(frozen=True)
class Extras:
    """The tables that a report has only on request."""

    effects: bool = False
    """Whether to give main effects and interactions even if the grid is not factorial."""
    bootstrap: Callable[[Results], Table] | None = None
    """The function that builds the table of bootstrapped differences."""


NO_EXTRAS = Extras()


def report(
    sweep: StoredSweep,
    spec: SweepFile,
    command: Sequence[str],
    *,
    only: Sequence[str] = (),
    pictures: str | None = None,
    extras: Extras = NO_EXTRAS,
) -> Report:
    """Build the full report of a stored sweep or search.

    `command` holds the arguments of `trialtree report` that reproduce it, and `only` holds the
    `--only` filters. `pictures` is the file type of the figures; if it is None, none are drawn.
    """
    blocks: list[Block] = [line for part in parts_of(sweep) for line in unfinished.progress(part)]
    if spec.search:
        if spec.description:
            blocks.append(spec.description)
        blocks += _search_blocks(sweep, spec, only, pictures, extras)
    else:
        blocks += _body(Results(sweep, spec, only), pictures, extras)
    if not isinstance(sweep, CombinedSweep) and (saving := sharing_tree.saving(sweep)):
        blocks.append(saving)
        if pictures:
            caption = (
                "Stages shared between trials. A block that spans several trials was computed "
                "once for all of them. A pale block was reused from another branch."
            )
            image = sharing_tree.draw(sweep, pictures)
            blocks.append(Picture(f"figures/stages.{pictures}", caption, image))
    blocks.append(provenance(sweep, command))
    experiment = sweep.record.mlflow.get("experiment", "")
    records = [part.record for part in parts_of(sweep)]
    others = {
        trial.run_id: record.mlflow.get("experiment", "")
        for record in records[1:]
        for trial in record.trials
        if trial.run_id
    }
    linked = [*records, *(found.record for found in [confirmation_of(sweep)] if found)]
    views = {key: runs for record in linked for key, runs in mlflow_links.views(record).items()}
    latex = {spec.table.labels.get(name, name): text for name, text in spec.table.latex.items()}
    title = " + ".join(map(title_of, records))
    return Report(title, _with_experiment(blocks, experiment), others, views, latex)


def summary(results: Results) -> list[Block]:
    """Return the short report that a sweep prints when it ends.

    It has the main table and a line for each claim. Without claims, a search shows its gains.
    """
    main, title = Pivot(results, results.table, main=True), title_of(results.sweep.record)
    table = next(_results_tables(main, title, _caveats(results)))
    second = verdicts(results, brief=True)
    if not second and results.spec.tuning:
        second = tuning_tables.gains(results, results.spec.tuning)
    return [table, second] if second else [table]


def findings_file(blocks: Sequence[Block], confirmation: str | None, goal: str) -> bytes:
    """Serialise a search's blocks, the id of its confirmation sweep and its direction as JSON.

    The image data of pictures is left out, because it is stored under their file names.
    """
    kept = [
        block
        if isinstance(block, str)
        else {k: v for k, v in asdict(block).items() if k != "data"}
        for block in blocks
    ]
    return json.dumps({"blocks": kept, "confirmation": confirmation, "direction": goal}).encode()


def confirmation_of(sweep: StoredSweep) -> StoredSweep | None:
    """Return the sweep that confirmed a search's winners, or None if the store has none."""
    if blob := sweep.record.files.get(FINDINGS):
        sweep_id = json.loads(sweep.store.blob(blob).read())["confirmation"]
        if sweep_id and (record := sweep.store.sweep(sweep_id)):
            tuning = record.spec.get("tuning") or _tuning_of(sweep, list(record.spec["variants"]))
            return StoredSweep(sweep.store, replace(record, spec=record.spec | {"tuning": tuning}))
    return None


def _tuning_of(search: StoredSweep, variants: Sequence[str]) -> dict[str, Any]:
    """Return the `tuning` section that a confirmation of an earlier release lacks."""
    spec, choices = schema.stored(search.record), []
    assert spec.search
    for variant in spec.variants:
        own = (trial.axes for trial in search.record.trials if trial.axes["variant"] == variant)
        points = distinct([axes.get(name) for name in spec.search.space] for axes in own)
        for role in [TUNED, *(f"trade-off {n}" for n in range(1, spec.search.confirm_points))]:
            name = in_role(variant, role) if in_role(variant, role) in variants else variant
            if role == TUNED or name != variant:
                about = {"parameters": list(spec.search.space), "points": len(points)}
                choices.append({"of": variant, "role": role, "variant": name, **about})
    return {"objectives": list(spec.search.objectives), "choices": choices}


def _search_blocks(
    sweep: StoredSweep, spec: SweepFile, only: Sequence[str], pictures: str | None, extras: Extras
) -> Iterator[Block]:
    """Yield the report of a search's confirmation sweep, followed by its stored findings."""
    files, store = sweep.record.files, sweep.store
    if FINDINGS not in files:
        yield from unfinished.points(sweep, spec)
        return
    stored = json.loads(store.blob(files[FINDINGS]).read())
    searched = schema.stored(sweep.record)
    assert searched.search
    # Findings without a direction come from a release that maximised unless told otherwise.
    if stored.get("direction", searched.search.direction) != direction.of_search(searched).goal:
        yield (
            f"Warning: this search optimised {searched.search.metric} in the wrong direction, so "
            "it has no valid winner, and what follows ranks the worst points first. Run the "
            "sweep again, which reuses its finished trials."
        )
    if confirmed := confirmation_of(sweep):
        stored_spec = schema.stored(confirmed.record)
        table = spec.table.model_copy(update={"best": spec.table.best | stored_spec.table.best})
        overrides = {"table": table, "claims": spec.claims, "figures": spec.figures}
        results = Results(confirmed, stored_spec.model_copy(update=overrides), only)
        body = _body(results, pictures, extras)
        yield from _with_experiment(list(body), confirmed.record.mlflow.get("experiment", ""))
    for block in codec.validate(stored["blocks"], list[Block]):
        if not isinstance(block, Picture):
            yield block
        elif pictures:
            yield replace(block, data=store.blob(files[block.file]).read())


def _body(results: Results, pictures: str | None, extras: Extras) -> Iterator[Block]:
    at = ", ".join(results.shown(axis) for axis in results.grid if axis != results.compared)
    for block in _tables(results, extras):
        yield replace(block, at=at) if isinstance(block, Table) else block
    if pictures:
        from trialtree.report.figures.build import figures

        yield from figures(results, pictures)
    yield from samples(results)


def _tables(results: Results, extras: Extras) -> Iterator[Block]:
    """Yield the results, differences, claims, detail, effects, bootstrap and seeds' tables."""
    caveats = _caveats(results)
    main = Pivot(results, results.table, main=True)
    yield from _results_tables(main, results.spec.description or "Results", caveats)
    metrics = winners.tested_metrics(results) or main.metrics
    tuning = None if isinstance(results.sweep, CombinedSweep) else results.spec.tuning
    gains = tuning_tables.gains(results, tuning) if tuning else None
    for table in filter(None, [gains, differences(results, metrics), verdicts(results)]):
        yield replace(table, notes=table.notes + caveats)
    for title, layout in results.table.layouts.items():
        yield from _detail_tables(results, title, layout, caveats)
    if extras.effects and not factorial.factors(results):
        raise InputError("--effects needs several variants or values of the grid, but one ran.")
    wanted = extras.effects or factorial.is_factorial(results)
    effects = factorial.effects(results, metrics) if wanted else None
    for table in filter(None, [effects, extras.bootstrap and extras.bootstrap(results)]):
        yield replace(table, notes=table.notes + caveats)
    first = [m for m in metrics if m.place["metric"] == metrics[0].place["metric"]]
    if seeds := by_seed(results, first):
        yield replace(seeds, notes=caveats)


def _detail_tables(
    results: Results, title: str, layout: Layout, caveats: list[str]
) -> Iterator[Block]:
    if any(metric.key in results.returned for metric in results.metrics(layout)):
        yield from _results_tables(Pivot(results, layout, main=False), title, caveats)
    else:
        yield f"{title}: no trial has {', '.join(layout.metrics) or 'a metric'}."


def _results_tables(pivot: Pivot, title: str, caveats: list[str]) -> Iterator[Table]:
    """Yield a results table, and a second table of any published values that don't fit it."""
    table, values = pivot.table(title), pivot.layout.published
    separate = published.add(values, pivot, table) if values else None
    if pivot.main and (tuning := pivot.results.spec.tuning):
        tuning_tables.add_choices(pivot, table, tuning)
    table.notes += caveats
    yield table
    if separate:
        yield separate


def _caveats(results: Results) -> list[str]:
    """Return the notes that apply to all of a report's tables."""
    notes, covered = [], len(results.whole.runs)
    if covered < results.total:
        notes.append(
            f"This report covers {covered} of the sweep's {count(results.total, 'trial')}."
        )
    seeds = {len(own) for _, own in grouped(results.runs, ["variant", *results.grid])}
    if any(results.rounds_of.values()) and len(seeds) > 1:
        notes.append(
            "Later rounds added seeds only to the variants of open claims, so means may cover "
            "different seeds. Only the differences and claims allow for that."
        )
    wanted = results.table.reference
    if wanted and results.find(wanted) != (results.compared, results.reference):
        used = results.heading({results.compared: results.reference})
        notes.append(f"The reference is {used}, because {results.unknown(wanted)}")
    notes += reliability.warnings(results)
    notes += trial_notes(results.sweep.store, (run.record for run in results.runs))
    return notes + results.sweep.record.notes


def _with_experiment(blocks: list[Block], experiment: str) -> list[Block]:
    """Set the MLflow experiment of each table that has none, and return the blocks."""
    for block in blocks:
        if isinstance(block, Table):
            block.experiment = block.experiment or experiment
    return blocks
