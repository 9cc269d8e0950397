"""Prints the names that users write, under whichever trialtree is on the path."""

import json

import typer.main

import trialtree
from trialtree.cli import app


def commands():
    for name, command in typer.main.get_command(app).commands.items():
        yield name
        options = (word for p in command.params for word in (*p.opts, *p.secondary_opts))
        yield from (f"{name} {option}" for option in options if option.startswith("-"))


if __name__ == "__main__":
    print(json.dumps({"api": trialtree.__all__, "commands": list(commands())}))
