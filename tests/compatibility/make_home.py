"""Runs commands under a release's code, and prints the JSON of each.

The sweeps write a real store, MLflow database and Optuna database. To save time, their trials run
through the release's own test harness instead of Ray.
"""

import io
import json
import sys
from contextlib import redirect_stdout

from tests.harness import InlineSession
from trialtree import cli

InlineSession.__base__._started = InlineSession._started
printed = {}
for name, arguments in json.loads(sys.argv[1]).items():
    sys.argv[1:] = [*arguments, "--json"]
    with redirect_stdout(io.StringIO()) as output:
        try:
            cli.main(sys.argv[1:])
        except SystemExit as end:
            assert not end.code, arguments
    # Without Ray, DeepSpeed logs to this output too.
    printed[name] = json.loads(output.getvalue().splitlines()[-1])
print(json.dumps(printed))
