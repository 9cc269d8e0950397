"""Runs the real command, each time in a new process, with `--debug` if it would start Ray."""

import atexit
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tests.harness import ROOT
from trialtree.environment.machine import Machine, Resources
from trialtree.sites import private_ray

LIBRARIES = (
    "matplotlib.backends.backend_agg",
    "matplotlib.figure",
    "mlflow.store.tracking.sqlalchemy_store",
    "optuna.importance",
    "scipy.stats",
    "sklearn.ensemble",
    *(f"trialtree.commands.{name}" for name in ("report", "run_search", "run_sweep", "sweep")),
)
"""What most commands import. Each would take longer than a test's whole sweep."""
MODELS = (
    *LIBRARIES,
    "deepspeed",
    "evaluate",
    "sklearn.neural_network",
    "transformers.models.bart.modeling_bart",
    "transformers.models.gpt2.modeling_gpt2",
)
"""The same for commands that train or run a model."""

_WORKER = Machine(1, ()).group_spec(Resources())
AS_WORKER = private_ray.environment(_WORKER) | _WORKER.variables()
"""Without these variables, `--debug` starts Python again, and imports everything again."""
_BEFORE_ANY_TEST = dict(os.environ)


@cache
def launcher(libraries):
    process = subprocess.Popen(
        [sys.executable, "-m", "tests.end_to_end.launcher", *libraries],
        cwd=ROOT,
        env=_BEFORE_ANY_TEST | AS_WORKER,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    atexit.register(process.communicate)
    return process


def fake_gpu(folder):
    """Return the variables under which a command finds a GPU, which no stage can use."""
    (folder / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: T4 (UUID: GPU-0)'")
    (folder / "nvidia-smi").chmod(0o755)
    return {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": "0"}


@dataclass
class Done:
    """The standard output and standard error of a finished command."""

    out: str
    err: str

    @property
    def json(self):
        """The standard output, parsed as JSON."""
        return json.loads(self.out)


@dataclass
class Terminal:
    """Runs commands in `folder`, with extra environment variables."""

    folder: Path
    environment: dict
    libraries: tuple = LIBRARIES

    def __call__(self, *arguments, status=0):
        debug = ["--debug"] * (arguments[0] in ("sweep", "keep", "verify"))
        variables = {name: str(value) for name, value in self.environment.items()}
        with tempfile.NamedTemporaryFile() as out, tempfile.NamedTemporaryFile() as err:
            command = {
                "arguments": [*map(str, arguments), *debug],
                "folder": str(self.folder),
                "environment": os.environ | AS_WORKER | variables,
                "streams": [os.devnull, out.name, err.name],
            }
            process = launcher(self.libraries)
            print(json.dumps(command), file=process.stdin, flush=True)
            ended = int(process.stdout.readline())
            done = Done(out.read().decode(), err.read().decode())
        assert ended == status, f"status {ended}\n{done.out}{done.err}"
        return done
