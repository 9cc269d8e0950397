"""The benchmark of a whole sweep from a cold start: `trialtree sweep` against plain Ray Tune."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from benchmarks.agreement import Comparison
from benchmarks.setting import Setting

SWEEP = "dmea_ablations"
TINY = ("variants={dmea: {}}", "grid.order=[[res, hotel]]", "seeds=[1]", "config.epochs=1")
SAMPLE_SECONDS = 2.0


def ablations(setting: Setting) -> Comparison:
    """Time the demo of `dmea_ablations` on both sides, and compare each trial's score."""
    changes = TINY if setting.tiny else ()
    with TemporaryDirectory() as folder:
        output, result = Path(folder, "ours.json"), Path(folder, "baseline.json")
        options = ["--profile=demo", f"--home={folder}/home", *(f"--set={c}" for c in changes)]
        with output.open("w") as file:
            ours = _time(["trialtree", "sweep", SWEEP, "--json", *options], file)
        baseline = _time(["benchmarks.plain_tune", SWEEP, str(result), *changes], sys.stderr)
        our_scores, baseline_scores = (_scores(path) for path in (output, result))
    error = (
        max(abs(our_scores[axes] - baseline_scores[axes]) for axes in our_scores | baseline_scores)
        / 100
    )
    return Comparison(ours, baseline, {"error": error, "trials": len(our_scores)})


def _scores(path: Path) -> dict[str, float]:
    return {
        json.dumps(trial["axes"], sort_keys=True): trial["metrics"]["test/score"]
        for trial in json.loads(path.read_text())["trials"]
    }


def _time(module_and_arguments: list[str], output: Any) -> dict[str, float]:
    command, start, peak = [sys.executable, "-m", *module_and_arguments], time.perf_counter(), 0
    with subprocess.Popen(command, stdout=output, cwd=Path(__file__).parent.parent) as process:
        while process.returncode is None:
            peak = max(peak, _memory(psutil.Process(process.pid)))
            with suppress(subprocess.TimeoutExpired):
                process.wait(SAMPLE_SECONDS)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return {"round_seconds": time.perf_counter() - start, "peak_gib": peak / 2**30}


def _memory(root: psutil.Process) -> int:
    """Return the bytes that a process and its descendants use. Shared pages count once."""
    total = 0
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total
