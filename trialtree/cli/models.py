"""The commands that use a trial's trained model: `generate` and `export`."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from trialtree.cli.options import (
    HOME,
    Home,
    Json,
    NewFolder,
    Only,
    StoredName,
    StoredProfile,
    StoreUri,
    store_of,
)
from trialtree.cli.text_input import read_lines
from trialtree.commands.inference import Model
from trialtree.core.console import print_status
from trialtree.errors import InputError
from trialtree.store.sweep_reader import StoredSweep


def generate(
    name: StoredName,
    texts: Annotated[
        list[str] | None,
        typer.Argument(metavar="[TEXT]...", help="The inputs to run the model on."),
    ] = None,
    file: Annotated[
        Path | None,
        typer.Option(
            "--input",
            metavar="FILE",
            help="Read the inputs from this file, one per line, instead of from the arguments.",
        ),
    ] = None,
    only: Only = None,
    task: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The task to perform, if the model has learnt more than one."
        ),
    ] = None,
    question: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT",
            help="The question to ask about each input. Default: the task's own question.",
        ),
    ] = None,
    device: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="The torch device to run the model on, such as cpu or cuda."
        ),
    ] = "cpu",
    profile: StoredProfile = None,
    home: Home = HOME,
    store_uri: StoreUri = None,
    as_json: Json = False,
) -> None:
    """Run a trial's trained model on your own inputs.

    This prints one line of output for each input. If the sweep has several trials, select exactly
    one with --only.
    """
    if bool(texts) == bool(file):
        raise InputError("give the inputs either as arguments or with --input FILE.")
    inputs = read_lines(file) if file else texts
    if not inputs:
        raise InputError(f"{file} is empty.")
    model = Model(StoredSweep.find(store_of(home, store_uri), name, profile), only or ())
    # A blank line stays blank, so that the outputs line up with the file.
    non_blank = [text for text in inputs if text.strip()]
    if not non_blank:
        raise InputError("every input is blank.")
    with redirect_stdout(sys.stderr):
        generated = iter(model.generate(non_blank, device, task=task, question=question))
    outputs = [next(generated) if text.strip() else "" for text in inputs]
    result = {"axes": model.trial.axes, "inputs": inputs, "outputs": outputs}
    print(json.dumps(result) if as_json else "\n".join(outputs))


def export(
    name: StoredName,
    output: NewFolder,
    only: Only = None,
    profile: StoredProfile = None,
    home: Home = HOME,
    store_uri: StoreUri = None,
) -> None:
    """Save a trial's model in a folder that loads without trialtree.

    If the sweep has several trials, select exactly one with --only.
    """
    model = Model(StoredSweep.find(store_of(home, store_uri), name, profile), only or ())
    with redirect_stdout(sys.stderr):
        model.export(output)
    print_status(f"Wrote the model of '{model.trial.name}' to {output}")


COMMANDS = (generate, export)
