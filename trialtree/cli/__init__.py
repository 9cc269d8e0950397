"""The command line. Heavy imports wait inside the commands, so that bad input is told at once."""

import json
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from trialtree import sweepfile
from trialtree.cli import sweeps, tasks
from trialtree.cli.options import HOME, Home, Json, TrackingUri, tell
from trialtree.errors import InputError, TrialtreeError
from trialtree.printing import show

app = typer.Typer(
    help="Ablations and sweeps on Ray, where work that trials share is done once.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for command in (sweeps.sweep, sweeps.plan, tasks.score, tasks.data, tasks.sheet):
    app.command()(command)


@app.command("list")
def list_sweeps(as_json: Json = False) -> None:
    """Show the shipped sweeps."""
    about = {name: sweepfile.load(name, "demo").spec.description for name in sweepfile.shipped()}
    if as_json:
        print(json.dumps({"sweeps": [{"name": n, "description": d} for n, d in about.items()]}))
    else:
        show(about, as_json)


@app.command()
def ui(
    home: Home = HOME,
    tracking_uri: TrackingUri = None,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 5000,
) -> None:
    """Serve the MLflow UI on this machine."""
    from trialtree.ui import serve

    serve(home.expanduser().resolve(), tracking_uri, port)


def main(arguments: Sequence[str] | None = None) -> None:
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        app(arguments, prog_name="trialtree")
    except TrialtreeError as error:
        tell(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
