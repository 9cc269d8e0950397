"""What a report shows of a sweep or a search that has not ended."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

from trialtree.core.trial import label
from trialtree.report.document import Block, Cell, Table, cells
from trialtree.store.leases import live_leases
from trialtree.store.records import TrialRecord
from trialtree.store.sweep_reader import StoredSweep
from trialtree.sweep_file import direction
from trialtree.sweep_file.composites import with_composites
from trialtree.sweep_file.schema import SweepFile


def progress(sweep: StoredSweep) -> Iterator[str]:
    """Yield a sentence on how far the sweep has got, unless all its trials have ended."""
    if not sweep.complete:
        ended = sum(record.status != "stopped" for record in sweep.records.values())
        is_running = any(lease.sweep == sweep.record.id for lease in live_leases(sweep.store))
        state = "is still running" if is_running else "has not finished"
        yield f"{sweep.record.name} {state}: {ended} of {sweep.record.total} trials have ended."


def points(sweep: StoredSweep, spec: SweepFile) -> Iterator[Block]:
    """Yield the table of a search's points so far, best first for each variant and grid value."""
    assert spec.search
    metric, sign = spec.search.metric, -1 if direction.of_search(spec).goal == "maximize" else 1
    own = (axis for ref in sweep.record.trials for axis in ref.axes)
    fixed = ["variant", *spec.grid]
    axes = [axis for axis in dict.fromkeys([*fixed, *own]) if axis != "seed"]
    by_point: dict[tuple[str, ...], list[TrialRecord]] = defaultdict(list)
    for ref in sweep.record.trials:
        point = tuple(label(ref.axes.get(axis, "")) for axis in axes)
        by_point[point].append(sweep.records[ref.id])
    means: dict[tuple[str, ...], float] = {}
    for point, records in by_point.items():
        scores = (with_composites(spec.table, r.axes, r.metrics) for r in records)
        values = [value for own in scores if (value := own.get(metric)) is not None]
        if len(values) == len(records):
            means[point] = fmean(values)
    places = list(dict.fromkeys(point[: len(fixed)] for point in by_point))

    def rank(point: tuple[str, ...]) -> tuple[int, bool, float]:
        return places.index(point[: len(fixed)]), point not in means, sign * means.get(point, 0)

    rows = []
    for point in sorted(by_point, key=rank):
        statuses, mean = {record.status for record in by_point[point]}, means.get(point)
        state = next((s for s in ("failed", "pruned") if s in statuses), "finished")
        state = "not ended" if state == "finished" and "stopped" in statuses else state
        score = Cell("" if mean is None else f"{mean:.4g}", values={"": mean})
        rows.append([*cells([*point, state]), score])
    note = "These are validation scores. No winner has been chosen or confirmed yet."
    yield Table("search", "Points so far", [*axes, "status", metric], rows, len(axes), [note])
