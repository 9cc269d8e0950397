"""Measurement of the time and peak memory of a command with all its processes."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import psutil

ROOT = Path(__file__).parent.parent
SAMPLE_SECONDS = 2.0
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")}
"""The variables that give a baseline one thread, as a trial has by default."""


def timed(*module_and_arguments: str) -> tuple[dict[str, float], Any]:
    """Run a module. Return its time and memory, and the JSON in the last line that it printed."""
    command, start, peak = [sys.executable, "-m", *module_and_arguments], time.perf_counter(), 0
    # A step's `python` is the first on the path, and must be the baseline's.
    path = {"PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])}
    with TemporaryFile() as output:
        with subprocess.Popen(command, stdout=output, cwd=ROOT, env=os.environ | path) as process:
            while process.returncode is None:
                peak = max(peak, _memory(psutil.Process(process.pid)))
                with suppress(subprocess.TimeoutExpired):
                    process.wait(SAMPLE_SECONDS)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        cost = {"round_seconds": time.perf_counter() - start, "peak_gib": peak / 2**30}
        output.seek(0)
        return cost, json.loads(output.readlines()[-1])


def _memory(root: psutil.Process) -> int:
    """Return the bytes that a process and its descendants use. Shared pages count once."""
    total = 0
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total
