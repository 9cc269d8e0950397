"""Answers a request from another process: `python -m trialtree.commands REQUEST ANSWER [WORD...]`.

REQUEST is a file with the request as JSON. The answer is written to the file ANSWER, and its
status is the exit status. Progress, remarks and the error are also printed, for a job's log. The
words are what the user typed, for the record of the sweep.

The request runs in this process, unless the JSON also has a `place`, with the fields of a `Place`.
"""

import json
import os
import sys
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, get_args

from pydantic import TypeAdapter

from trialtree.commands.dispatch import dispatch
from trialtree.commands.place import Place
from trialtree.commands.requests import REQUESTS, Request
from trialtree.commands.run import answered, print_answer, run


def _request_in(given: dict[str, Any]) -> Request:
    """Read a request. An option that it leaves open may come from this machine's environment."""
    kind: Any = REQUESTS[given["command"]]
    for field in fields(kind):
        for option in get_args(field.type):
            if (name := getattr(option, "envvar", None)) and given.get(field.name) is None:
                given[field.name] = os.environ.get(name) or None
    return Request.from_json(json.dumps(given))


if __name__ == "__main__":
    sent, target = json.loads(Path(sys.argv[1]).read_bytes()), sys.argv[2]
    del sys.argv[1:3]
    request, place = _request_in(sent), TypeAdapter(Place).validate_python(sent.get("place", {}))
    answer = answered(lambda: dispatch(request, place) if "place" in sent else run(request))
    print_answer(replace(answer, text="", document=""))
    Path(target).write_text(replace(answer, is_logged=True).to_json())
    sys.exit(answer.status)
