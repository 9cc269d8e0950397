"""Applies the user's report options to a stored sweep: more results, an edited file and flags."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from trialtree.core.validation import checked
from trialtree.errors import InputError, suggest
from trialtree.report import build, combined
from trialtree.report.results import Results
from trialtree.store.sweep_reader import VERSIONED, StoredSweep
from trialtree.sweep_file import schema
from trialtree.sweep_file.nested import merge
from trialtree.sweep_file.report_spec import Layout
from trialtree.sweep_file.schema import SweepFile

REPORT_KEYS = ("description", "table", "claims", "figures")
"""The keys of a sweep file that affect only the report."""


def joined(sweeps: Sequence[StoredSweep], imports: Sequence[Path]) -> StoredSweep:
    """Return the sweep to report on. Among several, a search stands for its confirmation."""
    if len(sweeps) == 1 and not imports:
        return sweeps[0]
    parts = []
    for sweep in sweeps:
        part = build.confirmation_of(sweep) if sweep.record.spec.get("search") else sweep
        if part is None:
            raise InputError(
                f"the search {sweep.record.name} has no confirmation, so it has no table to join."
            )
        parts.append(part)
    return combined.combine(parts, imports)


def apply_options(
    sweep: StoredSweep, name: str, settings: Sequence[str], flags: Mapping[str, str | None]
) -> SweepFile:
    """Return the stored sweep file with the user's report options applied.

    If `name` is a file, with or without a version, its current report keys replace the stored
    ones. The `--set` `settings` are applied next, and then the `flags` for metrics, rows and
    columns.
    """
    # Validate the stored file first, so that a key from a newer release isn't blamed on the user.
    schema.stored(sweep.record)
    data = merge(sweep.record.spec, {})
    path = Path(match[1] if (match := VERSIONED.fullmatch(name)) else name)
    if path.is_file():
        current = schema.read(path, sweep.record.profile)
        data = {key: value for key, value in data.items() if key not in REPORT_KEYS}
        data |= {key: current[key] for key in REPORT_KEYS if key in current}
    for setting in settings:
        if schema.apply(data, setting).partition(".")[0] not in REPORT_KEYS:
            raise InputError(
                f"--set {setting}: a report can change only {', '.join(REPORT_KEYS)}. To select "
                "trials, use --only."
            )
    lists = {
        key: [part.strip() for part in value.split(",") if part.strip()]
        for key, value in flags.items()
        if value is not None
    }
    if lists:
        data["table"] = _apply_flags(
            checked(SweepFile, data, name).table, data.get("table", {}), lists
        )
    spec = checked(SweepFile, data, name)
    if "metrics" in lists:
        reported = build.confirmation_of(sweep) if spec.search else sweep
        if reported:
            _check_metrics(reported, lists["metrics"])
    return spec


def _check_metrics(sweep: StoredSweep, metrics: Sequence[str]) -> None:
    """Raise `InputError` if a name or pattern matches no metric that a trial returned."""
    results = Results(sweep, schema.stored(sweep.record))
    for metric in metrics:
        matches = results.metrics(Layout(metrics=(metric,)))
        if not any(match.key in results.returned for match in matches):
            raise InputError(
                f"--metrics: no trial has '{metric}'. {suggest(metric, results.returned)}"
            )


def _apply_flags(
    old: Layout, table: dict[str, Any], lists: dict[str, list[str]]
) -> dict[str, Any]:
    """Return the `table` section with the flags applied, dropping what conflicts with them."""
    table, taken = dict(table), {*lists.get("rows", ()), *lists.get("columns", ())}
    if "metrics" in lists:
        taken |= set(old.parts) - set(Layout(metrics=tuple(lists["metrics"])).parts)
        table.pop("brackets", None)
        if old.published and len(old.metrics) == 1 and not old.parts:
            table["published"] = {"metric": old.metrics[0]} | table["published"]
    if lists.keys() & {"rows", "columns"}:
        table["rows"] = table["columns"] = []
    else:
        table["rows"] = [axis for axis in old.rows if axis not in taken]
        table["columns"] = [axis for axis in old.columns if axis not in taken]
    return table | {"average": [axis for axis in old.average if axis not in taken]} | lists
