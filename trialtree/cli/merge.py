"""The `merge` command."""

import json
import shlex
from pathlib import Path
from typing import Annotated

import typer

from trialtree.cli.options import HOME, Home, Json, StoreUri, store_of
from trialtree.errors import InputError
from trialtree.report.numbers import count
from trialtree.store.store import Store


def merge(
    other: Annotated[
        str,
        typer.Argument(
            metavar="OTHER_HOME",
            help="The home folder to take results from, or its store's folder or s3:// URI.",
        ),
    ],
    home: Home = HOME,
    store_uri: StoreUri = None,
    as_json: Json = False,
) -> None:
    """Add the results of another home, such as a co-author's.

    Trials of the same sweep join one table if they ran the same code on the same files. Otherwise
    they become a version of their own. None of your results is replaced.
    """
    from trialtree.commands import merge as workflow

    places = [] if "://" in other else [Path(other) / "store", Path(other) / HOME / "store"]
    theirs = next(filter(None, map(Store.existing, [*map(str, places), other])), None)
    if theirs is None:
        raise InputError(f"{other} holds no results. Name a home folder, such as {HOME}.")
    store = store_of(home, store_uri, create=True)
    if store.uri == theirs.uri:
        raise InputError(f"{other} is your own home. Name the one to take results from.")
    outcomes = workflow.merge(store, theirs)
    if as_json:
        print(json.dumps({"sweeps": [vars(outcome) for outcome in outcomes]}))
        return
    for outcome in outcomes:
        line = f"{outcome.sweep}: added {count(outcome.added, 'finished trial')}"
        if outcome.kept_apart:
            names = shlex.join([outcome.sweep, f"{outcome.sweep}@{outcome.version}"])
            line += (
                f" as version {outcome.version}, apart from yours, because {outcome.kept_apart}. "
                f"`trialtree report {names}` compares them"
            )
        print(f"{line}.")


COMMANDS = (merge,)
