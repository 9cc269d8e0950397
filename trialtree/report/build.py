"""Puts a sweep's report together, from the store alone."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

from trialtree.core import codec
from trialtree.core.errors import InputError
from trialtree.planning import sweep_file
from trialtree.planning.report_spec import Layout
from trialtree.planning.sweep_file import SweepFile
from trialtree.report import published
from trialtree.report.document import Block, Picture, Report, Table
from trialtree.report.figures import sharing_tree
from trialtree.report.numbers import count
from trialtree.report.provenance import provenance
from trialtree.report.results import Results
from trialtree.report.samples import samples
from trialtree.report.stats.differences import differences
from trialtree.report.stats.verdicts import verdicts
from trialtree.report.tables import Pivot
from trialtree.report.trial_notes import trial_notes
from trialtree.store.sweep_reader import StoredSweep

FINDINGS = "findings.json"
"""Among a search's files: its blocks, and the id of the sweep that confirmed its winner."""


def report(
    sweep: StoredSweep,
    spec: SweepFile,
    command: Sequence[str],
    *,
    only: Sequence[str] = (),
    pictures: str | None = None,
) -> Report:
    """`pictures` is the file type of the figures. Without one, none is drawn."""
    blocks: list[Block] = []
    if spec.search:
        blocks += filter(None, [spec.description])
        blocks += _search(sweep, spec, only, pictures)
    else:
        blocks += _body(Results(sweep, spec, only), pictures)
    if saved := sharing_tree.saving(sweep):
        blocks.append(saved)
        if pictures:
            about = (
                "Shared stages. A block that spans several trials ran once for all of them, and "
                "a pale one was taken from another branch."
            )
            blocks.append(
                Picture(f"figures/stages.{pictures}", about, sharing_tree.draw(sweep, pictures))
            )
    blocks.append(provenance(sweep, command))
    return Report(title_of(sweep), _linked(blocks, sweep.record.mlflow.get("experiment", "")))


def summary(sweep: StoredSweep, spec: SweepFile) -> list[Block]:
    """What a sweep prints at its end: its tables, the first metric's differences, the claims."""
    return list(_tables(Results(sweep, spec), brief=True))


def title_of(sweep: StoredSweep) -> str:
    return f"{sweep.record.name} ({sweep.record.profile})"


def findings_file(blocks: Sequence[Block], confirmation: str | None) -> bytes:
    """Pictures are kept by their file names."""
    kept = [
        block
        if isinstance(block, str)
        else {k: v for k, v in asdict(block).items() if k != "data"}
        for block in blocks
    ]
    return json.dumps({"blocks": kept, "confirmation": confirmation}).encode()


def confirmation_of(sweep: StoredSweep) -> StoredSweep | None:
    if blob := sweep.record.files.get(FINDINGS):
        its_id = json.loads(sweep.store.blob(blob).read())["confirmation"]
        if record := its_id and sweep.store.sweep(its_id):
            return StoredSweep(sweep.store, record)
    return None


def _search(
    sweep: StoredSweep, spec: SweepFile, only: Sequence[str], pictures: str | None
) -> Iterator[Block]:
    """Its findings as they were stored, then the confirmation as a sweep of its own."""
    files, store = sweep.record.files, sweep.store
    if FINDINGS not in files:
        ended = sum(record.status != "stopped" for record in sweep.records.values())
        raise InputError(
            f"the search {sweep.record.name} has no findings yet: {ended} of its "
            f"{sweep.record.total} trials have ended. Let it end, or run it again to go on."
        )
    stored = json.loads(store.blob(files[FINDINGS]).read())
    for block in codec.validate(stored["blocks"], list[Block]):
        if not isinstance(block, Picture):
            yield block
        elif pictures:
            yield replace(block, data=store.blob(files[block.file]).read())
    if confirmed := confirmation_of(sweep):
        own = sweep_file.stored(confirmed.record)
        table = spec.table.model_copy(update={"best": spec.table.best | own.table.best})
        shown = {"table": table, "claims": spec.claims, "figures": spec.figures}
        body = _body(Results(confirmed, own.model_copy(update=shown), only), pictures)
        yield from _linked(list(body), confirmed.record.mlflow.get("experiment", ""))


def _body(results: Results, pictures: str | None) -> Iterator[Block]:
    yield from _tables(results, brief=False)
    if pictures:
        from trialtree.report.figures.build import figures

        yield from figures(results, pictures)
    yield from samples(results)


def _tables(results: Results, *, brief: bool) -> Iterator[Block]:
    """In brief, the caveats stand once, and not under every table."""
    caveats = _caveats(results)
    main = Pivot(results, results.table, main=True)
    title = title_of(results.sweep) if brief else results.spec.description or "Results"
    yield from _results(main, title, caveats)
    caveats = [] if brief else caveats
    first = main.metrics[0].place["metric"]
    metrics = [m for m in main.metrics if not brief or m.place["metric"] == first]
    for table in filter(None, [differences(results, metrics), verdicts(results)]):
        yield replace(table, notes=table.notes + caveats)
    for title, layout in results.table.layouts.items():
        yield from _detail(results, title, layout, caveats)


def _detail(results: Results, title: str, layout: Layout, caveats: list[str]) -> Iterator[Block]:
    if any(metric.key in results.returned for metric in results.metrics(layout)):
        yield from _results(Pivot(results, layout, main=False), title, caveats)
    else:
        yield f"{title}: no trial has {', '.join(layout.metrics) or 'a metric'}."


def _results(pivot: Pivot, title: str, caveats: list[str]) -> Iterator[Table]:
    table, theirs = pivot.table(title), pivot.layout.published
    apart = theirs and published.add(theirs, pivot, table)
    table.notes += caveats
    yield from filter(None, [table, apart])


def _caveats(results: Results) -> list[str]:
    notes, declared = [], math.prod(map(len, results.declared.values()))
    if len(results.runs) < declared:
        notes.append(f"This shows {len(results.runs)} of the sweep's {count(declared, 'trial')}.")
    wanted = results.table.reference
    if wanted and results.find(wanted) != (results.compared, results.reference):
        used = results.heading({results.compared: results.reference})
        notes.append(f"The reference is {used}, as {results.unknown(wanted)}")
    notes += trial_notes(results.sweep.store, (run.record for run in results.runs))
    return notes + results.sweep.record.notes


def _linked(blocks: list[Block], experiment: str) -> list[Block]:
    for block in blocks:
        if isinstance(block, Table):
            block.experiment = block.experiment or experiment
    return blocks
