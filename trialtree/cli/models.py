"""The commands that use a trial's model."""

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
from trialtree.core.console import tell
from trialtree.core.errors import InputError
from trialtree.store.sweep_reader import StoredSweep
from trialtree.workflows.inference import Model


def generate(
    name: StoredName,
    texts: Annotated[list[str] | None, typer.Argument(metavar="[TEXT]...")] = None,
    file: Annotated[
        Path | None, typer.Option("--input", help="One input a line, in place of TEXT.")
    ] = None,
    only: Only = None,
    task: Annotated[str | None, typer.Option(help="For a model that has learnt several.")] = None,
    question: Annotated[str | None, typer.Option(help="Default: the task's own.")] = None,
    device: Annotated[str, typer.Option(help="As torch names it.")] = "cpu",
    profile: StoredProfile = None,
    home: Home = HOME,
    store_uri: StoreUri = None,
    as_json: Json = False,
) -> None:
    """Run a trial's model on your inputs, and print an output a line."""
    if bool(texts) == bool(file):
        raise InputError("give the inputs either as arguments or with --input FILE.")
    inputs = read_lines(file) if file else texts
    if not inputs:
        raise InputError(f"{file} is empty.")
    model = Model(StoredSweep.find(store_of(home, store_uri), name, profile), only or ())
    # A blank line stays blank, so that the outputs line up with the file.
    filled = [text for text in inputs if text.strip()]
    if not filled:
        raise InputError("every input is blank.")
    with redirect_stdout(sys.stderr):
        made = iter(model.generate(filled, device, task=task, question=question))
    outputs = [next(made) if text.strip() else "" for text in inputs]
    about = {"axes": model.trial.axes, "inputs": inputs, "outputs": outputs}
    print(json.dumps(about) if as_json else "\n".join(outputs))


def export(
    name: StoredName,
    output: NewFolder,
    only: Only = None,
    profile: StoredProfile = None,
    home: Home = HOME,
    store_uri: StoreUri = None,
) -> None:
    """Write a trial's model as a folder that loads without trialtree."""
    model = Model(StoredSweep.find(store_of(home, store_uri), name, profile), only or ())
    with redirect_stdout(sys.stderr):
        model.export(output)
    tell(f"Wrote the model of '{model.trial.name}' to {output}")


COMMANDS = (generate, export)
