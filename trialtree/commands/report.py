"""The `report` command."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from typing import Any, get_args

from trialtree.commands.options import HOME, Format
from trialtree.commands.requests import Answer, ReportRequest
from trialtree.core import output_files
from trialtree.core.redaction import without_password
from trialtree.environment import ports
from trialtree.errors import InputError
from trialtree.report import artifacts, build, options, selection
from trialtree.report.document import Report, Table
from trialtree.report.formats import csv_json, html, latex, markdown
from trialtree.report.results import Results
from trialtree.report.scorer import Scorer
from trialtree.report.tables import provenance
from trialtree.report.tables.resampled_differences import resampled_differences
from trialtree.store.sweep_reader import StoredSweep
from trialtree.values.function import Function, import_from

DRAWS = 1000
SCORERS = {
    "trainables.lifelong:run": "trainables.lifelong.resampling:score",
    "trainables.commongen:run": "trainables.commongen.resampling:score",
}
"""The default of `--scorer` for each shipped trainable."""
STATED = """import metrics rows columns only set scorer draws table caption label format output
mlflow-url home store effects bootstrap json"""
"""The options that a report states, in their order."""


def report(request: ReportRequest) -> Answer:
    """Build the report of stored sweeps, and return it or write it to a file."""
    request = _completed(request)
    table, form, output = request.table, request.format, request.output
    store, names = request.open_store(), [request.name, *request.others]
    sweeps = [StoredSweep.find(store, name, request.profile) for name in names]
    sweep = options.joined(sweeps, request.imports)
    flags = {"metrics": request.metrics, "rows": request.rows, "columns": request.columns}
    spec = options.apply_options(sweep, request.name, request.settings, flags)
    pictures = None
    if not table and (form == "html" or (output and form != "csv")):
        pictures = "pdf" if form == "tex" else "png"
    if table and table in selection.PLAIN:
        built = Report(sweep.record.name, [selection.plain_table(sweep, table, request.only)])
    else:
        command = list(_command_line(request, sweeps))
        with redirect_stdout(sys.stderr):  # The user's metric may print.
            resampling = _bootstrap(request, sweep, spec.trainable) if request.bootstrap else None
            extras = build.Extras(request.effects, resampling)
            built = build.report(
                sweep, spec, command, only=request.only, pictures=pictures, extras=extras
            )
    alone = None
    if table:
        alone = selection.one_table(built, table)
        built.blocks = [alone := replace(alone, title=request.caption or alone.title)]
    if request.as_json:
        about = {"sweep": sweeps[0].record.name, "profile": sweep.record.profile}
        return Answer(data=about | csv_json.as_json(built))
    # LaTeX can't take every character in a figure's path.
    prefix = re.sub(r"[^A-Za-z0-9_-]", "_", output.stem) + "-" if output else ""
    if form == "md":
        if not output:
            return Answer(document=built)
        text = markdown.document(built, prefix)
    elif form == "html":
        ui_url = ports.ui_url(request.home.expanduser())
        text = html.document(built, request.mlflow_url or artifacts.mlflow_url_of(sweep, ui_url))
    elif form == "csv":
        text = csv_json.table_as_csv(alone) if alone else csv_json.as_csv(built)
    elif alone:
        label = "tab:" + "-".join(latex.LABEL.findall(f"{sweep.record.name} {table}"))
        text = latex.fragment(alone, request.label or label, built.latex)
    else:
        text = latex.document(built, prefix)
    if not output:
        return Answer(document=text)
    # Excel reads a file as UTF-8 only if it has a byte-order mark.
    files = {output: text.encode("utf-8-sig" if form == "csv" else "utf-8")}
    if form != "html":
        for name, picture in artifacts.pictures_of(built.blocks).items():
            files[output.parent / (prefix + name)] = picture
    output_files.write(files, request.force, "Give another --output, or --force to replace it.")
    figures = f", with its figures in {list(files)[-1].parent}" if len(files) > 1 else ""
    return Answer(remarks=f"Wrote {output}{figures}")


def _completed(request: ReportRequest) -> ReportRequest:
    """Check the options, and fill in those that the others imply."""
    url, label, output = request.mlflow_url, request.label, request.output
    if request.as_json and (request.format or output):
        raise InputError("--json is a format of its own. Leave out --format and --output.")
    if url and not url.startswith(("http://", "https://")):
        raise InputError(f"--mlflow-url {url} should start with http:// or https://.")
    if label and not latex.LABEL.fullmatch(label):
        raise InputError(f"--label '{label}' may contain only letters, digits and : . _ / + -")
    table = request.table or ("results" if request.caption or label else None)
    by_suffix = (f for f in get_args(Format) if output and output.suffix.lower() == f".{f}")
    return replace(
        request,
        table=table,
        format=request.format or next(by_suffix, "csv" if table in selection.PLAIN else "md"),
        effects=request.effects or table == "effects",
        bootstrap=any([request.bootstrap, request.scorer, request.draws, table == "bootstrap"]),
    )


def _command_line(request: ReportRequest, sweeps: list[StoredSweep]) -> Iterator[str]:
    """Yield the words of the command that reproduces the report, which the report states."""
    for sweep, name in zip(sweeps, [request.name, *request.others], strict=True):
        yield from provenance.selection(sweep.record, name)
    given: dict[str, Any] = vars(request) | {
        "import": request.imports,
        "set": request.settings,
        "format": None if request.as_json else request.format,
        "mlflow-url": request.mlflow_url and without_password(request.mlflow_url),
        "home": None if request.home == HOME else request.home,
        "store": request.store and sweeps[0].store.uri,
        "json": request.as_json,
    }
    for option in STATED.split():
        for value in given[option] if isinstance(given[option], tuple) else [given[option]]:
            if value:
                yield from [f"--{option}"] if value is True else [f"--{option}", str(value)]


def _bootstrap(
    request: ReportRequest, sweep: StoredSweep, trainable: str
) -> Callable[[Results], Table]:
    """Import the metric, and return the function that builds the bootstrap's table."""
    if not (path := request.scorer or SCORERS.get(trainable)):
        raise InputError(
            "--bootstrap needs the metric's code. Add --scorer MODULE:FUNCTION, which names a "
            "function(predictions, references) that returns a number."
        )
    import_from(sweep.record.folder)
    try:
        function = Function.checked(path)
    except ValueError as error:
        raise InputError(f"--scorer: {error}") from error
    return partial(
        resampled_differences, scorer=Scorer(sweep.store, function), draws=request.draws or DRAWS
    )
