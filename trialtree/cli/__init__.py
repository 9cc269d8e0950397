"""The `trialtree` command line, which turns options into a request and prints the answer."""

import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer

from trialtree import __version__
from trialtree.cli.signature import parameters_of, request_of
from trialtree.commands.dispatch import dispatch
from trialtree.commands.place import Place
from trialtree.commands.requests import REQUESTS, Request, RunRequest, StoreRequest, SweepRequest
from trialtree.commands.run import answered, print_answer
from trialtree.core.arguments import command_line
from trialtree.errors import InputError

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


def _print_version(is_given: bool) -> None:
    if is_given:
        print(f"trialtree {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def _answer(request: Request, place: Place) -> None:
    answer = dispatch(request, place)
    print_answer(answer, request.as_json)
    raise typer.Exit(answer.status)


def _command_of(kind: type[Request], then: Callable[[Request, Place], Any]) -> Callable[..., Any]:
    unused = () if issubclass(kind, RunRequest) else ("down", "detach")
    of_place = [p for p in parameters_of(Place) if p.name not in unused]
    of_place = of_place if issubclass(kind, StoreRequest) else []

    def command(**values: Any) -> Any:
        place = Place(**{parameter.name: values.pop(parameter.name) for parameter in of_place})
        return then(request_of(kind, values), place)

    command.__name__, command.__doc__ = kind.command, kind.__doc__
    vars(command)["__signature__"] = inspect.Signature([*parameters_of(kind), *of_place])
    return command


for _kind in REQUESTS.values():
    app.command()(_command_of(_kind, _answer))


def parse_sweep(words: Sequence[str]) -> tuple[SweepRequest, Place]:
    """Return what the arguments of `trialtree sweep` ask for, or raise `InputError`."""
    parser = typer.Typer(add_completion=False)
    parser.command(add_help_option=False)(_command_of(SweepRequest, lambda *parsed: parsed))
    try:
        request, place = typer.main.get_command(parser).main(words, standalone_mode=False)
    except typer.TyperException as error:
        raise InputError(error.format_message()) from None
    return request, place


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, and print an expected error as a message without a traceback.

    The exit status is 2 for bad input, and 1 for any other error.
    """
    words = command_line() if arguments is None else arguments
    answer = answered(lambda: app(words, prog_name="trialtree"))
    print_answer(answer)
    sys.exit(answer.status)
