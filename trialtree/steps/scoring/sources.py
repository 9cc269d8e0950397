"""Gathers all that a stored step has reported, in the order in which its sources count."""

import codecs
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from trialtree.errors import InputError
from trialtree.steps.scoring import curves, saved_logs
from trialtree.steps.scoring.journal import SOURCES, Journal
from trialtree.steps.scoring.patterns import Patterns
from trialtree.steps.scoring.points import Point
from trialtree.steps.scoring.result_files import Files, ResultFiles
from trialtree.sweep_file.scoring_spec import Scoring
from trialtree.values.blob import Blob
from trialtree.values.folder import Folder

PRINTED, JOURNAL = "printed.txt", "journal.jsonl"
"""The files that each attempt at a step leaves in a numbered folder of its logs."""
FINAL = ("results", "files", "summary", "inner files")
"""The sources whose single values are scores, and no points of curves."""
Series = dict[str, list[Point]]


@dataclass
class Reported:
    """What a step has reported."""

    sources: dict[str, Series] = field(default_factory=dict)
    """The points of each metric in each source. An earlier source overrides a later one."""
    trainers: list[tuple[curves.Curve, int | None]] = field(default_factory=list)
    """Each Trainer's evaluations, and the index of that whose checkpoint it has kept."""
    journal: Journal = field(default_factory=Journal)
    """That of the last attempt."""
    read_keys: set[str] = field(default_factory=set)
    """The keys of `wandb.config` that the script has read."""
    problems: dict[tuple[str, str], str] = field(default_factory=dict)
    """Why a source can give a metric no score, by source and name."""
    notes: list[str] = field(default_factory=list)


def gather(files: Files, logs: Folder, scoring: Scoring) -> Reported:
    """Read a step's files and logs. Raise `InputError` if a result file is unreadable."""
    found = Reported()
    live, kept = _attempts(logs, scoring, found)
    state, state_kept = saved_logs.trainer(files)
    saved = {"state": state, "lightning": saved_logs.lightning(files)}
    curve_sources = live | {source: _by_name(points) for source, points in saved.items()}
    events = _by_name(saved_logs.tensorboard(files))
    has_trainer = live["trainer"] or state
    # Trainer gives TensorBoard the same curves under other names.
    curve_sources["tensorboard"] = {} if has_trainer and "train/epoch" in events else events
    known = {name for series in curve_sources.values() for name in series}
    reader = ResultFiles(known, scoring.runs not in (None, "first", "last"), found.notes)
    found.sources = {"results": _by_name(reader.matching(files, scoring.results))}
    try:
        found.sources["files"] = _by_name(reader.usual(files))
    except InputError as error:
        if not scoring.results:
            raise
        found.notes.append(str(error))
    found.sources |= {"printed": live["printed"]}
    found.sources |= {"summary": _by_name(found.journal.summary.values())} | curve_sources
    try:
        found.sources["inner files"] = _by_name(reader.in_folders(files))
    except InputError as error:
        found.notes.append(str(error))
    if live["trainer"]:
        found.trainers = list(_trainers(live["trainer"], kept))
    else:
        found.trainers = list(_trainers(curve_sources["state"], state_kept))
    found.trainers = found.trainers or list(_monitored(curve_sources, found.journal.best))
    return found


def _attempts(
    logs: Folder, scoring: Scoring, found: Reported
) -> tuple[dict[str, Series], dict[str, float | None]]:
    """Return what all attempts have printed and logged, and the steps that Trainers kept."""
    live: dict[str, Series] = {source: {} for source in ("printed", *SOURCES)}
    kept: dict[str, float | None] = {}
    unmatched: list[dict[str, str]] = []
    for attempt in sorted({name.partition("/")[0] for name in logs.names}, key=int):
        patterns, journal = Patterns(scoring.metrics), Journal()
        output = _blocks(logs.blob(f"{attempt}/{PRINTED}")) if scoring.metrics else ()
        printed = [point for block in output for point in patterns.read(block)]
        for line in _lines(logs.blob(f"{attempt}/{JOURNAL}")):
            journal.read(line)
        for source, points in {"printed": printed, **journal.points}.items():
            for name, later in _by_name(points).items():
                try:
                    live[source][name] = curves.continued(live[source].get(name, ()), later)
                except curves.NoScore as problem:
                    found.problems[source, name] = str(problem)
        found.journal, kept = journal, kept | journal.kept
        found.read_keys |= journal.read_keys
        unmatched.append(dict(patterns.unmatched()))
    for name, note in unmatched[-1].items():
        if all(name in own for own in unmatched):
            found.notes.append(note)
            live["printed"].pop(name, None)
    return live, kept


def _trainers(
    series: Series, kept: dict[str, float | None]
) -> Iterator[tuple[curves.Curve, int | None]]:
    evaluations = (points for name, points in series.items() if name.startswith("eval_"))
    steps: dict[str, set[float]] = defaultdict(set)
    for point in (point for points in evaluations for point in points):
        steps[point.run].add(point.step)
    for run, own in steps.items():
        ordered, step = sorted(own), kept.get(run)
        index = ordered.index(step) if step in ordered else None
        yield curves.Curve(ordered, [[0.0] for _ in ordered], numbered=True, run=run), index


def _monitored(
    sources: dict[str, Series], best: list[dict[str, float]]
) -> Iterator[tuple[curves.Curve, int | None]]:
    """Yield the curves that Lightning has monitored, each with the index of its kept value."""
    fits = [fit for own in best for fit in own.items()]
    points = next((s[fits[0][0]] for s in sources.values() if fits and fits[0][0] in s), [])
    for curve, (_, kept) in zip(curves.runs_of(points), fits, strict=False):
        gaps = [(abs(own[0] - kept), index) for index, own in enumerate(curve.values)]
        # A printed value is rounded, so the nearest counts.
        yield curve, min((gap for gap in gaps if math.isfinite(gap[0])), default=(0, None))[1]


def _by_name(points: Iterable[Point]) -> Series:
    series: Series = {}
    for point in points:
        series.setdefault(point.name, []).append(point)
    return series


def _lines(blob: Blob[bytes]) -> Iterator[str]:
    return (line for block in _blocks(blob) for line in block.split("\n")[:-1])


def _blocks(blob: Blob[bytes]) -> Iterator[str]:
    """Yield a file's text, some whole lines at a time."""
    rest = ""
    for text in codecs.iterdecode(blob.chunks(), "utf-8", "replace"):
        lines, end, rest = (rest + text).rpartition("\n")
        yield lines + end
