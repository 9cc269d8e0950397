"""`report`."""

import json
import re
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trialtree.cli.options import HOME, Home, Json, Only, StoredProfile, StoreUri, store_of
from trialtree.core.console import tell
from trialtree.core.errors import InputError

if TYPE_CHECKING:
    from trialtree.report.document import Report


class Format(StrEnum):
    md = "md"
    tex = "tex"
    csv = "csv"
    html = "html"


Axes = Annotated[
    str | None, typer.Option(metavar="A,B", help="Of variant, metric, seed and the grid's axes.")
]


def report(
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAME_OR_FILE",
            help="A stored sweep. Given its file, the report follows that as it is now.",
        ),
    ],
    form: Annotated[
        Format | None, typer.Option("--format", help="Default: the suffix of --output, or md.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option(help="Write this file, with any figures beside it.")
    ] = None,
    metrics: Annotated[str | None, typer.Option(metavar="A,B", help="`*` matches.")] = None,
    rows: Axes = None,
    columns: Axes = None,
    only: Only = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=YAML", help="Change table, claims or figures."),
    ] = None,
    profile: StoredProfile = None,
    home: Home = HOME,
    store_uri: StoreUri = None,
    mlflow_url: Annotated[
        str | None, typer.Option(help="Where the HTML's links lead. Default: the sweep's MLflow.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Print a stored sweep's tables, tests and claims. Nothing runs."""
    from trialtree.report import artifacts, build, options
    from trialtree.report.formats import csv_json
    from trialtree.store.sweep_reader import StoredSweep

    if as_json and (form or output):
        raise InputError("--json is a format of its own. Leave out --format and --output.")
    if mlflow_url and not mlflow_url.startswith(("http://", "https://")):
        raise InputError(f"--mlflow-url {mlflow_url} should start with http:// or https://.")
    suffix = output.suffix.lower().removeprefix(".") if output else ""
    form = form or Format.__members__.get(suffix, Format.md)
    sweep = StoredSweep.find(store_of(home, store_uri), name, profile)
    flags = {"metrics": metrics, "rows": rows, "columns": columns}
    spec = options.chosen(sweep, name, settings or (), flags)

    given = [(f"--{key}", value) for key, value in flags.items() if value is not None]
    given += [("--only", v) for v in only or ()] + [("--set", v) for v in settings or ()]
    given += [] if as_json else [("--format", form.value)]
    given += [] if home == HOME else [("--home", str(home))]
    given += [("--store", sweep.store.uri)] if store_uri else []
    command = [name, "--profile", sweep.record.profile, *(p for pair in given for p in pair)]
    drawn = form == "html" or (output and form != "csv")
    pictures = ("pdf" if form == "tex" else "png") if drawn else None
    made = build.report(sweep, spec, command, only=only or (), pictures=pictures)
    if as_json:
        about = {"sweep": sweep.record.name, "profile": sweep.record.profile}
        print(json.dumps(about | csv_json.as_json(made)))
    else:
        _deliver(made, form, output, mlflow_url or artifacts.mlflow_of(sweep))


COMMANDS = (report,)


def _deliver(made: "Report", form: Format, output: Path | None, mlflow: str) -> None:
    from trialtree.report import artifacts
    from trialtree.report.formats import csv_json, html, latex, markdown

    # LaTeX can't take every character in a figure's path.
    prefix = re.sub(r"[^A-Za-z0-9_-]", "_", output.stem) + "-" if output else ""
    text = {
        Format.md: lambda: markdown.document(made, prefix),
        Format.tex: lambda: latex.document(made, prefix),
        Format.csv: lambda: csv_json.as_csv(made),
        Format.html: lambda: html.document(made, mlflow),
    }[form]()
    if output is None:
        sys.stdout.buffer.write(text.encode())
        return
    # Excel takes a file for UTF-8 only if it has a byte-order mark.
    files = {output: text.encode("utf-8-sig" if form == "csv" else "utf-8")}
    if form != "html":
        files |= {
            output.parent / (prefix + n): d for n, d in artifacts.pictures_of(made.blocks).items()
        }
    try:
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    except OSError as error:
        raise InputError(f"can't write {error.filename or output}: {error.strerror}.") from error
    beside = f", with its figures in {list(files)[-1].parent}" * (len(files) > 1)
    tell(f"Wrote {output}{beside}")
