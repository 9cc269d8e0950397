"""The table of differences from the reference, with intervals from the paired bootstrap."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np

from trialtree.core import splits
from trialtree.core.trial import trial_name
from trialtree.errors import InputError
from trialtree.report import predictions
from trialtree.report.document import Cell, Table
from trialtree.report.numbers import count, listed
from trialtree.report.results import Results, Run, grouped
from trialtree.report.scorer import Scorer
from trialtree.report.stats import bootstrap, estimates
from trialtree.report.stats.bootstrap import Array, Score
from trialtree.report.stats.comparison import NO_SPREAD
from trialtree.report.stats.estimates import Estimate

TEST_SET_ONLY = "test set only"
_TOLERANCE = 1e-3
"""How far a recomputed score may be from the stored one, which a script may have rounded."""

Scores = dict[tuple[str, ...], list[Score]]
"""The scores on each of a run's tasks, by the run's place. A run that has none is left out."""


def resampled_differences(results: Results, scorer: Scorer, draws: int) -> Table:
    """Return the bootstrap's table. Raise `InputError` if there is nothing to resample."""
    axis, reference, store = results.compared, results.reference, results.sweep.store
    if len(results.axes[axis]) < 2:
        raise InputError("--bootstrap compares variants or values of the grid, but only one ran.")
    finished = [run for run in results.runs if run.record.status == "finished"]
    outputs = [(run, out) for run in finished for out in predictions.outputs(store, run.record)]
    if not outputs:
        raise InputError(f"--bootstrap: no finished trial has both {predictions.LAYOUT}.")
    found: list[Estimate] = []
    notes, skipped = [], []
    for metric, split, name in _metrics(results, scorer, [out.split for _, out in outputs]):
        scores: Scores = {}
        for run, output in outputs:
            if output.split == split and (score := scorer.score(output, run.record.config, name)):
                scores.setdefault(_key(run), []).append(score)
        if not scores:
            skipped.append(results.shown(metric))
            continue
        notes += _disagreement(finished, scores, metric, scorer)
        drawn = bootstrap.resample((score for own in scores.values() for score in own), draws)
        for scope, runs in results.scopes():
            for place, own_runs in grouped(runs, [axis]):
                if place[axis] != reference:
                    paired = results.paired(own_runs, axis, reference)
                    pairs = [(run, results.partner(run, axis, reference)) for run in paired]
                    estimate = _estimate(pairs, scores, drawn, metric)
                    estimate.metric = results.shown(metric)
                    estimate.names = [scope, results.shown(place[axis])]
                    found.append(estimate)
    if not found:
        raise InputError(
            f"--bootstrap: {scorer.function} can't compute {listed(skipped)} from the stored "
            "predictions. Choose other metrics with --metrics."
        )
    title = f"Bootstrapped differences from {results.heading({axis: reference})}"
    header = ["at", results.shown(axis), "difference", "covers"]
    table = estimates.table("bootstrap", title, header, found)
    table.notes = [
        f"A paired bootstrap with {draws:,} draws of the test items, which are the same for both "
        "sides. The variation between seeds is added with Student's t. " + estimates.CORRECTION,
        *notes,
    ]
    if any(estimate.basis.text == TEST_SET_ONLY for estimate in found):
        table.notes.append(
            f"Rows marked '{TEST_SET_ONLY}' rest on one seed. They compare these trained models, "
            "and another seed may give a difference outside the interval."
        )
    if skipped:
        table.notes.append(f"The stored predictions give no interval for {listed(skipped)}.")
    return table


def _metrics(
    results: Results, scorer: Scorer, stored: Sequence[str]
) -> Iterator[tuple[str, str, str]]:
    """Yield each metric's full name, its split, and its name without that split."""
    default = next(
        iter([*filter(splits.is_test, stored), *filter(splits.is_validation, stored), *stored])
    )
    if not scorer.takes_metric:
        name = scorer.function.path.partition(":")[2]
        yield f"{default}/{name}", default, name
        return
    for metric in results.metrics(results.table):
        split, _, name = metric.key.partition("/")
        yield (metric.key, split, name) if split in stored else (metric.key, default, metric.key)


def _estimate(
    pairs: Sequence[tuple[Run, Run]], scores: Scores, drawn: dict[Score, Array], metric: str
) -> Estimate:
    runs = [run for pair in pairs for run in pair]
    estimate = Estimate(metric, [], runs, Cell("-"), obstacle=_obstacle(pairs, scores))
    if estimate.obstacle:
        return estimate

    def over_tasks(run: Run) -> Array:
        return np.asarray(np.mean([drawn[score] for score in scores[_key(run)]], axis=0))

    by_seed: dict[str, list[tuple[Run, Run]]] = {}
    for pair in pairs:
        by_seed.setdefault(pair[0].place["seed"], []).append(pair)
    # A seed that changed nothing on either side counts once.
    distinct = {tuple(r.repeat(metric) for p in own for r in p): own for own in by_seed.values()}
    differences = [
        np.mean([over_tasks(a) - over_tasks(b) for a, b in own], axis=0)
        for own in distinct.values()
    ]
    size = min(score.size for run in runs for score in scores[_key(run)])
    estimate.mean = fmean(difference[0] for difference in differences)
    estimate.test = bootstrap.interval(differences, size)
    seeds = count(len(differences), "seed")
    estimate.basis = Cell(f"test set, {seeds}" if len(differences) > 1 else TEST_SET_ONLY)
    estimate.obstacle = "" if estimate.test else NO_SPREAD
    return estimate


def _obstacle(pairs: Sequence[tuple[Run, Run]], scores: Scores) -> str:
    """Return why these pairs can't be resampled, or an empty string if they can."""
    for run in (run for pair in pairs for run in pair if _key(run) not in scores):
        return "no predictions" if run.record.status == "finished" else run.missing_reason
    for pair in pairs:
        one, other = (sorted((s.items, s.size) for s in scores[_key(run)]) for run in pair)
        if one != other:
            return "different test items"
    return ""


def _disagreement(runs: Sequence[Run], scores: Scores, metric: str, scorer: Scorer) -> list[str]:
    """Return a warning if the function does not reproduce a value that a trial returned."""
    for run in runs:
        if (stored := run.value(metric)) is not None and _key(run) in scores:
            computed = fmean(score.value for score in scores[_key(run)])
            if not math.isclose(computed, stored, rel_tol=_TOLERANCE, abs_tol=1e-9):
                return [
                    f"Warning: {scorer.function} gives {computed:.6g} for {metric} of "
                    f"{trial_name(run.record.axes)}, but the trial returned {stored:.6g}. This "
                    "table uses the function's values."
                ]
    return []


def _key(run: Run) -> tuple[str, ...]:
    return tuple(run.place.values())
