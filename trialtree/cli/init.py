"""The command that writes a first sweep file: `init`."""

import json
import shlex
from pathlib import Path
from typing import Annotated

import typer

from trialtree.cli.options import Json, program
from trialtree.core.console import print_status


def init(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="SCRIPT_OR_SWEEP",
            help="A training script, a program's config file, or a W&B sweep.",
        ),
    ],
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The script's own YAML, JSON or TOML config file."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="The file to write, which must not exist. Default: train.yaml for train.py, and "
            "sweep_trialtree.yaml for sweep.yaml.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a sweep file for your script, or convert a W&B sweep.

    The script is read, and is neither run nor changed. Use this in the folder from which you
    usually run the script. Whatever needs your attention is printed, and is also noted at the top
    of the new file.
    """
    from trialtree.starters.create import create

    path, notes = create(source, output, config)
    if as_json:
        print(json.dumps({"file": str(path), "notes": notes}))
        return
    for note in notes:
        print_status(f"Note: {note}")
    typed = shlex.quote(f"./{path}" if str(path).startswith("-") else str(path))
    print(f"Wrote {path}. Look it over, and then run:\n  {program()} sweep {typed}")


COMMANDS = (init,)
