"""The `trialtree` command line.

Heavy imports are inside the commands, so that bad input is reported without delay.
"""

import json
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from trialtree.cli import (
    history,
    init,
    keep,
    logs,
    maintenance,
    merge,
    models,
    reports,
    sweeps,
    tasks,
    verify,
)
from trialtree.cli.cluster_options import with_cluster_options
from trialtree.cli.options import HOME, Home, Json, StoreUri, TrackingUri
from trialtree.core.arguments import command_line, no_arguments
from trialtree.core.console import print_status, show
from trialtree.errors import InputError, TrialtreeError
from trialtree.store.backends.local import FREE_SPACE, FULL
from trialtree.sweep_file import schema

# Click rewraps every paragraph, except one that starts with \b.
_HELP = """\
Run ablations and hyperparameter searches on Ray.

A sweep is a study that one YAML file declares. Each of its trials trains one variant with one
seed, as a chain of stages. The result of every stage is saved in the store, so work that trials
have in common is done only once.

\b
To start from your own script:
  trialtree init train.py
  trialtree sweep train.yaml

\b
To try a shipped sweep:
  trialtree list
  trialtree plan dmea_ablations --profile demo
  trialtree sweep dmea_ablations --profile demo

Run `trialtree COMMAND --help` for the options of a command.
"""

app = typer.Typer(
    help=_HELP,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for module in (
    init,
    sweeps,
    reports,
    maintenance,
    logs,
    tasks,
    models,
    history,
    verify,
    keep,
    merge,
):
    for command in module.COMMANDS:
        app.command()(with_cluster_options(command))


@app.command("list")
def list_sweeps(as_json: Json = False) -> None:
    """List the sweeps that ship with trialtree."""
    descriptions = {
        name: schema.load(name, schema.profiles_of(name)[0]).spec.description
        for name in schema.shipped()
    }
    if as_json:
        rows = [{"name": name, "description": text} for name, text in descriptions.items()]
        print(json.dumps({"sweeps": rows}))
    else:
        show(descriptions, as_json)


@app.command()
@with_cluster_options
def ui(
    home: Home = HOME,
    store_uri: StoreUri = None,
    tracking_uri: TrackingUri = None,
    port: Annotated[
        int, typer.Option(min=1, max=65535, help="The port to serve the UI on, at 127.0.0.1.")
    ] = 5000,
) -> None:
    """Browse the stored sweeps in MLflow's web UI.

    This starts a server on this machine, and first adds any stored runs that MLflow lacks. If a
    cluster is running, it connects to the MLflow server on the head node instead. Press Ctrl-C to
    stop.
    """
    from trialtree.commands.serve_ui import serve

    serve(home.expanduser().resolve(), store_uri, tracking_uri, port)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, and print an expected error as a message without a traceback.

    The exit status is 2 for bad input, and 1 for any other error.
    """
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        with no_arguments():
            app(command_line() if arguments is None else arguments, prog_name="trialtree")
    except TrialtreeError as error:
        print_status(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except Exception as error:
        # The home holds the logs and SQLite's databases, and may fill up before the store does.
        if getattr(error, "errno", None) not in FULL and "disk is full" not in str(error):
            raise
        print_status(f"Error: no space is left on the disk. {FREE_SPACE}")
        sys.exit(1)
