"""Carries out a request in this process, and prints an answer."""

import json
import pkgutil
import sys
import warnings
from collections.abc import Callable

from trialtree.commands.requests import Answer, Request
from trialtree.core.arguments import no_arguments
from trialtree.core.console import print_status
from trialtree.errors import InputError, TrialtreeError
from trialtree.store.backends.local import FREE_SPACE, FULL


def run(request: Request) -> Answer:
    """Answer the request in this process. Only the code of its own command is imported."""
    function: Callable[[Request], Answer]
    function = pkgutil.resolve_name(f"trialtree.commands.{request.function}")
    return function(request)


def answered(work: Callable[[], Answer]) -> Answer:
    """Return the answer of `work`, or an answer that holds the expected error that it raised."""
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        with no_arguments():
            return work()
    except TrialtreeError as error:
        return Answer(error=str(error), status=2 if isinstance(error, InputError) else 1)
    except Exception as error:
        # The home holds the logs and SQLite's databases, and may fill up before the store does.
        if getattr(error, "errno", None) not in FULL and "disk is full" not in str(error):
            raise
        return Answer(error=f"no space is left on the disk. {FREE_SPACE}", status=1)


def print_answer(answer: Answer, as_json: bool = False) -> None:
    """Print the result on standard output, and the remarks and the error on standard error."""
    if as_json and answer.data is not None:
        print(json.dumps(answer.data), flush=True)
    elif answer.text:
        encoding = sys.stdout.encoding or "utf-8"
        print(answer.text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    elif document := answer.document:
        if not isinstance(document, str):
            from trialtree.report.formats import terminal

            document = terminal.document(document, sys.stdout)
        sys.stdout.buffer.write(document.encode())
        sys.stdout.buffer.flush()
    if answer.is_logged:
        return
    if answer.remarks:
        print_status(answer.remarks)
    if answer.error:
        print_status(f"Error: {answer.error}")
