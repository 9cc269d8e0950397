"""How the user wants a stored sweep shown: by its file as it is now, by `--set`, and by flags."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from trialtree.core.errors import InputError, suggest
from trialtree.core.validation import checked
from trialtree.planning import sweep_file
from trialtree.planning.report_spec import Layout
from trialtree.planning.sweep_file import SweepFile
from trialtree.report import build
from trialtree.report.results import Results
from trialtree.store.sweep_reader import StoredSweep

SHOWING = ("description", "table", "claims", "figures")


def chosen(
    sweep: StoredSweep, name: str, settings: Sequence[str], flags: Mapping[str, str | None]
) -> SweepFile:
    """The stored sweep file, with only the keys changed that say how to show it."""
    sweep_file.stored(sweep.record)  # A key of a newer version is not the user's mistake.
    data = sweep_file.merge(sweep.record.spec, {})
    if Path(name).is_file():
        now = sweep_file.read(Path(name), sweep.record.profile)
        data = {key: value for key, value in data.items() if key not in SHOWING}
        data |= {key: now[key] for key in SHOWING if key in now}
    for setting in settings:
        if sweep_file.apply(data, setting).partition(".")[0] not in SHOWING:
            raise InputError(
                f"--set {setting}: a report can change only {', '.join(SHOWING)}. Choose among "
                "the trials with --only."
            )
    lists = {
        key: [part.strip() for part in value.split(",") if part.strip()]
        for key, value in flags.items()
        if value is not None
    }
    if lists:
        data["table"] = _changed(
            checked(SweepFile, data, name).table, data.get("table", {}), lists
        )
    spec = checked(SweepFile, data, name)
    if "metrics" in lists and (shown := build.confirmation_of(sweep) if spec.search else sweep):
        results = Results(shown, sweep_file.stored(shown.record))
        for metric in lists["metrics"]:
            if not any(
                m.key in results.returned for m in results.metrics(Layout(metrics=(metric,)))
            ):
                raise InputError(
                    f"--metrics: no trial has '{metric}'. {suggest(metric, results.returned)}"
                )
    return spec


def _changed(old: Layout, table: dict[str, Any], lists: dict[str, list[str]]) -> dict[str, Any]:
    """The file's layout gives way wherever the flags contradict it."""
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
