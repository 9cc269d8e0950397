"""Measure the engine's overhead: `python -m benchmarks.engine [--trials 500 5000]`."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

from trialtree import Config, stage


class Idle(Config):
    """The config of a trial that does no work."""

    stages: int = 0
    """The number of empty stages to run."""
    point: int = 0
    """An unused value that makes trials distinct."""


@stage(on="group")
def nothing(number: int) -> int:
    """Return `number`. The stage does no work, so its time is all overhead."""
    return number


def run(config: Idle, seed: int) -> dict[str, float]:
    """Run empty stages, and return the median time between their results as the trial sees it."""
    ends = []
    for number in range(config.stages):
        nothing(number)
        ends.append(time.perf_counter())
    return {"seconds": statistics.median([b - a for a, b in pairwise(ends)] or [0.0])}


def main() -> None:
    """Print the times of start-up, of an empty stage and of sweeps of empty trials."""
    parser = argparse.ArgumentParser("python -m benchmarks.engine", description=__doc__)
    parser.add_argument(
        "--trials", type=int, nargs="*", default=[500, 5000], help="the sweep sizes to time"
    )
    counts = parser.parse_args().trials
    print(f"trialtree --help: {statistics.median(_timed('--help')[0] for _ in range(7)):.2f} s")
    _, result = _sweep({"config": {"stages": 100}})
    print(f"A stage on a warm worker: {result['trials'][0]['metrics']['seconds']:.3f} s")
    for count in counts:
        seconds, _ = _sweep({"grid": {"point": list(range(count // 10))}, "seeds": [*range(10)]})
        print(f"{count} trials: {seconds:.0f} s, {seconds / count:.3f} s each", flush=True)


def _sweep(spec: dict[str, Any]) -> tuple[float, Any]:
    with tempfile.TemporaryDirectory() as folder:
        file, home = Path(folder, "idle.yaml"), f"{folder}/home"
        common = {"trainable": "benchmarks.engine:run", "resources": {"gpus": 0}}
        file.write_text(json.dumps(spec | common))
        seconds, output = _timed("sweep", str(file), "--home", home, "--local", "--json")
    return seconds, json.loads(output)


def _timed(*arguments: str) -> tuple[float, str]:
    start = time.perf_counter()
    command = [sys.executable, "-m", "trialtree", *arguments]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
    return time.perf_counter() - start, done.stdout


if __name__ == "__main__":
    main()
