"""The commands that revisit a stored sweep: `versions`, `source` and `rescore`."""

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
from trialtree.commands.inference import new_folder
from trialtree.core.console import print_status
from trialtree.errors import InputError
from trialtree.store.store import skipping_newer
from trialtree.store.sweep_reader import StoredSweep
from trialtree.sweep_file.schema import SweepFile
from trialtree.sweep_file.titles import profile_of
from trialtree.values.function import Function, import_from


def versions(
    name: StoredName, home: Home = HOME, store_uri: StoreUri = None, as_json: Json = False
) -> None:
    """List the stored versions of a sweep.

    A new version starts when a run would replace or drop a finished trial, for example after you
    edit the code. Other commands accept a version as NAME@VERSION.
    """
    from trialtree.report.document import Table, cells
    from trialtree.report.formats import markdown

    store = store_of(home, store_uri)
    records = store.versions(StoredSweep.find(store, name).record.name)
    rows, shown = [], []
    for record in records:
        with skipping_newer():
            rows.append(_version_row(StoredSweep(store, record)))
            shown.append(rows[-1] | {"profile": profile_of(record) or "-"})
    if as_json:
        print(json.dumps({"versions": rows}))
    elif rows:
        header, lines = list(rows[0]), [cells(map(str, row.values())) for row in shown]
        table = Table("provenance", f"Versions of {records[0].name}", header, lines, len(header))
        print(markdown.text([table]))


def source(
    name: StoredName,
    output: NewFolder,
    profile: StoredProfile = None,
    home: Home = HOME,
    store_uri: StoreUri = None,
) -> None:
    """Write out the code and settings that a stored sweep ran with.

    The folder gets the project's modules, the resolved sweep file, and a requirements.txt with the
    versions of the libraries.
    """
    from trialtree.commands.export_source import unpack

    sweep = StoredSweep.find(store_of(home, store_uri), name, profile)
    with new_folder(output) as draft:
        unpack(sweep, draft)
    print_status(f"Wrote version {sweep.record.version} of {sweep.record.name} to {output}")


def rescore(
    name: StoredName,
    metric: Annotated[
        str,
        typer.Option(
            metavar="MODULE:FUNCTION",
            help="The function that computes the metric. It is called as "
            "function(predictions, references) for each task and split, and returns a number.",
        ),
    ],
    metric_name: Annotated[
        str | None,
        typer.Option(
            "--name",
            metavar="NAME",
            help="The name to report the metric under. Default: the function's name.",
        ),
    ] = None,
    tasks: Annotated[
        list[str] | None,
        typer.Option(
            "--task", metavar="NAME", help="Score only this task. Can be repeated. Default: all."
        ),
    ] = None,
    save: Annotated[
        bool,
        typer.Option(
            "--save",
            help="Add the scores to the stored trials, so that `trialtree report` can show them.",
        ),
    ] = False,
    profile: StoredProfile = None,
    home: Home = HOME,
    store_uri: StoreUri = None,
    as_json: Json = False,
) -> None:
    """Score a sweep's stored predictions with a new metric.

    Only the store is needed: no model runs, and nothing is trained again.
    """
    from trialtree.commands.rescore import Rescoring
    from trialtree.report import build
    from trialtree.report.formats import markdown, terminal

    sweep = StoredSweep.find(store_of(home, store_uri), name, profile)
    import_from(sweep.record.folder)
    if metric_name is not None and not re.fullmatch(r"[\w.-]+", metric_name):
        raise InputError(
            f"--name '{metric_name}' may contain only letters, digits, '_', '.' and '-'."
        )
    with redirect_stdout(sys.stderr):
        try:
            function = Function.checked(metric)
        except ValueError as error:
            raise InputError(f"--metric: {error}") from error
        metric_name = metric_name or metric.partition(":")[2]
        rescoring = Rescoring(sweep, function, metric_name, tasks or [])
    if save:
        rescoring.save()
    rescored, original = rescoring.rescored_sweep(), sweep.record
    if as_json:
        trials = [
            {"id": id_, "axes": record.axes, "status": record.status, "metrics": record.metrics}
            for id_, record in rescored.records.items()
        ]
        print(json.dumps({"sweep": original.name, "profile": original.profile, "trials": trials}))
    else:
        means = {m for scores in rescoring.scores.values() for m in scores if m.count("/") == 1}
        changes = {"table": {"metrics": sorted(means)}}
        spec = {key: value for key, value in original.spec.items() if key != "claims"} | changes
        blocks = build.summary(rescored, SweepFile.model_validate(spec))
        print(terminal.fitted(markdown.text(blocks)))


COMMANDS = (rescore, versions, source)


def _version_row(sweep: StoredSweep) -> dict[str, Any]:
    """Return one version's row in the output of `versions`."""
    record = sweep.record
    commit = record.provenance["commit"][:10]
    if record.provenance.get("uncommitted_edits") == "true":
        commit += " with edits"
    finished = [r.axes["seed"] for r in sweep.records.values() if r.status == "finished"]
    return {
        "version": record.version,
        "last run": time.strftime("%Y-%m-%d %H:%M", time.localtime(record.time)),
        "profile": record.profile,
        "commit": commit,
        "finished": f"{len(finished)} of {record.total}",
        "seeds": sorted(set(finished)),
    }
