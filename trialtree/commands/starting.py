"""The commands that lead to a first sweep: `init` and `list`."""

import shlex

from trialtree.commands.place import program
from trialtree.commands.requests import Answer, InitRequest, ListRequest
from trialtree.core.console import aligned, print_status
from trialtree.sweep_file import schema


def init(request: InitRequest) -> Answer:
    """Write a sweep file for a script or a W&B sweep."""
    from trialtree.starters.create import create

    path, notes = create(request.source, request.output, request.config)
    for note in () if request.as_json else notes:
        print_status(f"Note: {note}")
    typed = shlex.quote(f"./{path}" if str(path).startswith("-") else str(path))
    text = f"Wrote {path}. Look it over, and then run:\n  {program()} sweep {typed}"
    return Answer(data={"file": str(path), "notes": notes}, text=text)


def list_sweeps(_: ListRequest) -> Answer:
    """List the shipped sweeps."""
    descriptions = {
        name: schema.load(name, schema.profiles_of(name)[0]).spec.description
        for name in schema.shipped()
    }
    rows = [{"name": name, "description": text} for name, text in descriptions.items()]
    return Answer(data={"sweeps": rows}, text=aligned(descriptions))
