"""The commands that come back to a stored sweep: its versions, its code and its predictions."""

import json
import re
import sys
import time
from contextlib import redirect_stdout
from typing import Annotated, Any

import typer

from trialtree.cli.options import (
    HOME,
    Home,
    Json,
    NewFolder,
    StoredName,
    StoredProfile,
    StoreUri,
    store_of,
)
from trialtree.core.console import tell
from trialtree.core.errors import InputError
from trialtree.core.function import Function, import_from
from trialtree.planning.sweep_file import SweepFile
from trialtree.store.sweep_reader import StoredSweep
from trialtree.workflows.inference import new_folder


def versions(
    name: StoredName, home: Home = HOME, store_uri: StoreUri = None, as_json: Json = False
) -> None:
    """List a sweep's stored versions. Commands take one as NAME@VERSION."""
    from trialtree.report.document import Table, cells
    from trialtree.report.formats import markdown

    store = store_of(home, store_uri)
    records = store.versions(StoredSweep.find(store, name).record.name)
    rows = [_about(StoredSweep(store, record)) for record in records]
    if as_json:
        print(json.dumps({"versions": rows}))
    elif rows:
        header, lines = list(rows[0]), [cells(map(str, row.values())) for row in rows]
        table = Table("provenance", f"Versions of {records[0].name}", header, lines, len(header))
        print(markdown.text([table]))


def source(
    name: StoredName,
    output: NewFolder,
    profile: StoredProfile = None,
    home: Home = HOME,
    store_uri: StoreUri = None,
) -> None:
    """Write the code, the resolved sweep file and the library versions that a sweep ran with."""
    from trialtree.workflows.export_source import unpack

    sweep = StoredSweep.find(store_of(home, store_uri), name, profile)
    with new_folder(output) as draft:
        unpack(sweep, draft)
    tell(f"Wrote version {sweep.record.version} of {sweep.record.name} to {output}")


def rescore(
    name: StoredName,
    metric: Annotated[
        str, typer.Option(metavar="MODULE:FUNCTION", help="(predictions, references) -> float")
    ],
    called: Annotated[
        str | None, typer.Option("--name", help="Of the metric. Default: the function's.")
    ] = None,
    tasks: Annotated[list[str] | None, typer.Option("--task", help="Default: all.")] = None,
    save: Annotated[
        bool, typer.Option("--save", help="Add the scores to the trials, for `report`.")
    ] = False,
    profile: StoredProfile = None,
    home: Home = HOME,
    store_uri: StoreUri = None,
    as_json: Json = False,
) -> None:
    """Score a sweep's stored predictions with a metric of yours. No model runs."""
    from trialtree.report import build
    from trialtree.report.formats import markdown
    from trialtree.workflows.rescore import Rescoring

    sweep = StoredSweep.find(store_of(home, store_uri), name, profile)
    import_from(sweep.record.folder)
    if called is not None and not re.fullmatch(r"[\w.-]+", called):
        raise InputError(f"--name '{called}' may hold only letters, digits, '_', '.' and '-'.")
    with redirect_stdout(sys.stderr):
        try:
            function = Function.checked(metric)
        except ValueError as error:
            raise InputError(f"--metric: {error}") from error
        called = called or metric.partition(":")[2]
        rescoring = Rescoring(sweep, function, called, tasks or [])
    if save:
        rescoring.save()
    shown, about = rescoring.shown(), sweep.record
    if as_json:
        trials = [
            {"id": id_, "axes": record.axes, "status": record.status, "metrics": record.metrics}
            for id_, record in shown.records.items()
        ]
        print(json.dumps({"sweep": about.name, "profile": about.profile, "trials": trials}))
    else:
        means = {m for scores in rescoring.scores.values() for m in scores if m.count("/") == 1}
        changes = {"table": {"metrics": sorted(means)}}
        spec = {key: value for key, value in about.spec.items() if key != "claims"} | changes
        print(markdown.text(build.summary(shown, SweepFile.model_validate(spec))))


COMMANDS = (rescore, versions, source)


def _about(sweep: StoredSweep) -> dict[str, Any]:
    record = sweep.record
    edited = record.provenance.get("uncommitted_edits") == "true"
    finished = [r.axes["seed"] for r in sweep.records.values() if r.status == "finished"]
    return {
        "version": record.version,
        "last run": time.strftime("%Y-%m-%d %H:%M", time.localtime(record.time)),
        "profile": record.profile,
        "commit": record.provenance["commit"][:10] + " with edits" * edited,
        "finished": f"{len(finished)} of {record.total}",
        "seeds": sorted(set(finished)),
    }
