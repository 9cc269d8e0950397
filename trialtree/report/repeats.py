"""Tells which seeds of a configuration are real repeats, and which changed nothing."""

from collections.abc import Sequence
from typing import NamedTuple

from trialtree.core import metric_names
from trialtree.store.records import TrialRecord
from trialtree.store.store import Store

PREDICTIONS = "predictions/"
UNRECORDED = "unrecorded "


class Repeats(NamedTuple):
    """What the seed did in finished trials that differ in nothing else."""

    originals: list[int]
    """For each trial, the index of the trial that it merely copies, or else its own index."""
    seedless: dict[str, str]
    """Each stage that drew random numbers without being given the seed, as in `randomness`."""
    tied: bool = False
    """Whether all results are equal, and count as repeats only because stages drew numbers."""


def examine(store: Store, records: Sequence[TrialRecord]) -> Repeats:
    """Find the copies among finished trials that differ only in their seed.

    Equal outputs are not enough to make a copy, because real repeats can tie on a coarse metric.
    If the seeds never changed the outputs, a trial is a copy unless its stages show that the seed
    had an effect. If some seeds did, it must also have run the same stages as its original.
    """
    if len(records) < 2:
        return Repeats(list(range(len(records))), {})
    keys = [frozenset(use.key for use in record.stages) for record in records]
    shared, originals = frozenset.intersection(*keys), list(range(len(records)))
    scores, tied = [_scores(record) for record in records], False
    if all(scores) and len(set(scores)) < len(records):
        outputs = list(zip(scores, map(_other_outputs, records), strict=True))
        equal = len(set(outputs)) == 1 and not _results_differ(store, records, shared)
        tied = equal and _drew_numbers(records, shared)
        if equal and not tied:
            originals = [0] * len(records)
        elif len(set(keys)) > 1:
            runs = list(zip(outputs, keys, strict=True))
            originals = [runs.index(run) for run in runs]
    seedless = {
        use.label: drew
        for record in records
        for use in record.stages
        if use.key in shared and (drew := record.randomness.get(use.label))
    }
    return Repeats(originals, seedless, tied)


def _unrecorded(record: TrialRecord) -> bool:
    """Return whether the first release, which recorded no draws, did any of the trial's work."""
    return record.inputs is None or any(key.startswith(UNRECORDED) for key in record.inputs)


def _scores(record: TrialRecord) -> frozenset[tuple[str, float]]:
    """Return a trial's metrics, apart from timings, which differ in every run."""
    return frozenset(
        (name, value)
        for name, value in record.metrics.items()
        if value is not None and not metric_names.is_timing(name)
    )


def _other_outputs(record: TrialRecord) -> str:
    """Return a trial's curves and predictions as text, in which one NaN equals another."""
    curves = [point[:3] for point in record.points if not metric_names.is_timing(point.name)]
    files = sorted(file for file in record.artifacts.items() if file[0].startswith(PREDICTIONS))
    return repr((curves, files))


def _drew_numbers(records: Sequence[TrialRecord], shared: frozenset[str]) -> bool:
    """Return whether a stage that depends on the seed drew random numbers.

    A stage whose draws were not recorded is assumed to have drawn some.
    """
    return any(
        use.label in record.randomness or _unrecorded(record)
        for record in records
        for use in record.stages
        if use.key not in shared
    )


def _results_differ(store: Store, records: Sequence[TrialRecord], shared: frozenset[str]) -> bool:
    """Return whether the stages that depend on the seed gave different results."""
    own = [[use for use in record.stages if use.key not in shared] for record in records]
    stored = [[store.stage(use.key) for use in uses] for uses in own]
    results = [[_without_timings(stage.result) for stage in row if stage] for row in stored]
    return any(result != results[0] for result in results)


def _without_timings(result: object) -> object:
    """Return a stage's result without the entries, such as `seconds`, that always differ."""
    if not isinstance(result, dict):
        return result
    return {k: _without_timings(v) for k, v in result.items() if not metric_names.is_timing(k)}
