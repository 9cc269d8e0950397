"""A sweep's trials as plain rows, for DataFrames and CSV files."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from trialtree.core.trial import label, restrict
from trialtree.store.records import TrialRef
from trialtree.store.sweep_reader import StoredSweep

_DETAILS = ("error", "id", "mlflow_run_id")


class Rows(NamedTuple):
    """A table whose leading columns are the axes."""

    columns: list[str]
    rows: list[list[Any]]
    axes: int
    """The number of axes."""


def summaries(sweep: StoredSweep, only: Sequence[str] = ()) -> Iterator[dict[str, Any]]:
    """Yield the trials that the `--only` options select, as `sweep --json` lists them."""
    for ref in _selected(sweep, only):
        record = sweep.records[ref.id]
        yield {
            "id": ref.id,
            "axes": ref.axes,
            "status": record.status,
            "metrics": record.metrics,
            "mlflow_run_id": ref.run_id,
            "error": record.error,
        }


def of_trials(trials: Sequence[Mapping[str, Any]]) -> Rows:
    """Return a row for each of the `summaries`: its axes, status, metrics and details."""
    axes, metrics = (_keys(trial[part] for trial in trials) for part in ("axes", "metrics"))
    names = [f"metric/{m}" if m in (*axes, "status", *_DETAILS) else m for m in metrics]
    rows = [
        [
            *_values(trial["axes"], axes),
            trial["status"],
            *map(trial["metrics"].get, metrics),
            *map(trial.get, _DETAILS),
        ]
        for trial in trials
    ]
    return Rows([*axes, "status", *names, *_DETAILS], rows, len(axes))


def of_curves(sweep: StoredSweep, only: Sequence[str] = ()) -> Rows:
    """Return a row for each point that a trial has logged."""
    refs, own = _selected(sweep, only), ["metric", "step", "value", "time", "id"]
    axes = _keys(ref.axes for ref in refs)
    rows = [
        [*_values(ref.axes, axes), *point, ref.id]
        for ref in refs
        for point in sweep.records[ref.id].points
    ]
    return Rows([*axes, *(f"curve/{n}" if n in axes else n for n in own)], rows, len(axes))


def _selected(sweep: StoredSweep, only: Sequence[str]) -> list[TrialRef]:
    chosen = {id(axes) for axes in restrict([ref.axes for ref in sweep.record.trials], only)}
    return [ref for ref in sweep.record.trials if id(ref.axes) in chosen]


def _keys(mappings: Iterable[Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(key for mapping in mappings for key in mapping))


def _values(own: Mapping[str, Any], axes: Sequence[str]) -> list[Any]:
    """Return a trial's values. Lists and dicts become labels, by which pandas can group."""
    return [label(v) if isinstance(v, list | dict) else v for v in map(own.get, axes)]
