"""The `report` command."""

import json
import re
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trialtree.cli.options import HOME, Home, Json, Only, StoredProfile, StoreUri, store_of
from trialtree.core import output_files
from trialtree.core.console import print_status
from trialtree.core.redaction import without_password
from trialtree.environment import ports
from trialtree.errors import InputError
from trialtree.report.document import Report, Table
from trialtree.values.function import Function, import_from

if TYPE_CHECKING:
    from trialtree.report.results import Results
    from trialtree.store.sweep_reader import StoredSweep

DRAWS = 1000
SCORERS = {
    "trainables.lifelong:run": "trainables.lifelong.resampling:score",
    "trainables.commongen:run": "trainables.commongen.resampling:score",
}
"""The default of `--scorer` for each shipped trainable."""


class Format(StrEnum):
    """The output formats of a report."""

    md = "md"
    tex = "tex"
    csv = "csv"
    html = "html"


def report(
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAME_OR_FILE",
            help="The name or file of a sweep that has run. With a file, the report uses the "
            "table, claims and figures that the file declares now.",
        ),
    ],
    others: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[OTHERS]...",
            help="Further sweeps, whose variants join the first one's table, tests and claims.",
        ),
    ] = None,
    imports: Annotated[
        list[Path] | None,
        typer.Option(
            "--import",
            metavar="FILE.csv",
            help="Add results made elsewhere. The file has a row for each run, and the columns "
            "variant, seed, each axis of the grid and the metrics. Can be repeated.",
        ),
    ] = None,
    form: Annotated[
        Format | None,
        typer.Option(
            "--format",
            help="The format of the report. Default: the suffix of --output, or md, "
            "or csv for the tables of trials and curves.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Write the report to this file, with any figures beside it, instead of printing "
            "it.",
        ),
    ] = None,
    force: Annotated[
        bool,
        typer.Option(
            "--force", help="Replace the file of --output even if it is not an unedited report."
        ),
    ] = False,
    table: Annotated[
        str | None,
        typer.Option(
            metavar="KIND_OR_TITLE",
            help="Write only this table: results, tuning, differences, claims, seeds, "
            "effects, bootstrap, trials, curves or a title. In LaTeX, it is then a file for "
            "\\input.",
        ),
    ] = None,
    caption: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="The caption of --table. Default: the table's title."),
    ] = None,
    label: Annotated[
        str | None,
        typer.Option(
            "--label", metavar="KEY", help="The LaTeX label of --table. Default: tab:SWEEP-TABLE."
        ),
    ] = None,
    metrics: Annotated[
        str | None,
        typer.Option(
            metavar="A,B",
            help="The metrics to show in the table. * is a wildcard, as in 'test/*'.",
        ),
    ] = None,
    rows: Annotated[
        str | None,
        typer.Option(
            metavar="A,B",
            help="The axes that form the table's rows: variant, metric, seed or keys of the grid.",
        ),
    ] = None,
    columns: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="The axes that form the table's columns, as for --rows."),
    ] = None,
    effects: Annotated[
        bool,
        typer.Option(
            "--effects",
            help="Add main effects and interactions. A grid in which two axes vary always gets "
            "them.",
        ),
    ] = False,
    bootstrap: Annotated[
        bool,
        typer.Option(
            "--bootstrap",
            help="Add intervals from a paired bootstrap over test items and seeds. It needs "
            "stored predictions and, unless the trainable is a shipped one, --scorer.",
        ),
    ] = False,
    scorer: Annotated[
        str | None,
        typer.Option(
            metavar="MODULE:FUNCTION",
            help="The metric for --bootstrap. It is called as function(predictions, references), "
            "and returns a number, or a number for each prediction.",
        ),
    ] = None,
    draws: Annotated[
        int | None,
        typer.Option(
            min=100, max=100_000, metavar="N", help=f"The draws of --bootstrap. Default: {DRAWS}."
        ),
    ] = None,
    only: Only = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=YAML",
            help="Override the sweep file's description, table, claims or figures, as in --set "
            "table.reference=acm. Can be repeated.",
        ),
    ] = None,
    profile: StoredProfile = None,
    home: Home = HOME,
    store_uri: StoreUri = None,
    mlflow_url: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="The MLflow server that the links in an HTML report point to. Default: the "
            "server that tracked the sweep, or the one that `trialtree ui` started last.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Print the tables and statistical tests of stored sweeps.

    The report also gives a verdict on each claim in the sweep file. It is built from the store
    alone, so no trial runs.
    """
    from trialtree.report import artifacts, build, options, selection
    from trialtree.report.formats import csv_json, latex
    from trialtree.report.tables import provenance
    from trialtree.store.sweep_reader import StoredSweep

    if as_json and (form or output):
        raise InputError("--json is a format of its own. Leave out --format and --output.")
    if mlflow_url and not mlflow_url.startswith(("http://", "https://")):
        raise InputError(f"--mlflow-url {mlflow_url} should start with http:// or https://.")
    table = table or ("results" if caption or label else None)
    effects = effects or table == "effects"
    bootstrap = bootstrap or bool(scorer or draws) or table == "bootstrap"
    if label and not latex.LABEL.fullmatch(label):
        raise InputError(f"--label '{label}' may contain only letters, digits and : . _ / + -")
    suffix = output.suffix.lower().removeprefix(".") if output else ""
    form = form or Format.__members__.get(
        suffix, Format.csv if table in selection.PLAIN else Format.md
    )
    store, names = store_of(home, store_uri), [name, *(others or ())]
    sweeps = [StoredSweep.find(store, each, profile) for each in names]
    sweep = options.joined(sweeps, imports or ())
    flags = {"metrics": metrics, "rows": rows, "columns": columns}
    spec = options.apply_options(sweep, name, settings or (), flags)

    # The report states the command that reproduces it.
    command = [
        p for s, n in zip(sweeps, names, strict=True) for p in provenance.selection(s.record, n)
    ]
    given: list[tuple[str, object]] = [
        *(("import", path) for path in imports or ()),
        *flags.items(),
        *(("only", value) for value in only or ()),
        *(("set", value) for value in settings or ()),
        *{
            "scorer": scorer,
            "draws": draws,
            "table": table,
            "caption": caption,
            "label": label,
        }.items(),
        ("format", None if as_json else form.value),
        ("output", output),
        ("mlflow-url", without_password(mlflow_url) if mlflow_url else None),
        ("home", None if home == HOME else home),
        ("store", store.uri if store_uri else None),
    ]
    command += [p for key, value in given if value is not None for p in (f"--{key}", str(value))]
    switches = {"--effects": effects, "--bootstrap": bootstrap, "--json": as_json}
    command += [switch for switch, is_on in switches.items() if is_on]

    pictures = None
    if not table and (form == "html" or (output and form != "csv")):
        pictures = "pdf" if form == "tex" else "png"
    if table and table in selection.PLAIN:
        built = Report(sweep.record.name, [selection.plain_table(sweep, table, only or ())])
    else:
        with redirect_stdout(sys.stderr):  # The user's metric may print.
            resampling = _bootstrap(sweep, spec.trainable, scorer, draws) if bootstrap else None
            extras = build.Extras(effects, resampling)
            built = build.report(
                sweep, spec, command, only=only or (), pictures=pictures, extras=extras
            )
    if table:
        chosen = selection.one_table(built, table)
        built.blocks = [replace(chosen, title=caption or chosen.title)]
        label = label or "tab:" + "-".join(latex.LABEL.findall(f"{sweep.record.name} {table}"))
    if as_json:
        about = {"sweep": sweeps[0].record.name, "profile": sweep.record.profile}
        print(json.dumps(about | csv_json.as_json(built)))
    else:
        mlflow = mlflow_url or artifacts.mlflow_url_of(sweep, ports.ui_url(home.expanduser()))
        _write_report(built, form, output, mlflow, label, force)


COMMANDS = (report,)


def _bootstrap(
    sweep: "StoredSweep", trainable: str, path: str | None, draws: int | None
) -> Callable[["Results"], Table]:
    """Import the metric at `path`, and return the function that builds the bootstrap's table."""
    from trialtree.report.scorer import Scorer
    from trialtree.report.tables.resampled_differences import resampled_differences

    if not (path := path or SCORERS.get(trainable)):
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
        resampled_differences, scorer=Scorer(sweep.store, function), draws=draws or DRAWS
    )


def _write_report(
    built: Report, form: Format, output: Path | None, mlflow: str, label: str | None, force: bool
) -> None:
    """Render the report, and write it to `output` or, without one, to standard output.

    If there is a `label`, the report is a single table, which LaTeX gets without a document and
    CSV without its title and notes.
    """
    from trialtree.report import artifacts
    from trialtree.report.formats import csv_json, html, latex, markdown, terminal

    first = built.blocks[0]
    alone = first if label and isinstance(first, Table) else None
    # LaTeX can't take every character in a figure's path.
    prefix = re.sub(r"[^A-Za-z0-9_-]", "_", output.stem) + "-" if output else ""
    text = {
        Format.md: lambda: markdown.document(built, prefix),
        Format.tex: lambda: (
            latex.fragment(alone, label or "", built.latex)
            if alone
            else latex.document(built, prefix)
        ),
        Format.csv: lambda: csv_json.table_as_csv(alone) if alone else csv_json.as_csv(built),
        Format.html: lambda: html.document(built, mlflow),
    }[form]()
    if output is None:
        sys.stdout.buffer.write((terminal.fitted(text) if form == "md" else text).encode())
        return
    # Excel reads a file as UTF-8 only if it has a byte-order mark.
    files = {output: text.encode("utf-8-sig" if form == "csv" else "utf-8")}
    if form != "html":
        for name, picture in artifacts.pictures_of(built.blocks).items():
            files[output.parent / (prefix + name)] = picture
    output_files.write(files, force, "Give another --output, or --force to replace it.")
    if len(files) > 1:
        print_status(f"Wrote {output}, with its figures in {list(files)[-1].parent}")
    else:
        print_status(f"Wrote {output}")
