"""The command line. Heavy imports wait inside the commands, so that bad input is told at once."""

import json
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from trialtree.cli import history, maintenance, models, reports, sweeps, tasks
from trialtree.cli.cluster_options import placed
from trialtree.cli.options import HOME, Home, Json, StoreUri, TrackingUri
from trialtree.core.console import show, tell
from trialtree.core.errors import InputError, TrialtreeError
from trialtree.planning import sweep_file
from trialtree.store.backends.local import FREE_SPACE, FULL

app = typer.Typer(
    help="Ablations and sweeps on Ray, where work that trials share is done once.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for module in (sweeps, reports, maintenance, tasks, models, history):
    for command in module.COMMANDS:
        app.command()(placed(command))


@app.command("list")
def list_sweeps(as_json: Json = False) -> None:
    """Show the shipped sweeps."""
    about = {
        name: sweep_file.load(name, sweep_file.profiles_of(name)[0]).spec.description
        for name in sweep_file.shipped()
    }
    if as_json:
        print(json.dumps({"sweeps": [{"name": n, "description": d} for n, d in about.items()]}))
    else:
        show(about, as_json)


@app.command()
@placed
def ui(
    home: Home = HOME,
    store_uri: StoreUri = None,
    tracking_uri: TrackingUri = None,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 5000,
) -> None:
    """Show every sweep of the store in MLflow's UI: the head's, or else one served here."""
    from trialtree.workflows.serve_ui import serve

    serve(home.expanduser().resolve(), store_uri, tracking_uri, port)


def main(arguments: Sequence[str] | None = None) -> None:
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        app(arguments, prog_name="trialtree")
    except TrialtreeError as error:
        tell(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except Exception as error:
        # The home holds the logs and SQLite's databases, and may fill up before the store does.
        if getattr(error, "errno", None) not in FULL and "disk is full" not in str(error):
            raise
        tell(f"Error: no space is left on the disk. {FREE_SPACE}")
        sys.exit(1)
